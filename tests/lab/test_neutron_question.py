"""The pod's question to Neutron, through Nova's own keystoneauth and a stand-in for both APIs."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lab.tools.python import openstack_python, zed_python
from novapool.node import layout
from novapool.render import render_pool
from tests.node import conftest
from tests.node.sandbox import USER
from tests.render.fleets import SMALL, plan_of

box = conftest.box

AGENTS = [{"agent_type": "OVN Controller agent", "host": "other", "alive": True}]
ASK = f"""
from pathlib import Path
from node import switch
from node.pod import Failure, Pod
try:
    print(switch._ask(Pod(Path.cwd().parent, {USER!r})))
except Failure as failure:
    print(type(failure).__name__, failure)
"""


def serve(box, keystone, neutron):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            catalog = [{"type": "network", "endpoints": [{"interface": "internal", "url": url}]}]
            token = {"catalog": catalog, "expires_at": "2999-01-01T00:00:00Z"}
            self.reply(keystone, {"token": token})

        def do_GET(self):
            self.reply(neutron if self.path.startswith("/v2.0/agents") else 404, {"agents": AGENTS})

        def reply(self, status, body):
            self.send_response(status)
            self.send_header("X-Subject-Token", "token")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    server = box.cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    box.cleanup.callback(server.shutdown)
    return url


@pytest.mark.parametrize(
    ("python", "keystone", "neutron", "answer"),
    [
        (openstack_python, 201, 200, "True"),
        (zed_python, 201, 200, "True"),
        (openstack_python, 201, 404, "False"),
        (openstack_python, 201, 503, "NotYet this node shows no Open vSwitch"),
        (openstack_python, 401, 200, "Failure Keystone refuses Nova's login"),
    ],
)
def test_neutrons_answer(box, python, keystone, neutron, answer):
    changes = {"control_plane/keystone/auth_url": f"{serve(box, keystone, neutron)}/v3"}
    box.install(render_pool(plan_of(SMALL, changes), "default"))
    box.write(f"{layout.FRAGMENTS}/own.conf", "[DEFAULT]\nhost = own\n[neutron]\npassword = hush\n")
    result = box.run([str(python()), "-c", ASK])
    assert (result.stdout[: len(answer)], result.stderr) == (answer, "")
