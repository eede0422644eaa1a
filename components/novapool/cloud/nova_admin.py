"""Nova's services, servers and migrations, and the two changes that a drain makes to them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import keystoneauth1.exceptions

from novapool.cloud.connections import CloudError
from novapool.cloud.nova import Nova

# From 2.68 a migration cannot be forced past the scheduler.
_HEADERS = {"OpenStack-API-Version": "compute 2.87"}
# In the order in which a migration passes them, so that none slips between two queries.
_UNDER_WAY = (
    "accepted",
    "queued",
    "preparing",
    "running",
    "pre-migrating",
    "migrating",
    "post-migrating",
    "confirming",
    "reverting",
)
_RUNNING, _PAUSED = 1, 3

# These reasons for a disabled service stand in running clouds, so they may not change.
DRAINED = "novapool drain: `novapool drain --undo` enables it again"
ROLLING = "novapool rollout: enabled again when the rollout has finished this host"
NO_AGENT = "novapool up: enabled again by the first `pulumi up` after Neutron has its agent"


@dataclass(frozen=True)
class Service:
    id: str
    up: bool
    enabled: bool
    reason: str
    zone: str

    @property
    def lost_libvirt(self) -> bool:
        """nova-compute has disabled itself, and enables itself when libvirt answers again."""
        return not self.enabled and self.reason.startswith("AUTO: ")


@dataclass(frozen=True)
class Server:
    id: str
    name: str
    host: str | None
    status: str
    task: str | None = None
    running: bool = True
    """Whether Nova last saw it with a QEMU process."""
    memory_mb: int = 0
    has_volumes: bool = False

    def __str__(self) -> str:
        return f"{self.name} ({self.id})"


@dataclass(frozen=True)
class MigrationRecord:
    id: int
    status: str
    destination: str | None
    """None until the scheduler and the destination's checks have agreed."""


class NovaAdmin(Nova):
    def compute_services(self, host: str | None = None) -> dict[str, Service]:
        query = {"binary": "nova-compute"} | ({"host": host} if host else {})
        return {
            # Of a cell that is down Nova gives only the names.
            each["host"]: Service(
                each.get("id", ""),
                each.get("state") == "up",
                each["status"] != "disabled",
                each.get("disabled_reason") or "",
                each.get("zone", ""),
            )
            for each in self._get("compute", "/os-services", **query)["services"]
        }

    def servers_on(self, host: str) -> list[Server]:
        found = {
            each["id"]: _server(each)
            for state in ({}, {"status": "SOFT_DELETED"})
            for each in self._listed(
                "/servers/detail", "servers", all_tenants="1", host=host, **state
            )
        }
        # Nova takes the filter as a pattern, in which a dot is any character.
        return [found[key] for key in sorted(found) if found[key].host == host]

    def server(self, server: str) -> Server | None:
        """None once it is deleted."""
        answer = self._send("GET", f"/servers/{server}", absent_ok=True)
        return _server(answer["server"]) if answer else None

    def migrating(self, host: str | None = None) -> dict[str, set[str]]:
        """By host, the servers on their way from it or to it. `host` narrows the search."""
        hosts: dict[str, set[str | None]] = defaultdict(set)
        for query in [{"host": host}] if host else [{"status": each} for each in _UNDER_WAY]:
            for each in self._listed("/os-migrations", "migrations", **query):
                if each["status"] in _UNDER_WAY:
                    hosts[each["instance_uuid"]] |= {each["source_compute"], each["dest_compute"]}
        found = defaultdict(set)
        for key, ends in hosts.items():
            if self._is_busy(key):
                for end in filter(None, ends):
                    found[end].add(key)
        return dict(found)

    def undecided(self) -> set[str]:
        """The servers whose migrations name no destination yet."""
        listed = self._listed("/os-migrations", "migrations", status="accepted")
        servers = {each["instance_uuid"] for each in listed if not each["dest_compute"]}
        return set(filter(self._is_busy, servers))

    def unconfirmed(self, host: str) -> list[str]:
        """The servers that were resized away from a host, and could still be sent back."""
        listed = self._listed(
            "/os-migrations", "migrations", status="finished", source_compute=host
        )
        servers = (self.server(key) for key in sorted({each["instance_uuid"] for each in listed}))
        return [str(each) for each in servers if each and each.status == "VERIFY_RESIZE"]

    def last_migration(self, server: str) -> MigrationRecord | None:
        """Ids are comparable within a cell, and a live migration stays in one."""
        query = {"instance_uuid": server, "migration_type": "live-migration"}
        listed = self._listed("/os-migrations", "migrations", **query)
        last = max(listed, key=lambda each: each["id"], default=None)
        return MigrationRecord(last["id"], last["status"], last["dest_compute"]) if last else None

    def provider_hosts(self) -> dict[str, str]:
        """By its Placement provider's id, each host that the scheduler knows."""
        return {each["id"]: each["service"]["host"] for each in self.hypervisors()}

    def free_memory(self) -> dict[str, int]:
        """MiB by provider, with reservations and the allocation ratio applied."""
        found = self._get("placement", "/allocation_candidates", resources="MEMORY_MB:1")
        memory = {
            provider: summary["resources"]["MEMORY_MB"]
            for provider, summary in found["provider_summaries"].items()
        }
        return {provider: each["capacity"] - each["used"] for provider, each in memory.items()}

    def disable(self, service: Service, reason: str) -> None:
        body = {"status": "disabled", "disabled_reason": reason}
        self._send("PUT", f"/os-services/{service.id}", body)

    def enable(self, service: Service) -> None:
        self._send("PUT", f"/os-services/{service.id}", {"status": "enabled"})

    def live_migrate(self, server: str, host: str) -> None:
        """The scheduler still checks the host. The answer comes before it has."""
        action = {"os-migrateLive": {"host": host, "block_migration": "auto"}}
        self._send("POST", f"/servers/{server}/action", action, absent_ok=True)

    def _is_busy(self, server: str) -> bool:
        """Nova leaves the record of a migration that crashed as it was, for ever."""
        found = self.server(server)
        return bool(found and found.task)

    def _send(self, method: str, path: str, body: Any = None, absent_ok: bool = False) -> Any:
        try:
            answer = self._adapters["compute"].request(path, method, json=body, headers=_HEADERS)
        except keystoneauth1.exceptions.ClientException as error:
            if absent_ok and isinstance(error, keystoneauth1.exceptions.NotFound):
                return None
            raise CloudError(f"Nova did not take {method} {path}: {_said(error)}") from None
        return answer.json() if answer.content else None


def _said(error: Any) -> str:
    """Nova wraps its message in a key that names the kind of fault."""
    try:
        (fault,) = error.response.json().values()
        return str(fault["message"])
    except (AttributeError, ValueError, LookupError, TypeError):
        return str(error)


def _server(found: dict[str, Any]) -> Server:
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
