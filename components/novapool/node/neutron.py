"""Asks Neutron whether this host's ports would be plugged into Open vSwitch."""

from __future__ import annotations

import importlib
import re
from typing import Any

from . import oslo
from .pod import Failure, NotYet

_ON_THE_SWITCH = re.compile(r"Open vSwitch|OVN Controller", re.IGNORECASE)
_PLUGS_NOTHING = re.compile(r"OVN|DHCP|L3|Metadata|Metering|BGP|VPN|Loadbalancer", re.IGNORECASE)
# SR-IOV's agent usually runs beside another.
_BESIDE = "NIC Switch agent"


def expects_switch(arguments: list[str]) -> bool:
    """`arguments` are oslo.config's."""
    conf = oslo.configuration(arguments)
    return needs_switch(_agents(conf), conf.host)


def needs_switch(agents: list[dict[str, Any]], host: str) -> bool:
    """Whether the cloud has agents for Open vSwitch, and this host no other that plugs ports."""
    switched = {each["host"] for each in agents if _ON_THE_SWITCH.search(each["agent_type"])}
    own = (each["agent_type"] for each in agents if each["host"] == host and each["alive"])
    others = {k for k in own if not (_ON_THE_SWITCH.search(k) or _PLUGS_NOTHING.search(k))}
    if host in switched:
        others.discard(_BESIDE)
    return bool(switched) and not others


def _agents(conf: Any) -> list[dict[str, Any]]:
    """None where Neutron has no agents' API, or does not show it to Nova's user."""
    loading = importlib.import_module("keystoneauth1.loading")
    errors = importlib.import_module("keystoneauth1.exceptions")
    loading.register_auth_conf_options(conf, "neutron")
    loading.register_session_conf_options(conf, "neutron")
    loading.register_adapter_conf_options(conf, "neutron", include_deprecated=False)
    conf.set_default("service_type", "network", "neutron")
    conf.set_default("timeout", 30, "neutron")
    auth = loading.load_auth_from_conf_options(conf, "neutron")
    if not auth:
        return []
    session = loading.load_session_from_conf_options(conf, "neutron", auth=auth)
    api = loading.load_adapter_from_conf_options(conf, "neutron", session=session, auth=auth)
    try:
        answer = api.get("/v2.0/agents?fields=agent_type&fields=host&fields=alive")
    except (errors.Forbidden, errors.NotFound, errors.CatalogException):
        return []
    except errors.Unauthorized:
        raise Failure(
            "Keystone refuses Nova's login for Neutron; correct the user or the password's secret "
            "in `control_plane.neutron` or `control_plane.keystone`"
        ) from None
    except errors.ClientException as error:
        raise NotYet(f"{type(error).__name__} from Keystone or Neutron") from None
    return list(answer.json()["agents"])
