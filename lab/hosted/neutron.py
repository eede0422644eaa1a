"""A stand-in for Neutron in which every collection is empty, until a `PUT` gives it a list.

Nova asks for ports and extensions even about a server that has no network.
"""

import json
from wsgiref.types import StartResponse, WSGIEnvironment

_COLLECTIONS: dict[str, object] = {}


def application(request: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    collection = request["PATH_INFO"].rpartition("/")[2].replace("-", "_")
    if request["REQUEST_METHOD"] == "PUT":
        _COLLECTIONS[collection] = json.loads(request["wsgi.input"].read())[collection]
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps({collection: _COLLECTIONS.get(collection, [])}).encode()]
