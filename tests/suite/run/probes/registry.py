#!/usr/bin/env python3
"""Serves one package, `dep`, as a registry for cargo, npm and Python, and prints its address."""
import base64, hashlib, http.server, io, json, tarfile, zipfile


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(text), 1e9
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def wheel(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
        record = "dep-1.0.dist-info/RECORD"
        archive.writestr(record, "".join(f"{name},,\n" for name in [*files, record]))
    return packed.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = pages.get(self.path, b"")
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", "text/html" if self.path.endswith("/") else "application/json")
        self.send_header("Content-Length", len(body))
        self.send_header("Cache-Control", "max-age=600")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
url = f"http://127.0.0.1:{server.server_port}"
crate = tarball({
    "dep-1.0.0/Cargo.toml": '[package]\nname = "dep"\nversion = "1.0.0"\nedition = "2021"\n',
    "dep-1.0.0/src/lib.rs": 'pub const WORD: &str = "original";',
})
package = tarball({
    "package/package.json": '{"name": "dep", "version": "1.0.0"}',
    "package/index.js": 'console.log("original")\n',
    "package/.env": "",
    "package/.vscode/settings.json": "{}",
})
integrity = "sha512-" + base64.b64encode(hashlib.sha512(package).digest()).decode()
release = {"name": "dep", "version": "1.0.0", "dist": {"tarball": f"{url}/dep.tgz", "integrity": integrity}}
pages = {
    "/config.json": {"dl": f"{url}/crates"},
    "/3/d/dep": {"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()},
    "/crates/dep/1.0.0/download": crate,
    "/dep": {"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}, "time": {"1.0.0": "2020-01-01T00:00:00Z"}},
    "/dep.tgz": package,
    "/simple/dep/": b'<a href="/dep-1.0-py3-none-any.whl">dep-1.0-py3-none-any.whl</a>',
    "/dep-1.0-py3-none-any.whl": wheel({
        "dep.py": 'print("original")\n',
        "dep-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n",
        "dep-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }),
}
print(url, flush=True)
server.serve_forever()
