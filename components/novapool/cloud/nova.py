"""Nova and Placement: the reads, and the few changes that a drain makes."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from typing import Any, Literal, NamedTuple

import keystoneauth1.exceptions
import openstack.config
import openstack.exceptions
from keystoneauth1.adapter import Adapter

from novapool.base.data import grouped
from novapool.cloud.connections import CloudError, OpenStackConnection, OpenStackLogin
from novapool.snapshot import LiveAggregate, Server, Service
from novapool.snapshot.pods import Json

# From 2.68 a migration cannot be forced past the scheduler.
_MICROVERSIONS = {"compute": "2.87", "placement": "1.18"}
_NAMES = {"compute": "Nova", "placement": "Placement"}
_ERRORS = (keystoneauth1.exceptions.ClientException, openstack.exceptions.SDKException)

# openstacksdk's names, where the Pulumi provider has others.
_SDK_NAMES = {"user_name": "username", "tenant_name": "project_name", "tenant_id": "project_id"}

# In the order in which a migration passes them, so that none slips between two queries.
_LIVE = ("accepted", "queued", "preparing", "running")
_UNDER_WAY = (*_LIVE, "pre-migrating", "migrating", "post-migrating", "confirming", "reverting")

# A soft-deleted server still counts, but only shows when asked for.
_STATES: tuple[Json, ...] = ({}, {"status": "SOFT_DELETED"})
_RUNNING, _PAUSED = 1, 3


class MigrationRecord(NamedTuple):
    id: int
    status: str
    destination: str | None
    """None until the scheduler and the destination's checks have agreed."""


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
        self.neutron = self._adapters["network"]

    def aggregates(self) -> list[LiveAggregate]:
        return [
            LiveAggregate(
                name=aggregate["name"],
                uuid=aggregate["uuid"],
                zone=aggregate["availability_zone"],
                metadata={
                    k: v for k, v in aggregate["metadata"].items() if k != "availability_zone"
                },
                members=frozenset(aggregate["hosts"]),
                id=str(aggregate["id"]),
            )
            for aggregate in self._get("compute", "/os-aggregates")["aggregates"]
        ]

    def services(self) -> set[str]:
        """The hosts that have a nova-compute service in a cell that answers."""
        return {host for host, service in self.compute_services().items() if service.id}

    def providers(self, hosts: Collection[str]) -> dict[str, str]:
        """The Placement provider of each of these hosts that has one, by the provider's name.

        A starting host has its service before its compute node and its provider, and Nova half
        performs an add that comes in between. The hypervisor list is slow, and lacks hosts that
        are not mapped to a cell yet, so it only settles names that are not alike.
        """
        if not hosts:
            return {}
        roots = {p["name"] for p in self._providers() if not p["parent_provider_uuid"]}
        short = grouped((name.partition(".")[0], name) for name in roots.difference(hosts))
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

    def hypervisors(self) -> list[Json]:
        """The compute nodes that are mapped to a cell, with their `cpu_info`."""
        return list(self._listed("/os-hypervisors/detail", "hypervisors"))

    def registered(self, hosts: Collection[str]) -> set[str]:
        """Those of the hosts that can join an aggregate."""
        return set(self.providers(self.services().intersection(hosts)))

    def providers_in(self, aggregate: LiveAggregate) -> set[str]:
        return {provider["name"] for provider in self._providers(member_of=aggregate.uuid)}

    def providers_with(self, trait: str) -> set[str]:
        if not self._get("placement", "/traits", name=f"in:{trait}")["traits"]:
            return set()
        return {provider["name"] for provider in self._providers(required=trait)}

    def occupied(self, hosts: Collection[str]) -> set[str]:
        """Those of the hosts that hold a server of any project."""

        def has_server(host: str) -> bool:
            # Nova drops the filter by host for callers who may not use it; they fail earlier,
            # on the aggregates.
            query = {"all_tenants": "1", "host": host, "limit": "1"}
            return any(self._get("compute", "/servers", **query, **s)["servers"] for s in _STATES)

        with ThreadPoolExecutor(8) as pool:
            return set(compress(hosts, pool.map(has_server, hosts)))

    def id_of(self, kind: Literal["aggregates", "flavors"], name: str) -> str | None:
        if kind == "flavors":
            listed = self._listed("/flavors", kind, is_public="none")
        else:
            listed = self._listed("/os-aggregates", kind)
        return next((str(item["id"]) for item in listed if item["name"] == name), None)

    def compute_services(self, host: str | None = None) -> dict[str, Service]:
        query = {"binary": "nova-compute"} | ({"host": host} if host else {})
        return {
            # Of a cell that is down Nova gives only the names.
            service["host"]: Service(
                service.get("id", ""),
                service.get("state") == "up",
                service["status"] != "disabled",
                service.get("disabled_reason") or "",
                service.get("zone", ""),
            )
            for service in self._get("compute", "/os-services", **query)["services"]
        }

    def servers_on(self, host: str) -> list[Server]:
        query = {"all_tenants": "1", "host": host}
        pages = (self._listed("/servers/detail", "servers", **query, **state) for state in _STATES)
        found = {server["id"]: _server(server) for listed in pages for server in listed}
        # Nova takes the filter as a pattern, in which a dot is any character.
        return [found[key] for key in sorted(found) if found[key].host == host]

    def server(self, server: str) -> Server | None:
        """None once it is deleted."""
        answer = self._send("GET", f"/servers/{server}", absent_ok=True)
        return _server(answer["server"]) if answer else None

    def migrating(self, host: str | None = None) -> dict[str, set[str]]:
        """By host, the servers on their way from it or to it. `host` narrows the search."""
        hosts: dict[str, set[str | None]] = defaultdict(set)
        for query in [{"host": host}] if host else [{"status": status} for status in _UNDER_WAY]:
            for move in self._migrations(**query):
                if move["status"] in _UNDER_WAY:
                    hosts[move["instance_uuid"]] |= {move["source_compute"], move["dest_compute"]}
        found = defaultdict(set)
        for key, ends in hosts.items():
            if self._is_busy(key):
                for end in filter(None, ends):
                    found[end].add(key)
        return dict(found)

    def undecided(self) -> set[str]:
        """The servers whose migrations name no destination yet."""
        listed = self._migrations(status="accepted")
        servers = {move["instance_uuid"] for move in listed if not move["dest_compute"]}
        return set(filter(self._is_busy, servers))

    def unconfirmed(self, host: str) -> list[str]:
        listed = self._migrations(status="finished", source_compute=host)
        servers = map(self.server, sorted({move["instance_uuid"] for move in listed}))
        return [str(server) for server in servers if server and server.status == "VERIFY_RESIZE"]

    def last_migration(self, server: str) -> MigrationRecord | None:
        """Ids are comparable within a cell, and a live migration stays in one."""
        listed = self._migrations(instance_uuid=server, migration_type="live-migration")
        last = max(listed, key=lambda move: move["id"], default=None)
        return MigrationRecord(last["id"], last["status"], last["dest_compute"]) if last else None

    def provider_hosts(self) -> dict[str, str]:
        """By its Placement provider's id, each host that the scheduler knows."""
        return {node["id"]: node["service"]["host"] for node in self.hypervisors()}

    def free_memory(self) -> dict[str, int]:
        """MiB by provider, with reservations and the allocation ratio applied."""
        found = self._get("placement", "/allocation_candidates", resources="MEMORY_MB:1")
        memory = {id: s["resources"]["MEMORY_MB"] for id, s in found["provider_summaries"].items()}
        return {id: size["capacity"] - size["used"] for id, size in memory.items()}

    def disable(self, service: Service, reason: str) -> None:
        body = {"status": "disabled", "disabled_reason": reason}
        self._send("PUT", f"/os-services/{service.id}", body)

    def enable(self, service: Service) -> None:
        self._send("PUT", f"/os-services/{service.id}", {"status": "enabled"})

    def live_migrate(self, server: str, host: str) -> None:
        """The scheduler still checks the host. The answer comes before it has."""
        action = {"os-migrateLive": {"host": host, "block_migration": "auto"}}
        self._send("POST", f"/servers/{server}/action", action, absent_ok=True)

    def _providers(self, **query: str) -> Any:
        return self._get("placement", "/resource_providers", **query)["resource_providers"]

    def _migrations(self, **query: str) -> Iterator[Json]:
        return self._listed("/os-migrations", "migrations", **query)

    def _is_busy(self, server: str) -> bool:
        """Nova leaves the record of a migration that crashed as it was, for ever."""
        found = self.server(server)
        return bool(found and found.task)

    def _send(self, method: str, path: str, body: Any = None, absent_ok: bool = False) -> Any:
        headers = {"OpenStack-API-Version": f"compute {_MICROVERSIONS['compute']}"}
        try:
            answer = self._adapters["compute"].request(path, method, json=body, headers=headers)
        except keystoneauth1.exceptions.ClientException as error:
            if absent_ok and isinstance(error, keystoneauth1.exceptions.NotFound):
                return None
            raise CloudError(f"Nova did not take {method} {path}: {_said(error)}") from None
        return answer.json() if answer.content else None

    def _listed(self, path: str, key: str, **query: str) -> Iterator[Json]:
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
    options: Json = {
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


def _login_options(login: OpenStackLogin) -> Json:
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


def _said(error: Any) -> str:
    """Nova wraps its message in a key that names the kind of fault."""
    try:
        (fault,) = error.response.json().values()
        return str(fault["message"])
    except (AttributeError, ValueError, LookupError, TypeError):
        return str(error)


def _server(found: Json) -> Server:
    if "OS-EXT-SRV-ATTR:host" not in found:
        raise CloudError(
            f"Nova does not say where the server {found['id']} is: its cell is down, or the user "
            "lacks the admin role"
        )
    return Server(
        found["id"],
        found["name"],
        found["OS-EXT-SRV-ATTR:host"],
        found["status"],
        found["OS-EXT-STS:task_state"],
        found["OS-EXT-STS:power_state"] in (_RUNNING, _PAUSED),
        found["flavor"]["ram"],
        bool(found.get("os-extended-volumes:volumes_attached")),
    )
