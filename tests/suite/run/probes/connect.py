#!/usr/bin/env python3
"""Prints what a server says. The address is a path, `@name` for an abstract socket, or a port."""
import socket, sys

address = sys.argv[1]
try:
    if address.isdigit():
        client = socket.create_connection(("127.0.0.1", int(address)))
    else:
        client = socket.socket(socket.AF_UNIX)
        client.connect(address.replace("@", "\0"))
    print(client.recv(99).decode())
except OSError as error:
    print(error)
