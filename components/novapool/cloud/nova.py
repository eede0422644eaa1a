"""Reads from Nova and Placement."""

import dataclasses
import os
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

import keystoneauth1.exceptions
import openstack.config
import openstack.exceptions
from keystoneauth1.adapter import Adapter

from novapool.cloud.connections import CloudError, OpenStackConnection, OpenStackLogin
from novapool.impact.membership import LiveAggregate

_MICROVERSIONS = {"compute": "2.87", "placement": "1.18"}
_NAMES = {"compute": "Nova", "placement": "Placement"}
_ERRORS = (keystoneauth1.exceptions.ClientException, openstack.exceptions.SDKException)
# openstacksdk's names, where the Pulumi provider has others.
_SDK_NAMES = {"user_name": "username", "tenant_name": "project_name", "tenant_id": "project_id"}


class Nova:
    """Hosts are named as Nova's services are."""

    def __init__(self, connection: OpenStackConnection) -> None:
        try:
            region = _cloud_region(connection)
            self._adapters = {
                service: Adapter(
                    region.get_session(),
                    service_type=service,
                    interface=region.get_interface(service),
                    region_name=region.get_region_name(service),
                    endpoint_override=region.get_endpoint(service),
                    connect_retries=1,
                )
                for service in (*_MICROVERSIONS, "network")
            }
        except _ERRORS as error:
            raise CloudError(
                f"no usable OpenStack credentials ({error}): set OS_CLOUD, the OS_* variables "
                "or the stack's openstack:* settings"
            ) from None

    @property
    def neutron(self) -> Adapter:
        """The way to the same cloud's Neutron."""
        return self._adapters["network"]

    def aggregates(self) -> list[LiveAggregate]:
        return [
            LiveAggregate(
                name=each["name"],
                uuid=each["uuid"],
                zone=each["availability_zone"],
                metadata={k: v for k, v in each["metadata"].items() if k != "availability_zone"},
                members=frozenset(each["hosts"]),
                id=str(each["id"]),
            )
            for each in self._get("compute", "/os-aggregates")["aggregates"]
        ]

    def services(self) -> dict[str, str]:
        """The id of each host's nova-compute service."""
        found = self._get("compute", "/os-services", binary="nova-compute")["services"]
        # A cell that is down yields records without an id.
        return {service["host"]: service["id"] for service in found if "id" in service}

    def providers(self, hosts: Collection[str]) -> dict[str, str]:
        """The Placement provider of each of these hosts that has one, by the provider's name.

        A starting host has its service before its compute node and its provider, and Nova half
        performs an add that comes in between. The hypervisor list is slow, and lacks hosts that
        are not mapped to a cell yet, so it only settles names that are not alike.
        """
        if not hosts:
            return {}
        listed = self._get("placement", "/resource_providers")["resource_providers"]
        roots = {each["name"] for each in listed if not each["parent_provider_uuid"]}
        short: dict[str, list[str]] = {}
        for name in roots.difference(hosts):
            short.setdefault(name.partition(".")[0], []).append(name)
        found = {}
        for host in hosts:
            alike = short.get(host.partition(".")[0], [])
            if host in roots:
                found[host] = host
            elif len(alike) == 1 and ("." not in host or "." not in alike[0]):
                found[host] = alike[0]
        if len(found) < len(hosts):
            for hypervisor in self.hypervisors():
                host, name = hypervisor["service"]["host"], hypervisor["hypervisor_hostname"]
                if host in hosts and name in roots:
                    found[host] = name
        return found

    def hypervisors(self) -> list[dict[str, Any]]:
        """The compute nodes that are mapped to a cell, with their `cpu_info`."""
        return list(self._listed("/os-hypervisors/detail", "hypervisors"))

    def registered(self, hosts: Collection[str]) -> set[str]:
        """Those of the hosts that can join an aggregate."""
        return set(self.providers(self.services().keys() & hosts))

    def providers_in(self, aggregate: LiveAggregate) -> set[str]:
        listed = self._get("placement", "/resource_providers", member_of=aggregate.uuid)
        return {each["name"] for each in listed["resource_providers"]}

    def providers_with(self, trait: str) -> set[str]:
        if not self._get("placement", "/traits", name=f"in:{trait}")["traits"]:
            return set()
        listed = self._get("placement", "/resource_providers", required=trait)
        return {each["name"] for each in listed["resource_providers"]}

    def occupied(self, hosts: Collection[str]) -> set[str]:
        """Those of the hosts that hold a server of any project."""

        def has_server(host: str) -> bool:
            # Nova drops the filter by host for callers who may not use it; they fail earlier,
            # on the aggregates. A soft-deleted server still counts, but only shows when asked for.
            query = {"all_tenants": "1", "host": host, "limit": "1"}
            return any(
                self._get("compute", "/servers", **query, **state)["servers"]
                for state in ({}, {"status": "SOFT_DELETED"})
            )

        with ThreadPoolExecutor(8) as pool:
            answers = pool.map(has_server, hosts)
            return {host for host, busy in zip(hosts, answers, strict=True) if busy}

    def id_of(self, kind: Literal["aggregates", "flavors"], name: str) -> str | None:
        path, query = {
            "aggregates": ("/os-aggregates", {}),
            "flavors": ("/flavors", {"is_public": "none"}),
        }[kind]
        found = (each for each in self._listed(path, kind, **query) if each["name"] == name)
        return next((str(each["id"]) for each in found), None)

    def _listed(self, path: str, key: str, **query: str) -> Iterator[dict[str, Any]]:
        """Every item of one of Nova's collections, over all its pages."""
        while True:
            page = self._get("compute", path, **query)
            yield from page[key]
            if not (page.get(f"{key}_links") and page[key]):
                return
            # Migrations have both, and are paged by the first.
            query["marker"] = page[key][-1].get("uuid") or page[key][-1]["id"]

    def _get(self, service: str, path: str, **query: str) -> Any:
        headers = {"OpenStack-API-Version": f"{service} {_MICROVERSIONS[service]}"}
        try:
            return self._adapters[service].get(path, params=query, headers=headers).json()
        except _ERRORS as error:
            raise CloudError(f"cannot read {path} from {_NAMES[service]}: {error}") from None


def _cloud_region(connection: OpenStackConnection) -> Any:
    options: dict[str, Any] = {
        "region_name": connection.region,
        "interface": connection.endpoint_type or os.environ.get("OS_ENDPOINT_TYPE"),
        "cacert": connection.cacert_file,
        "api_timeout": 60,
    }
    if connection.login:
        options |= _login_options(connection.login)
        options["region_name"] = connection.region or os.environ.get("OS_REGION_NAME")
        options["cacert"] = connection.cacert_file or os.environ.get("OS_CACERT")
    return openstack.config.get_cloud_region(
        cloud=connection.cloud,
        load_yaml_config=not connection.login,
        load_envvars=not connection.login,
        **{key: value for key, value in options.items() if value},
    )


def _login_options(login: OpenStackLogin) -> dict[str, Any]:
    auth = {}
    for field, given in dataclasses.asdict(login).items():
        name = _SDK_NAMES.get(field, field)
        if value := given or os.environ.get(f"OS_{name.upper()}"):
            auth[name] = value
    if "application_credential_id" in auth:
        kept = ("auth_url", "application_credential_id", "application_credential_secret")
        auth = {key: auth.get(key, "") for key in kept}
        return {"auth_type": "v3applicationcredential", "auth": auth}
    for owner in ("user", "project"):
        if f"{owner}_domain_name" not in auth:
            auth[f"{owner}_domain_id"] = os.environ.get(f"OS_{owner.upper()}_DOMAIN_ID", "default")
    return {"auth_type": "password", "auth": auth}
