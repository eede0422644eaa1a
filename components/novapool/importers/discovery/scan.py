"""One pass over the Nodes, their libvirt pods and Nova. It changes none of them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import ValidationError

from novapool.cloud.connections import CloudError
from novapool.cloud.libvirt_pods import NO_POD, LibvirtShell, Progress
from novapool.cloud.nova import Nova
from novapool.fleet import Fleet
from novapool.fleet.hosts import Host
from novapool.fleet.images import Reference, all_images
from novapool.fleet.settings import ARM, X86, effective_settings
from novapool.importers.discovery import merge
from novapool.importers.discovery.images import Digests
from novapool.rules import outcomes, status
from novapool.rules.model import Finding, Found
from novapool.snapshot import LiveNode, readings
from novapool.snapshot.readings import Reading

Source = Literal["libvirt", "nova", "nfd", "kept", "none"]

_OUTCOMES: Mapping[Source, str] = {
    "nova": "their CPUs are Nova's cpu_info, which leaves many verdicts unknown",
    "nfd": "their CPUs are Node Feature Discovery's labels, which leave many verdicts unknown",
    "kept": "they keep their old facts",
    "none": "they have no CPU facts",
}
_FIRST_UP = "`pulumi up` starts libvirt on listed hosts; run `novapool discover` again after it."


@dataclass(frozen=True)
class NovaHosts:
    services: frozenset[str] = frozenset()
    hypervisors: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By their services' names."""
    problem: str | None = None

    @classmethod
    def of(cls, nova: Nova) -> "NovaHosts":
        hypervisors = {found["service"]["host"]: found for found in nova.hypervisors()}
        return cls(frozenset(nova.services()), hypervisors)

    @classmethod
    def read(cls, connect: Callable[[], Nova]) -> "NovaHosts":
        try:
            return cls.of(connect())
        except CloudError as error:
            return cls(problem=str(error))

    @property
    def aliases(self) -> dict[str, str]:
        """The service of each hypervisor's name."""
        return {found["hypervisor_hostname"]: name for name, found in self.hypervisors.items()}


@dataclass
class Scan:
    hosts: dict[str, Host] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    read: frozenset[str] = frozenset()
    """The Nodes whose libvirt answered."""


def scan(
    fleet: Fleet,
    nodes: Mapping[str, LiveNode],
    shell: LibvirtShell,
    nova: NovaHosts,
    folder: str,
    *,
    digests: Digests | None = None,
    thin_zones: bool = False,
    progress: Progress = lambda done, total: None,
) -> Scan:
    """`thin_zones` takes fallbacks even where a zone would be named after them."""
    added, refused = merge.new_hosts(fleet, nodes)
    hosts = {n: Host(node=None if n.lower() == node else node) for n, node in added.items()}
    hosts |= fleet.hosts
    node_of = added | {name: fleet.node_name(name) for name in fleet.hosts}
    _name_services(hosts, node_of, nova)
    answers, failures = shell.read_all(
        set(node_of.values()), readings.HOST_SCRIPT, readings.from_libvirt, progress
    )

    result = Scan(read=frozenset(answers))
    tags = {Reference.of(image).name for arch in (X86, ARM) for image in all_images(fleet, arch)}
    fall_back = thin_zones or fleet.spec.zones.by != "cpu"
    unread: dict[tuple[str, Source], list[str]] = defaultdict(list)
    for name, host in sorted(hosts.items()):
        node, reading = nodes.get(node_of[name]), answers.get(node_of[name])
        source: Source = "kept" if host.cpu or host.nfd else "none"
        why = failures.get(node_of[name], "")
        try:
            if node:
                host = merge.edited(host, labels=merge.merged_labels(fleet.spec, host.labels, node))
            if node and digests is not None:
                host = merge.with_images(host, digests.get(node.name, {}), tags)
            if node and reading:
                host, source = merge.with_libvirt(host, node, reading, folder), "libvirt"
            elif node and fall_back and merge.has_only_fallbacks(host):
                reading = readings.from_nova(nova.hypervisors.get(host.service or name, {}))
                host = merge.with_fallbacks(host, node, reading, folder)
                source = "nova" if reading else "nfd" if host.nfd and not host.cpu else source
        except ValidationError as error:
            reading, why = None, f"{'.'.join(map(str, error.errors()[0]['loc']))} is malformed"
        result.hosts[name], result.sources[name] = host, source
        result.files |= reading.files if reading else {}
        if source != "libvirt":
            unread[why, source].append(name)

    result.findings += _unread(unread, fall_back)
    result.findings += _selection(fleet, nodes, refused)
    result.findings += _without_kvm(fleet, node_of, answers)
    result.findings += _nova(result.hosts, nova)
    return result


def _name_services(hosts: dict[str, Host], node_of: Mapping[str, str], nova: NovaHosts) -> None:
    unnamed = {n: node_of[n] for n, h in hosts.items() if not h.service and n not in nova.services}
    free = nova.services - {host.service or name for name, host in hosts.items()}
    for name, service in merge.service_names(unnamed, free, nova.aliases).items():
        hosts[name] = merge.edited(hosts[name], service=service)


def _unread(causes: Mapping[tuple[str, Source], list[str]], fall_back: bool) -> Iterator[Finding]:
    for (why, source), hosts in causes.items():
        remedy = _FIRST_UP if why == NO_POD else "Run `novapool discover` again when they answer."
        if source == "none" and not fall_back:
            remedy += " Zones are named after CPUs here, so fallbacks need `--thin-zones`."
        message = f"hosts could not be read ({why}); {_OUTCOMES[source]}"
        yield status.host_unread.rule(message, *hosts, remedy=remedy, level="warning")


def _selection(
    fleet: Fleet, nodes: Mapping[str, LiveNode], refused: Mapping[str, str]
) -> Iterator[Finding]:
    for why in sorted(set(refused.values())):
        names = tuple(node for node in refused if refused[node] == why)
        yield outcomes.NODE_NOT_ADDED(f"Nodes were not added: {why}", *names)
    wanted = fleet.spec.discovery.selector
    selected = {name for name, node in nodes.items() if wanted.items() <= node.labels.items()}
    if not selected or not (wanted or fleet.hosts):
        at = fleet.locate("discovery", "selector")
        yield outcomes.NOTHING_SELECTED.finding(Found("`discovery.selector` selects no Node", at))
    others = nodes.keys() - selected
    if hosts := tuple(sorted(name for name in fleet.hosts if fleet.node_name(name) in others)):
        message = "hosts do not match `discovery.selector`; they stay until you remove them"
        yield outcomes.HOST_UNSELECTED(message, *hosts)


def _without_kvm(
    fleet: Fleet, node_of: Mapping[str, str], answers: Mapping[str, Reading]
) -> Iterator[Finding]:
    pools = (None, *fleet.spec.pools.values())
    needed = any(effective_settings(fleet.spec.defaults, p).virt_type == "kvm" for p in pools)
    hosts = sorted(n for n, node in node_of.items() if node in answers and not answers[node].kvm)
    if needed and hosts:
        message = "libvirt offers no KVM on these hosts, so only their own CPUs are recorded"
        yield outcomes.NO_KVM(message, *hosts)


def _nova(hosts: Mapping[str, Host], nova: NovaHosts) -> Iterator[Finding]:
    if nova.problem:
        yield outcomes.NOVA_UNREAD(f"Nova was not read: {nova.problem}")
    if others := nova.services - {host.service or name for name, host in hosts.items()}:
        message = "Nova has compute services that are no host of this fleet"
        yield outcomes.SERVICE_UNLISTED(message, *others)
