"""Nova's configuration as Nova's own libraries read it. Only for a process that `child` starts."""

from __future__ import annotations

import importlib
from typing import Any

# On a host that its guests keep busy, just loading these libraries can take most of a minute.
SECONDS = 100


def configuration(arguments: list[str]) -> Any:
    cfg = importlib.import_module("oslo_config.cfg")
    conf = cfg.CONF  # Older releases of oslo.messaging work with no other.
    if "host" not in conf:
        conf.register_opt(cfg.StrOpt("host"))
    conf(arguments)
    return conf


def transport(conf: Any) -> Any:
    """Nova's way to the bus, not yet connected. This registers [oslo_messaging_rabbit]."""
    messaging = importlib.import_module("oslo_messaging")
    messaging.set_transport_defaults("nova")
    return messaging.get_rpc_transport(conf)
