"""An HTTP server on loopback whose answers a test lays down, and a cloud that it plays."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from novapool.cloud.connections import OpenStackConnection, OpenStackLogin

LOST = object()
"""The request arrives, and the connection closes without an answer."""
LATE = object()
"""The request arrives, and no answer comes for as long as the client waits."""


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    body: object
    headers: object


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
        query, body = dict(parse_qsl(url.query)), json.loads(sent or "null")
        answer = self.server.answer_to(Request(self.command, url.path, query, body, self.headers))
        if answer is LATE:
            self.rfile.read()
        elif answer is not LOST:
            status, body = (answer, {}) if isinstance(answer, int) else (200, answer)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("X-Subject-Token", "token")
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url, self.requests, self._answers = f"http://{self.address}", [], {}
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def on(self, route, *answers):
        """Each is a status, a body or a function of the request. The last one is repeated."""
        self._answers[route] = list(answers)

    def answer_to(self, request):
        self.requests.append(request)
        answers = self._answers.get(f"{request.method} {request.path}", [404])
        answer = answers.pop(0) if answers[1:] else answers[0]
        return answer(request) if callable(answer) else answer

    def got(self, route):
        return [each for each in self.requests if f"{each.method} {each.path}" == route]

    def stop(self):
        self.shutdown()
        self.server_close()


def endpoint(url, interface="public", region="one"):
    return {"url": url, "interface": interface, "region": region, "region_id": region}


def play_cloud(server, nova_id="0123456789abcdef", endpoints=None):
    """Keystone is under /v3, Nova under /nova and Placement under /placement."""
    compute = endpoints or [endpoint(f"{server.url}/nova")]
    catalog = [
        {"type": "compute", "id": nova_id, "endpoints": compute},
        {"type": "placement", "id": "p", "endpoints": [endpoint(f"{server.url}/placement")]},
    ]
    links = [{"rel": "self", "href": f"{server.url}/v3"}]
    token = {"catalog": catalog, "expires_at": "2999-01-01T00:00:00Z", "project": {"id": "p"}}
    server.on("GET /v3", {"version": {"id": "v3.14", "status": "stable", "links": links}})
    server.on("POST /v3/auth/tokens", {"token": token})
    server.on("GET /nova/os-aggregates", {"aggregates": []})
    return server


def login_at(server, **options):
    login = OpenStackLogin(
        auth_url=f"{server.url}/v3", user_name="admin", password="Hx4-secret", tenant_name="ops"
    )
    return OpenStackConnection(login=login, **options)
