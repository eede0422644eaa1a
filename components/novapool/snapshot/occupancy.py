"""Which server is on which host, and how much room each host has: all that a schedule rests on.

`novapool snapshot` saves this, so every later release must open these documents.
"""

import datetime
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from novapool.base.files import UnreadableError, parse_json, read_text
from novapool.cpu import CpuInputError
from novapool.fleet import FleetError, Location, Problem
from novapool.fleet.errors import quotable
from novapool.fleet.validation import validate
from novapool.snapshot.domains import Domain
from novapool.snapshot.readings import Reading

MAX_BYTES = 256 << 20
_MOST_PROBLEMS = 10
_AT_REST = ("SHUTOFF", "SUSPENDED", "SHELVED", "SOFT_DELETED", "ERROR")

Amounts = Mapping[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]
"""By Placement's resource class."""


class _Saved(BaseModel):
    """A later release may add keys, and those are passed over."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True, defer_build=True)


class Running(_Saved):
    """How a host is deployed. The fleet file can be ahead of that."""

    pool: str
    zone: str
    storage: str | None = None
    kernel: str | None = None
    own_certificate: bool = False
    reading: str | None = None
    """A key of `readings`. Without one, the fleet's files stand in for libvirt."""


class HostState(_Saved):
    enabled: bool
    up: bool
    capacity: Amounts
    """After ratios and reserves, and less what others than its servers have claimed."""
    largest: Amounts = {}
    """The most that one server may have."""
    reason: str = ""
    """Why it is disabled."""
    fault: str = ""
    """Why it can take no guest, even if it is enabled and up."""
    unread: str = ""
    """Why its servers, or the CPUs that they carry, are not known."""
    is_listed: bool = True
    """False if Nova cannot say which servers it has."""
    traits: frozenset[str] = frozenset()
    """Placement's, and the metadata of its aggregates as `key=value`."""
    only_for: frozenset[str] = frozenset()
    """The traits that a server must require to be let in."""
    projects: frozenset[str] = frozenset()
    """The only ones that it takes, if there are any."""
    strays: tuple[str, ...] = ()
    """The guests that libvirt runs, and Nova does not place here."""
    running: Running | None = None


class ServerState(_Saved):
    host: str | None
    status: str
    resources: Amounts
    group: str | None = None
    name: str = ""
    project: str | None = None
    task: str | None = None
    powered: bool | None = None
    """Whether it has a QEMU process. By default its status tells."""
    volume_backed: bool = False
    """It has no root or ephemeral disk in its host's backend."""
    resized_from: str | None = None
    """The host that keeps its old disks until the resize is confirmed."""
    requires: frozenset[str] = frozenset()
    forbids: frozenset[str] = frozenset()
    """These two are its flavor's, and are spelt like a host's `traits`."""
    uses: frozenset[str] = frozenset()
    """`storage` if it has volumes, and the keys of the pool's features that its flavor asks for."""
    domain: str | None = None
    """A key of `domains`. Without one, it has the CPU that its pool gives."""

    @property
    def is_running(self) -> bool:
        return self.status not in _AT_REST if self.powered is None else self.powered


class ServerGroup(_Saved):
    policy: Literal["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"]
    max_server_per_host: int = Field(default=1, ge=1)


class Departure(_Saved):
    """How a host was before its maintenance."""

    boot_id: str
    containers: tuple[str, ...]
    cpu: int
    """A position in the campaign's `cpus`."""
    had_agent: bool = False
    is_started: bool = False
    """The operator's command may have changed the host."""
    is_worked: bool = False
    """That command has succeeded."""


class CampaignRecord(_Saved):
    """How far `maintain` has come. The cluster keeps it until the last host is done."""

    selection: str
    """Empty if the campaign is over, and has left hosts disabled."""
    began: datetime.date
    done: tuple[str, ...] = ()
    begun: Mapping[str, Departure] = {}
    cpus: tuple[tuple[str, ...], ...] = ()
    """Each distinct CPU's own flags and those that KVM offers, as two lists of words."""

    def ended(self, disabled: Collection[str]) -> "CampaignRecord | None":
        """What a later campaign must know: the flags that the hosts still out of service had."""
        begun = {
            name: before.model_copy(update={"is_worked": False})
            for name, before in self.begun.items()
            if name in disabled
        }
        rest = self.model_copy(update={"selection": "", "done": (), "begun": begun})
        return rest if begun else None


class Occupancy(_Saved):
    version: Literal[1]
    hosts: Mapping[str, HostState]
    servers: Mapping[str, ServerState] = {}
    server_groups: Mapping[str, ServerGroup] = {}
    fleet: str | None = None
    taken: datetime.datetime | None = None
    network_unread: str | None = None
    readings: Mapping[str, Reading] = {}
    domains: Mapping[str, Domain] = {}
    campaign: CampaignRecord | None = None

    def to_json(self) -> str:
        return self.model_dump_json(exclude_defaults=True, indent=1)

    def called(self, server: str) -> str:
        name = self.servers[server].name
        return f"{name} ({server})" if name else server


def load_occupancy(path: Path, fleet: str) -> Occupancy:
    """Raises FleetError."""
    at = Location(str(path))
    try:
        text = read_text(path, MAX_BYTES).strip()
        data, end = parse_json(text)
    except UnreadableError as error:
        raise FleetError.at(at.file, error.line, str(error)) from None
    if not isinstance(data, dict) or text[end:]:
        raise FleetError.at(at.file, None, "is not the one JSON object of `novapool snapshot`")
    occupancy = validate(Occupancy, data, lambda _: at)
    if faults := list(_faults(occupancy, fleet))[:_MOST_PROBLEMS]:
        raise FleetError(Problem(at, fault) for fault in faults)
    return occupancy


def _faults(occupancy: Occupancy, fleet: str) -> Iterator[str]:
    if occupancy.fleet not in (None, fleet):
        yield f"is a snapshot of the fleet {quotable(occupancy.fleet or '')}, and not of {fleet}"
    for name, server in occupancy.servers.items():
        for key, value, known in (
            ("hosts", server.host, occupancy.hosts),
            ("server_groups", server.group, occupancy.server_groups),
            ("domains", server.domain, occupancy.domains),
        ):
            if value is not None and value not in known:
                yield f"servers.{quotable(name)} names {quotable(value)}, which `{key}` lacks"
    for name, host in occupancy.hosts.items():
        if host.running and host.running.reading not in (None, *occupancy.readings):
            yield f"hosts.{quotable(name)} names a reading that `readings` lacks"
    for name, reading in occupancy.readings.items():
        try:
            _ = reading.descriptions
        except CpuInputError as error:
            yield f"readings.{quotable(name)}: {error}"
