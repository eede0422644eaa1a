"""Reads Neutron's agents."""

from typing import Any

import keystoneauth1.exceptions
from keystoneauth1.adapter import Adapter

from novapool.snapshot.agents import Agent, NetworkAgents


def read_agents(neutron: Adapter) -> NetworkAgents:
    """There are none where the cloud has no Neutron, or its plugin has no agents."""
    try:
        agents = [Agent(a["host"], a["agent_type"], bool(a["alive"])) for a in _listed(neutron)]
    except keystoneauth1.exceptions.ClientException as error:
        return NetworkAgents(unread=f"cannot read /v2.0/agents from Neutron: {error}")
    except (ValueError, LookupError, TypeError):
        return NetworkAgents(unread="Neutron's answer to /v2.0/agents is no list of agents")
    return NetworkAgents(agents)


def _listed(neutron: Adapter) -> list[Any]:
    if not (root := _endpoint(neutron)):
        return []
    url = f"{root.rstrip('/').removesuffix('/v2.0')}/v2.0/agents"
    query: dict[str, Any] = {"fields": ["id", "host", "agent_type", "alive"]}
    found: dict[str, Any] = {}
    # There is one page, unless Neutron has a `pagination_max_limit`.
    while True:
        try:
            page = neutron.get(url, params=query).json()
        except keystoneauth1.exceptions.NotFound:
            if found:
                raise
            return []
        new = {agent["id"]: agent for agent in page["agents"] if agent["id"] not in found}
        found |= new
        if not (new and any(link["rel"] == "next" for link in page.get("agents_links", ()))):
            return list(found.values())
        query["marker"] = page["agents"][-1]["id"]


def _endpoint(neutron: Adapter) -> str | None:
    try:
        return neutron.get_endpoint()
    except keystoneauth1.exceptions.EndpointNotFound as error:
        try:
            neutron.session.get_endpoint(
                service_type=neutron.service_type,
                region_name=neutron.region_name,
                interface=["public", "internal", "admin"],
            )
        except keystoneauth1.exceptions.EndpointNotFound:
            return None
        raise error from None  # There is a Neutron, but not on our interface.
