"""What a change does to each host's pods, pool, zone and aggregates."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from novapool.plan import HostPlan, Plan
from novapool.render import Workload, render_pool
from novapool.render.libvirt import render_libvirts
from novapool.render.objects import Manifest, is_paced

PodAction = Literal["starts", "stops", "restarts", "outdated"]


class Move(NamedTuple):
    what: str
    old: str | None
    new: str | None


class Effect(NamedTuple):
    """What happens to a host. Hosts with equal effects are shown together."""

    status: Literal["added", "removed", "changed"]
    pool: str
    moves: tuple[Move, ...]
    joins: tuple[str, ...]
    leaves: tuple[str, ...]
    nova_compute: PodAction | None
    libvirt: PodAction | None
    nova_conf: tuple[str, ...] = ()
    """The lines that change, each starting with `-` or `+`."""


class Rendered(NamedTuple):
    plan: Plan
    libvirt: Mapping[str, Workload]
    """By architecture."""
    pools: Mapping[str, Workload]

    @classmethod
    def of(cls, plan: Plan) -> "Rendered":
        pools = {name: render_pool(plan, name) for name in plan.pools}
        return cls(plan, render_libvirts(plan), pools)


def host_pairs(old: Plan, new: Plan) -> Iterator[tuple[HostPlan | None, HostPlan | None]]:
    """Each host before and after. The Node makes it the same host, whatever the file calls it."""
    before = {host.node: host for host in old.hosts.values()}
    for host in new.hosts.values():
        yield before.pop(host.node, None), host
    yield from ((host, None) for host in before.values())


def host_effects(old: Rendered, new: Rendered) -> dict[Effect, tuple[str, ...]]:
    """The hosts to which anything happens, by what happens."""
    libvirt = {
        (was, becomes): _action(ours.daemon_set, theirs.daemon_set)
        for was, ours in old.libvirt.items()
        for becomes, theirs in new.libvirt.items()
    }
    by_pools: dict[tuple[str, str], tuple[PodAction | None, tuple[str, ...], PodAction | None]] = {}
    found = defaultdict(list)
    for before, after in host_pairs(old.plan, new.plan):
        if before and after:
            if (pools := (before.pool, after.pool)) not in by_pools:
                was, becomes = old.pools[before.pool], new.pools[after.pool]
                action = _action(was.daemon_set, becomes.daemon_set)
                arches = old.plan.pools[before.pool].arch, new.plan.pools[after.pool].arch
                by_pools[pools] = action, _conf_lines(was, becomes), libvirt[arches]
            effect = _changed(before, after, *by_pools[pools])
            if any(effect[2:]):
                found[effect].append(after.name)
        elif after:
            moves = _moves(("CPU group", None, after.group), ("zone", None, after.zone))
            effect = Effect("added", after.pool, moves, after.aggregates, (), *_pods(None, after))
            found[effect].append(after.name)
        elif before:
            effect = Effect("removed", before.pool, (), (), before.aggregates, *_pods(before, None))
            found[effect].append(before.name)
    return {effect: tuple(hosts) for effect, hosts in found.items()}


def _changed(
    before: HostPlan,
    after: HostPlan,
    action: PodAction | None,
    conf: tuple[str, ...],
    libvirt: PodAction | None,
) -> Effect:
    if not (before.has_our_compute and after.has_our_compute):
        action, conf = _pods(before, after)[0], ()
    if not (before.managed and after.managed):
        libvirt = _pods(before, after)[1]
    moves = _moves(
        ("pool", before.pool, after.pool),
        ("CPU group", before.group, after.group),
        ("zone", before.zone, after.zone),
        ("Nova service", before.service, after.service),
    )
    if before.facts.versions != after.facts.versions:
        now = dict(after.facts.versions)
        moves += _moves(*((key, value, now[key]) for key, value in before.facts.versions))
    if before.cpu != after.cpu and before.cpu and after.cpu:
        had, has = before.cpu.features, after.cpu.features
        lost, gained = (" ".join(sorted(flags)) or None for flags in (had - has, has - had))
        moves += _moves(("CPU flags", lost, gained))
    joins = tuple(name for name in after.aggregates if name not in before.aggregates)
    leaves = tuple(name for name in before.aggregates if name not in after.aggregates)
    return Effect("changed", after.pool, moves, joins, leaves, action, libvirt, conf)


def _pods(
    before: HostPlan | None, after: HostPlan | None
) -> tuple[PodAction | None, PodAction | None]:
    """Whether our nova-compute pod and our libvirt pod start or stop."""
    actions: dict[tuple[bool, bool], PodAction] = {(False, True): "starts", (True, False): "stops"}
    compute = bool(before and before.has_our_compute), bool(after and after.has_our_compute)
    libvirt = bool(before and before.managed), bool(after and after.managed)
    return actions.get(compute), actions.get(libvirt)


def _moves(*values: tuple[str, str | None, str | None]) -> tuple[Move, ...]:
    return tuple(Move(what, old, new) for what, old, new in values if old != new)


def _action(old: Manifest, new: Manifest) -> PodAction | None:
    if any(old["metadata"][key] != new["metadata"][key] for key in ("name", "namespace")):
        return "restarts"
    if old["spec"]["template"] == new["spec"]["template"]:
        return None
    return "restarts" if is_paced(new) else "outdated"


def _conf_lines(old: Workload, new: Workload) -> tuple[str, ...]:
    if old.daemon_set["spec"]["template"] == new.daemon_set["spec"]["template"]:
        return ()
    before, after = _options(old), _options(new)
    return tuple(
        f"{sign} [{key[0]}] {key[1]} = {_shown(value, sign, key in before)}"
        for key in sorted(before.keys() | after.keys())
        if before.get(key) != after.get(key)
        for sign, options, other in (("-", before, after), ("+", after, before))
        for value in options.get(key, ())
        if value not in other.get(key, ()) or sorted(before[key]) == sorted(after[key])
    )


class _SecretName(str):
    """It may be a password that was typed in the wrong place, and so is compared but not shown."""


def _shown(value: str, sign: str, was_set: bool) -> str:
    if not isinstance(value, _SecretName):
        return value
    return "<another secret>" if sign == "+" and was_set else "<a secret>"


def _options(workload: Workload) -> dict[tuple[str, str], Sequence[str]]:
    """Each option's lines: some, such as a PCI alias, have several."""
    secrets = workload.secret.options if workload.secret else {}
    return {**workload.nova_conf, **{at: [_SecretName(v.secret)] for at, v in secrets.items()}}
