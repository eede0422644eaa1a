"""Enough of Open vSwitch's database protocol (RFC 7047) to see whether, and whose, it is."""

from __future__ import annotations

import contextlib
import json
import socket
from typing import Any

DATABASE = "Open_vSwitch"
_SECONDS = 10


def dial(endpoint: str) -> socket.socket:
    """`unix:PATH` or `tcp:HOST:PORT`."""
    kind, _, place = endpoint.partition(":")
    if kind == "tcp":
        host, _, port = place.rpartition(":")
        return socket.create_connection((host.strip("[]"), int(port)), _SECONDS)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(_SECONDS)
        connection.connect(place)
    except OSError:
        connection.close()
        raise
    return connection


def fault(endpoint: str) -> str:
    """Why os-vif's first request, for the schema, would fail there; or nothing."""
    try:
        _call(endpoint, "get_schema", DATABASE)
    except OSError as error:
        return error.strerror or str(error)
    return ""


def column(endpoint: str, table: str, name: str) -> list[Any]:
    """Its value in each row."""
    select = {"op": "select", "table": table, "where": [], "columns": [name]}
    (result,) = _call(endpoint, "transact", DATABASE, select)
    return [row[name] for row in result.get("rows", ())]


def _call(endpoint: str, method: str, *parameters: Any) -> Any:
    with dial(endpoint) as connection:
        connection.sendall(json.dumps({"id": 0, "method": method, "params": parameters}).encode())
        received = b""
        while len(received) < 1 << 24 and (more := connection.recv(1 << 16)):
            received += more
            with contextlib.suppress(ValueError):
                reply, _ = json.JSONDecoder().raw_decode(received.decode())
                if not isinstance(reply, dict) or not reply.get("result"):
                    raise ConnectionError(f"it has no database {DATABASE}")
                return reply["result"]
    raise ConnectionError("it closed the connection")
