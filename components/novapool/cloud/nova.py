"""Nova: the reads, and the few changes that the work on hosts makes."""

import datetime
from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from typing import Literal, NamedTuple

from novapool.base.data import grouped
from novapool.cloud.connections import CloudError
from novapool.cloud.placement import Placement
from novapool.plan.model import FlavorPlan
from novapool.snapshot import LiveAggregate, Server, Service
from novapool.snapshot.occupancy import ServerGroup
from novapool.snapshot.pods import Json

# In the order in which a migration passes them, so that none slips between two queries.
_LIVE = ("accepted", "queued", "preparing", "running")
_UNDER_WAY = (*_LIVE, "pre-migrating", "migrating", "post-migrating", "confirming", "reverting")

# A soft-deleted server still counts, but only shows when asked for.
_STATES: tuple[Json, ...] = ({}, {"status": "SOFT_DELETED"})
_RUNNING, _PAUSED = 1, 3
_HOST = "OS-EXT-SRV-ATTR:host"
_FEW_HOSTS = 20
_SWITCH_SECONDS = 10
_RECENT = datetime.timedelta(minutes=10)


class MigrationRecord(NamedTuple):
    id: int
    status: str
    destination: str | None
    """None until the scheduler and the destination's checks have agreed."""


class Nova(Placement):
    """Hosts are named as Nova's services are."""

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
        return {host: provider["name"] for host, provider in self._roots_of(hosts).items()}

    def _roots_of(self, hosts: Collection[str]) -> dict[str, Json]:
        few = hosts if len(hosts) <= _FEW_HOSTS else ()
        listed = [provider for host in few for provider in self._providers(name=host)]
        listed = listed if len(listed) == len(hosts) else self._providers()
        roots = {p["name"]: p for p in listed if not p["parent_provider_uuid"]}
        short = grouped((name.partition(".")[0], name) for name in roots.keys() - set(hosts))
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
        return {host: roots[name] for host, name in found.items()}

    def hypervisors(self) -> list[Json]:
        """The compute nodes that are mapped to a cell, with their `cpu_info`."""
        return list(self._listed("/os-hypervisors/detail", "hypervisors"))

    def registered(self, hosts: Collection[str]) -> set[str]:
        """Those of the hosts that can join an aggregate."""
        return set(self.providers(self.services().intersection(hosts)))

    def occupied(self, hosts: Collection[str]) -> set[str]:
        """Those of the hosts that hold a server of any project. Placement also knows of one that
        is on its way there, or that a resize could send back."""

        def has_server(host: str) -> bool:
            # Nova drops the filter by host for callers who may not use it; they fail earlier,
            # on the aggregates.
            query = {"all_tenants": "1", "host": host, "limit": "1"}
            return any(self._get("compute", "/servers", **query, **s)["servers"] for s in _STATES)

        seen, are_all = self._hosts_on_first_page() if len(hosts) > _FEW_HOSTS else (set(), False)
        found = seen.intersection(hosts)
        rest = [] if are_all else sorted(set(hosts) - found)
        with ThreadPoolExecutor(8) as pool:
            found.update(compress(rest, pool.map(has_server, rest)))
        return found | self._allocated(set(hosts) - found)

    def _hosts_on_first_page(self) -> tuple[set[str], bool]:
        """Of the cloud's servers, and whether it has no others. So a new cloud takes two reads."""
        query = {"all_tenants": "1", "limit": "200"}
        pages = [self._get("compute", "/servers/detail", **query, **state) for state in _STATES]
        hosts = {server.get(_HOST, "") for page in pages for server in page["servers"]}
        return hosts, "" not in hosts and not any(page.get("servers_links") for page in pages)

    def acted_since(self, host: str, since: str) -> bool:
        """Whether any of its servers has been built, started, moved or otherwise acted on."""
        recent = {"changes-since": since}
        changed = self._listed("/servers/detail", "servers", all_tenants="1", host=host, **recent)
        paths = (
            f"/servers/{s['id']}/os-instance-actions" for s in changed if s["status"] != "DELETED"
        )
        return any(self._get("compute", path, **recent)["instanceActions"] for path in paths)

    def flavors(self) -> dict[str, FlavorPlan]:
        keys = ("name", "vcpus", "ram", "disk", "os-flavor-access:is_public", "extra_specs")
        listed = self._listed("/flavors/detail", "flavors", is_public="none")
        return {found["name"]: FlavorPlan(*(found[key] for key in keys)) for found in listed}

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
                service.get("updated_at") or "",
            )
            for service in self._get("compute", "/os-services", **query)["services"]
        }

    def servers_on(self, host: str) -> list[Server]:
        query = {"all_tenants": "1", "host": host}
        pages = (self._listed("/servers/detail", "servers", **query, **state) for state in _STATES)
        found = {server["id"]: _server(server) for listed in pages for server in listed}
        # Nova drops the filter for callers who may not use it.
        return [found[key] for key in sorted(found) if found[key].host == host]

    def server(self, server: str) -> Server | None:
        """None once it is deleted."""
        answer = self._send("GET", f"/servers/{server}", absent_ok=True)
        return _server(answer["server"]) if answer else None

    def migrating(self, host: str | None = None, *, stalled: bool = True) -> dict[str, set[str]]:
        """By host, the servers on their way from it or to it. `host` narrows the search.

        A server has no task while its source cleans up, so a recent record counts too. Without
        `stalled`, only such a record does.
        """
        found = defaultdict(set)
        for query in [{"host": host}] if host else [{"status": status} for status in _UNDER_WAY]:
            for move in (m for m in self._migrations(**query) if m["status"] in _UNDER_WAY):
                if _is_recent(move) or (stalled and self._is_busy(move["instance_uuid"])):
                    for end in filter(None, (move["source_compute"], move["dest_compute"])):
                        found[end].add(move["instance_uuid"])
        return dict(found)

    def undecided(self) -> set[str]:
        """The servers whose migrations name no destination yet."""
        listed = self._migrations(status="accepted")
        servers = {move["instance_uuid"] for move in listed if not move["dest_compute"]}
        return set(filter(self._is_busy, servers))

    def unconfirmed(self) -> dict[str, str]:
        """By server, the host to which its resize could still be reverted."""
        listed = sorted(self._migrations(status="finished"), key=lambda move: move["id"])
        sources = {move["instance_uuid"]: move["source_compute"] for move in listed}
        servers = filter(None, map(self.server, sources))
        return {s.id: sources[s.id] for s in servers if s.status == "VERIFY_RESIZE"}

    def last_migration(self, server: str, kind: str = "live-migration") -> MigrationRecord | None:
        """Ids are comparable within a cell, and a live migration or an evacuation stays in one."""
        listed = self._migrations(instance_uuid=server, migration_type=kind)
        last = max(listed, key=lambda move: move["id"], default=None)
        return MigrationRecord(last["id"], last["status"], last["dest_compute"]) if last else None

    def provider_hosts(self) -> dict[str, str]:
        """By its Placement provider's id, each host that the scheduler knows."""
        return {node["id"]: node["service"]["host"] for node in self.hypervisors()}

    def hypervisor(self, provider: str) -> Json:
        found: Json = self._get("compute", f"/os-hypervisors/{provider}")["hypervisor"]
        return found

    def server_groups(self) -> Iterator[tuple[str, ServerGroup, list[str]]]:
        """Those of all projects, each with its id and its members."""
        offset, query = 0, {"all_projects": "true"}
        while page := self._get("compute", "/os-server-groups", offset=str(offset), **query)[
            "server_groups"
        ]:
            for found in page:
                group = ServerGroup(policy=found["policy"], **found["rules"])
                yield found["id"], group, found["members"]
            offset += len(page)

    def disable(self, service: Service, reason: str) -> None:
        body = {"status": "disabled", "disabled_reason": reason}
        self._switch(service, body)

    def enable(self, service: Service) -> None:
        self._switch(service, {"status": "enabled"})

    def live_migrate(self, server: str, host: str) -> None:
        """The scheduler still checks the host. The answer comes before it has.

        Raises Unanswered if it is not known whether Nova has taken the request.
        """
        action = {"os-migrateLive": {"host": host, "block_migration": "auto"}}
        self._send("POST", f"/servers/{server}/action", action, absent_ok=True)

    def evacuate(self, server: str, host: str) -> None:
        """Like `live_migrate`. Before microversion 2.95, a server that was active starts again."""
        self._send(
            "POST", f"/servers/{server}/action", {"evacuate": {"host": host}}, absent_ok=True
        )

    def _migrations(self, **query: str) -> Iterator[Json]:
        return self._listed("/os-migrations", "migrations", **query)

    def _is_busy(self, server: str) -> bool:
        found = self.server(server)
        return bool(found and found.task)

    def _allocated(self, hosts: Collection[str]) -> set[str]:
        roots = self._roots_of(hosts)

        def is_used(host: str) -> bool:
            path = f"/resource_providers/{roots[host]['uuid']}/usages"
            return any(self._get("placement", path)["usages"].values())

        with ThreadPoolExecutor(8) as pool:
            return set(compress(roots, pool.map(is_used, roots)))

    def _switch(self, service: Service, body: Json) -> None:
        """Nova saves the change, and then waits for a nova-compute that may not be listening."""
        path = f"/os-services/{service.id}"
        if not self._try_once("PUT", path, body, _SWITCH_SECONDS):
            listed = self._get("compute", "/os-services", binary="nova-compute")["services"]
            if not any(s.get("id") == service.id and body.items() <= s.items() for s in listed):
                self._send("PUT", path, body)

    def _listed(self, path: str, key: str, **query: str) -> Iterator[Json]:
        """Every item of one of Nova's collections, over all its pages."""
        while True:
            page = self._get("compute", path, **query)
            yield from page[key]
            # Nova drops unmapped hypervisors from a page, and then gives no link to the next.
            if not (page[key] and (key == "hypervisors" or page.get(f"{key}_links"))):
                return
            # Migrations have both, and are paged by the first.
            query["marker"] = page[key][-1].get("uuid") or page[key][-1]["id"]


def _is_recent(move: Json) -> bool:
    """Nova leaves the record of a migration that crashed as it was, for ever."""
    changed = datetime.datetime.fromisoformat(move.get("updated_at") or move["created_at"])
    return datetime.datetime.now(datetime.UTC) - changed.replace(tzinfo=datetime.UTC) < _RECENT


def _server(found: Json) -> Server:
    if _HOST not in found:
        raise CloudError(
            f"Nova does not say where the server {found['id']} is: its cell is down, or the user "
            "lacks the admin role"
        )
    flavor = found["flavor"]
    return Server(
        found["id"],
        found["name"],
        found[_HOST],
        found["status"],
        found["OS-EXT-STS:task_state"],
        found["OS-EXT-STS:power_state"] in (_RUNNING, _PAUSED),
        {"VCPU": flavor.get("vcpus", 0), "MEMORY_MB": flavor["ram"]},
        bool(found.get("os-extended-volumes:volumes_attached")),
        found.get("image") == "" and not flavor.get("ephemeral"),
        found.get("tenant_id"),
        found.get("created"),
        flavor.get("extra_specs", {}),
    )
