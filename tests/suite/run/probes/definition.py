#!/usr/bin/env python3
"""Prints what the language server COMMAND... says of main.c, and of the name on its second line."""
import json, os, subprocess, sys

server = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
document = {"uri": "file://" + os.path.abspath("main.c")}


def send(method, params, **more):
    body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
    server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    server.stdin.flush()


def wait_for(key, value):
    while True:
        length = int(server.stdout.readline().split(b":")[1])
        server.stdout.readline()
        message = json.loads(server.stdout.read(length))
        if message.get(key) == value:
            return message


send("initialize", {"capabilities": {}}, id=1)
wait_for("id", 1)
text = open("main.c").read()
send("textDocument/didOpen", {"textDocument": {**document, "languageId": "c", "version": 1, "text": text}})
print("diagnostics", wait_for("method", "textDocument/publishDiagnostics")["params"]["diagnostics"])
send("textDocument/definition", {"textDocument": document, "position": {"line": 1, "character": 26}}, id=2)
print("definition", wait_for("id", 2)["result"])
send("shutdown", None, id=3)
wait_for("id", 3)
send("exit", None)
sys.exit(server.wait())
