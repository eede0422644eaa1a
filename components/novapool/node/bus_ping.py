"""Pings this host's nova-compute, or any conductor."""

from __future__ import annotations

import importlib
from typing import Any

from . import oslo

_RABBIT = "oslo_messaging_rabbit"


def ping(topic: str, probe: str, arguments: list[str]) -> None:
    """`arguments` are oslo.config's. Two probes can run at once, so each has a queue of its own."""
    messaging = importlib.import_module("oslo_messaging")
    conf = oslo.configuration(arguments)
    name_the_reply_queue(conf, probe)
    transport = oslo.transport(conf)
    server = conf.host if topic == "compute" else None
    target = messaging.Target(topic=topic, server=server, namespace="baseapi", version="1.0")
    make_client = getattr(messaging, "get_rpc_client", None) or messaging.RPCClient
    try:
        make_client(transport, target, timeout=20, retry=1).call({}, "ping", arg="novapool")
    finally:
        transport.cleanup()


def name_the_reply_queue(conf: Any, probe: str) -> None:
    """The same name each time: RabbitMQ never frees the name of a quorum queue.

    A queue cannot be declared again in another way, so the name holds its kind.
    """
    oslo.transport(conf).cleanup()
    if _RABBIT not in conf or "use_queue_manager" not in conf[_RABBIT]:
        return
    kind = "quorum" if conf[_RABBIT].rabbit_transient_quorum_queue else "classic"
    own = {
        "use_queue_manager": True,
        "hostname": conf.host,
        "processname": f"novapool-{probe}-{kind}",
        "rabbit_transient_queues_ttl": 1800,
    }
    for name, value in own.items():
        conf.set_override(name, value, _RABBIT)
