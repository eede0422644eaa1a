"""A stand-in for the Kubernetes API, on loopback and with TLS."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from novapool.node import layout
from tests.node.sandbox import Sandbox


def make_certificate(box: Sandbox) -> None:
    box.write(f"{layout.API_ACCESS}/token", "the-token\n")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=api"
    files = ["-keyout", f"{box.root}/api.key", "-out", f"{box.path(layout.API_ACCESS)}/ca.crt"]
    box.succeeds([*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", *files])


def serve_node(box: Sandbox, node: dict[str, Any], errors: list[int] | None = None) -> str:
    """Serves one Node, but answers with each of `errors` first."""
    pending = list(errors or ())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.headers["Authorization"] != "Bearer the-token":
                self.send_error(401)
            elif self.path != f"/api/v1/nodes/{node['metadata']['name']}":
                self.send_error(404)
            elif pending:
                self.send_error(pending.pop(0))
            else:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(node).encode())

    return serve(box, Handler)


def serve(box: Sandbox, handler: type[BaseHTTPRequestHandler]) -> str:
    """Tells the pod where it is, and returns its URL."""
    make_certificate(box)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(box.path(f"{layout.API_ACCESS}/ca.crt"), box.path("/api.key"))
    server = box.cleanup.enter_context(HTTPServer(("127.0.0.1", 0), handler))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    box.cleanup.callback(server.shutdown)
    box.environment["KUBERNETES_SERVICE_HOST"] = "127.0.0.1"
    box.environment["KUBERNETES_SERVICE_PORT"] = str(server.server_port)
    return f"https://127.0.0.1:{server.server_port}"
