"""Rules that need both plans: what the step from one to the other does to running guests."""

import dataclasses
import datetime
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from novapool.base.data import grouped
from novapool.cpu import guest_fits
from novapool.cpu.flags import listing
from novapool.fleet import Fleet
from novapool.fleet.images import Reference, libvirt_image, nova_compute_image
from novapool.impact.compare import Change, compare
from novapool.impact.hosts import host_pairs
from novapool.plan import Plan
from novapool.plan.conflicts import PoolConflict
from novapool.plan.migration import kind_of
from novapool.plan.model import recorded_digests
from novapool.rules import guard
from novapool.rules.catalogue import check, judge, waive
from novapool.rules.grouping import on_hosts
from novapool.rules.model import Finding, Found, Severity, firm_rule, gravest_first, rule
from novapool.rules.startup import findings_for


class Impact(NamedTuple):
    change: Change
    findings: Sequence[Finding]
    """What the change brings, and every error that would stop `up`."""
    resolved: Sequence[Finding]


def impact_of(old: Plan, new: Plan, today: datetime.date) -> Impact:
    change = compare(old, new)
    then, now = check(old, today), check(change.new, today)
    findings = [
        *waive(judge("change", change), new, today),
        *(found for found in now if found.severity is Severity.ERROR),
        *guard.between_plans(change),
        *_only_in((found for found in now if found.severity is not Severity.ERROR), then),
    ]
    resolved = _only_in((found for found in then if found.severity is not Severity.INFO), now)
    return Impact(change, gravest_first(findings), list(resolved))


_SPLIT = "hosts that have changed over and hosts that have not cannot exchange guests"
_AT_ONCE = "Replace the libvirt pods right after `up`, without draining."
_SAFE_ORDER = (
    "In this order: 1. set {masks} in `cpu_extra_flags`, list the present setting under "
    "`earlier`, and deploy that alone; 2. hard-reboot the guests and remove the `earlier` entry; "
    "3. patch the hosts and update their facts."
)


@rule("cpu-flag-lost", "error", remedy=_SAFE_ORDER.format(masks="`-FLAG`"))
def lost_flags(change: Change) -> Iterator[Found]:
    """A kernel or microcode patch can take a flag from a host. A running guest that has the flag
    cannot migrate to a patched host."""
    new = change.new
    causes = defaultdict(list)
    for cohort in change.cohorts:
        was, becomes = cohort.old, cohort.new
        if not (was and was.in_service and was.cpu and becomes.cpu) or was.cpu == becomes.cpu:
            continue
        # Dropping an `earlier` entry says that its guests are gone. The new plan's kind cannot
        # tell, since it leaves out the entries that the patched host could not start.
        for host in cohort.hosts:
            pool = new.pools[new.hosts[host].pool]
            listed = [pool.earlier[at] for at in pool.earlier_on(host)]
            running = [was.guests[0], *(guest for guest in was.guests[1:] if guest in listed)]
            fits = (guest_fits(was.cpu, becomes.cpu, g, virt_type=was.virt_type) for g in running)
            if missing := tuple(sorted({flag for fit in fits for flag in fit.missing})):
                causes[missing].append(host)
    for missing, hosts in causes.items():
        why = "which running guests may use; such a guest cannot migrate to a patched host"
        message, cause = (f"hosts lose {lost}, {why}" for lost in (listing(missing), "CPU flags"))
        remedy = _SAFE_ORDER.format(masks=", ".join(f"-{flag}" for flag in missing))
        yield on_hosts(new, message, hosts, "cpu", missing=missing, remedy=remedy, cause=cause)


@firm_rule(
    "guests-keep-cpu",
    "warning",
    remedy="List the old setting under the pool's `earlier` until its guests are hard-rebooted.",
)
def unlisted_guests(change: Change) -> Iterator[Found]:
    """A guest keeps the CPU that it was started with until a hard reboot, and verdicts cover only
    the settings that the fleet file lists."""
    unlisted = ((g.old, host) for g in change.old_guests if not g.listed for host in g.hosts)
    for guest, hosts in grouped(unlisted).items():
        entry = f"vcpu_type: [{', '.join(guest.models) or guest.mode}]"
        if guest.extra_flags:
            entry += f", cpu_extra_flags: [{', '.join(guest.extra_flags)}]"
        yield Found(
            f"running guests keep {guest} until a hard reboot",
            change.new.locate_setting(change.new.hosts[min(hosts)].pool, "vcpu_type"),
            hosts,
            remedy=f"Until then, add `earlier: [{{{entry}}}]` to the pool, so that verdicts "
            "cover them.",
        )


@firm_rule("earlier-too-wide", "info", remedy="List them under the entry's `except_hosts`.")
def too_wide(change: Change) -> Iterator[Found]:
    """An entry of `earlier` holds for all of a pool's hosts unless it says otherwise. Only a
    comparison with the old fleet shows that a host came later."""
    for pool, position, hosts in change.spared:
        planned = change.new.pools[pool]
        never = ", ".join(planned.settings.earlier[position].except_hosts)
        yield Found(
            f"hosts that join pool {pool} have started no guest with {planned.earlier[position]}, "
            "but `check`, `why` and `drain --no-exec` will assume that they have",
            change.new.locate_setting(pool, "earlier"),
            hosts,
            remedy=f"Give that entry of `earlier` the key `except_hosts: [{never}]`.",
        )


@firm_rule("guests-tied", "warning", remedy="Move or resize those guests first.")
def tied_guests(change: Change) -> Iterator[Found]:
    """A guest keeps the extra specs of the flavor that it was booted with, also when its host
    leaves the pool or group that they name."""
    old, new = change.old, change.new
    flavors = old.fleet.spec.flavors.values()
    groups, pools = {flavor.group for flavor in flavors}, {flavor.pool for flavor in flavors}
    causes = defaultdict(list)
    for before, after in host_pairs(old, new) if flavors else ():
        if before and after:
            if before.group and before.group in groups and before.group != after.group:
                causes[f"group {before.group}"].append(after.name)
            if before.pool in pools and old.pools[before.pool].id != new.pools[after.pool].id:
                causes[f"pool {before.pool}"].append(after.name)
    for left, hosts in causes.items():
        tied = "guests whose flavor is tied to it can move only to hosts that stay in it"
        yield on_hosts(new, f"hosts leave {left}, and {tied}", hosts)


@firm_rule(
    "release-downgrade",
    "warning",
    remedy="Restore `openstack_release`, unless this undoes an upgrade that some hosts still lack.",
)
def older_release(change: Change) -> Iterator[Found]:
    """A nova-compute refuses to start if it is older than all that Nova has on record."""
    old, new = change.old.fleet.release, change.new.fleet.release
    if new.nova < old.nova:
        message = (
            f"the release goes back from {old.name} to {new.name}; once all hosts have run the "
            "newer one, the older nova-compute no longer starts"
        )
        yield from _on_all(change, message, "openstack_release")


def _on_all(change: Change, message: str, *key: str) -> Iterator[Found]:
    """For the hosts that have our pods before and after, if there are any."""
    pairs = host_pairs(change.old, change.new)
    if hosts := [now.name for was, now in pairs if was and now and was.managed and now.managed]:
        yield Found(message, change.new.fleet.locate(*key), hosts)


@firm_rule(
    "libvirt-image",
    "warning",
    remedy="Use `novapool rollout --drain`, so that no guest stays on the old image's files. Do "
    "one host first, read its facts again, and migrate a guest to it.",
)
def new_libvirt_image(change: Change) -> Iterator[Found]:
    """What a host can give its guests depends on its QEMU, and a migration to a newer QEMU is
    one-way."""
    old, new = change.old.fleet, change.new.fleet
    message = (
        "a new libvirt image brings another QEMU: the hosts' facts go stale, and guests cannot "
        "migrate back to an older QEMU"
    )
    named = new.spec.kubernetes.images.libvirt
    key = ("kubernetes", "images", "libvirt") if named else ("openstack_release",)
    changed = [
        arch
        for arch in change.new.architectures
        if not _is_same(change, libvirt_image(old, arch), libvirt_image(new, arch))
    ]
    for found in _on_all(change, message, *key) if changed else ():
        pools, hosts = change.new.pools, change.new.hosts
        if ours := [host for host in found.hosts if pools[hosts[host].pool].arch in changed]:
            yield dataclasses.replace(found, hosts=ours)


def _is_same(change: Change, old: str, new: str) -> bool:
    """Pinning a tag to the digest that all hosts run changes no image."""
    was, becomes = Reference.of(old), Reference.of(new)
    running = {was.digest} if was.digest else set(recorded_digests(change.new).get(old, ()))
    return old == new or running == {becomes.digest}


@firm_rule(
    "release-keeps-image",
    "warning",
    remedy="Name the new release's nova-compute image in the same change.",
)
def kept_nova_image(change: Change) -> Iterator[Found]:
    """A named image does not follow `openstack_release`, while nova.conf and the verdicts do."""
    old, new = change.old, change.new
    if old.fleet.release == new.fleet.release:
        return
    hosts = [
        after.name
        for before, after in host_pairs(old, new)
        if before and after and before.has_our_compute and after.has_our_compute
        if nova_compute_image(old.fleet, old.pools[before.pool].settings)
        == nova_compute_image(new.fleet, new.pools[after.pool].settings)
    ]
    if hosts:
        yield Found(
            f"nova.conf is written for {new.fleet.release.name}, but hosts keep the image that "
            f"they had under {old.fleet.release.name}",
            new.fleet.locate("openstack_release"),
            hosts,
        )


@firm_rule("qemu-certificate-change", "warning", remedy=_AT_ONCE)
def new_qemu_certificate(change: Change) -> Iterator[Found]:
    """Both QEMUs of a migration must trust one CA, and `up` replaces no libvirt pod."""
    old, new = change.old.fleet.spec.libvirt, change.new.fleet.spec.libvirt
    if old.qemu_certificate != new.qemu_certificate and new.transport == "tls":
        proxy = ", and the console proxy must trust both CAs" if new.vnc_tls else ""
        cause = "QEMU's certificate comes from another CA once a host's libvirt pod is replaced"
        yield from _on_all(change, f"{cause}; {_SPLIT}{proxy}", "libvirt", "qemu_certificate")


@rule(
    "apparmor-off",
    "error",
    remedy="Waive this, replace the libvirt pods, and then hard-reboot every guest.",
)
def apparmor_off(change: Change) -> Iterator[Found]:
    """A running guest stays confined, and libvirt without AppArmor refuses a confined guest."""
    hosts = [
        after.name
        for before, after in host_pairs(change.old, change.new)
        if before and after and after.managed and not change.new.fleet.spec.libvirt.apparmor
        if kind_of(change.old, before.name).security_driver == "apparmor"
    ]
    if hosts:
        message = "AppArmor is turned off, so the guests that run now can no longer live-migrate"
        yield Found(message, change.new.fleet.locate("libvirt", "apparmor"), hosts)


@firm_rule("libvirt-transport-change", "warning", remedy=_AT_ONCE)
def new_transport(change: Change) -> Iterator[Found]:
    """Both ends of a migration must use one transport, and `up` replaces no libvirt pod."""
    if change.old.fleet.spec.libvirt.transport != change.new.fleet.spec.libvirt.transport:
        message = (
            "nova-compute uses the new transport at once, but libvirt only when its pod is "
            "replaced; until then no guest can migrate to a host"
        )
        yield from _on_all(change, message, "libvirt", "transport")


@firm_rule(
    "certificate-source-change",
    "warning",
    remedy="If the CA changes, first have every host trust both; see docs/tls.md.",
)
def new_certificate_source(change: Change) -> Iterator[Found]:
    """Two hosts exchange guests only while each trusts the CA of the other's certificate."""
    if _signer(change.old.fleet) != _signer(change.new.fleet):
        message = f"the nodes' certificates come from another source; under another CA, {_SPLIT}"
        yield from _on_all(change, message, "libvirt", "certificates")


def _signer(fleet: Fleet) -> object:
    given = fleet.spec.libvirt.certificates
    return given.cert_manager.issuer if given.cert_manager else (given.host_path, given.secret)


@firm_rule("fleet-renamed", "error", remedy="Restore the fleet's `name`.")
def new_name(change: Change) -> Iterator[Found]:
    """The Nodes' labels and all objects carry the fleet's name, so `up` takes a renamed fleet for
    another one that claims the same Nodes."""
    old, new = change.old.fleet, change.new.fleet
    hosts = [now.name for was, now in host_pairs(change.old, change.new) if was and now]
    if old.name != new.name and hosts:
        message = f"the fleet {old.name} becomes {new.name}, which `up` refuses"
        yield Found(message, new.locate("name"), hosts)


@rule("feature-change", "error", remedy="Empty the hosts first.")
def changed_features(change: Change) -> Iterator[Found]:
    """Running guests and Placement keep much of what an optional feature gave them, also when
    their host moves to another pool, and Nova refuses some steps back."""
    old, new = change.old, change.new
    moves = defaultdict(list)
    for before, after in host_pairs(old, new):
        if before and after and before.runs_compute and after.managed:
            moves[before.pool, after.pool].append(after.name)
    found: list[PoolConflict] = []
    for (left, pool), hosts in moves.items():
        earlier = dict(old.pools[left].settings.features())
        for key, feature in new.pools[pool].settings.features():
            if vars(feature) != vars(earlier[key]):
                clashes = feature.changes(earlier[key])
                found += (PoolConflict(pool, key, clash, hosts) for clash in clashes)
    yield from findings_for(new, found)


def _only_in(findings: Iterable[Finding], others: Iterable[Finding]) -> Iterator[Finding]:
    """The findings, less the hosts that already have their like among the others.

    Messages hold counts and examples, so they tell apart only the findings that have no hosts.
    """

    def key(finding: Finding) -> tuple[object, ...]:
        detail = finding.missing if finding.hosts else finding.message
        return finding.rule, finding.severity, detail

    known: dict[tuple[object, ...], set[str]] = {}
    for other in others:
        known.setdefault(key(other), set()).update(other.hosts)
    for finding in findings:
        if key(finding) not in known:
            yield finding
        elif hosts := tuple(host for host in finding.hosts if host not in known[key(finding)]):
            yield dataclasses.replace(finding, hosts=hosts)
