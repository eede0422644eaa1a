"""A stand-in for Neutron in which every collection is empty.

Nova asks for ports and extensions even about a server that has no network.
"""

import json
from wsgiref.types import StartResponse, WSGIEnvironment


def application(request: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    collection = request["PATH_INFO"].rpartition("/")[2].replace("-", "_")
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps({collection: []}).encode()]
