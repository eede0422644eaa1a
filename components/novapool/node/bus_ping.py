"""Pings this host's nova-compute, or any conductor. Arguments: the topic, then oslo.config's."""

from __future__ import annotations

import importlib
import sys


def ping(topic: str, arguments: list[str]) -> None:
    # Nova's own libraries, which every image that runs nova-compute has.
    cfg = importlib.import_module("oslo_config.cfg")
    messaging = importlib.import_module("oslo_messaging")
    conf = cfg.CONF  # Older releases of oslo.messaging work with no other.
    if "host" not in conf:
        conf.register_opt(cfg.StrOpt("host"))
    conf(arguments)
    messaging.set_transport_defaults("nova")
    transport = messaging.get_rpc_transport(conf)
    server = conf.host if topic == "compute" else None
    target = messaging.Target(topic=topic, server=server, namespace="baseapi", version="1.0")
    make_client = getattr(messaging, "get_rpc_client", None) or messaging.RPCClient
    try:
        make_client(transport, target, timeout=20, retry=1).call({}, "ping", arg="novapool")
    finally:
        transport.cleanup()


if __name__ == "__main__":
    try:
        ping(sys.argv[1], sys.argv[2:])
    except Exception as error:
        # This ends up in a Kubernetes event, and the error's text could quote the transport URL.
        print(type(error).__name__)
        sys.exit(1)
