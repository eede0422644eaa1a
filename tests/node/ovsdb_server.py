"""Answers the requests that the pod makes of Open vSwitch's database.

Arguments: `tcp` or a socket's path, and the tables as JSON.
"""

import json
import os
import socketserver
import sys
from pathlib import Path

place, tables = sys.argv[1], json.loads(sys.argv[2])


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(4096):
            request = json.loads(data)
            if request["method"] == "get_schema":
                result = {"name": "Open_vSwitch", "padding": "x" * 200_000}
            else:
                result = [{"rows": tables.get(request["params"][1]["table"], [])}]
            self.request.sendall(json.dumps({"id": request["id"], "result": result}).encode())


if place == "tcp":
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 6640), Handler)
else:
    Path(place).parent.mkdir(parents=True, exist_ok=True)
    Path(place).unlink(missing_ok=True)
    os.umask(0o027)
    server = socketserver.ThreadingUnixStreamServer(place, Handler)
print("listening", file=sys.stderr, flush=True)
server.serve_forever()
