"""Findings that need both plans: what the step from one to the other does to running guests."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from novapool.cpu import GuestCpu, guest_fits
from novapool.impact.hosts import host_pairs
from novapool.impact.paths import Cohort, OldGuests
from novapool.plan import Finding, Plan, Severity
from novapool.render.container_images import libvirt_image

FLAG_LOST = "cpu-flag-lost"


def describe_guest(guest: GuestCpu) -> str:
    return " ".join([",".join(guest.models) or guest.mode, *guest.extra_flags])


def lost_flags(new: Plan, members: Sequence[Cohort]) -> Iterator[Finding]:
    """A patch that takes a flag from a host whose running guests may have it."""
    causes: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for cohort in members:
        was, becomes = cohort.old, cohort.new
        if not (was and was.in_service and was.cpu and becomes.cpu) or was.cpu == becomes.cpu:
            continue
        # Dropping an `earlier` entry says that its guests are gone. The new plan's kind cannot
        # tell, since it leaves out the entries that the patched host could not start.
        for host in cohort.hosts:
            pool = new.pools[new.hosts[host].pool]
            running = [was.guests[0], *(each for each in was.guests[1:] if each in pool.earlier)]
            fits = (guest_fits(was.cpu, becomes.cpu, g, virt_type=was.virt_type) for g in running)
            if missing := tuple(sorted({flag for fit in fits for flag in fit.missing})):
                causes[missing].append(host)
    for missing, hosts in causes.items():
        masks = ", ".join(f"-{flag}" for flag in missing)
        yield Finding(
            FLAG_LOST,
            Severity.ERROR,
            f"hosts lose {', '.join(missing)}, which running guests may use; such a guest cannot "
            "migrate to a patched host",
            tuple(sorted(hosts)),
            missing,
            f"In this order: 1. set {masks} in `cpu_extra_flags`, list the present setting "
            "under `earlier`, and deploy that alone; 2. hard-reboot the guests and remove the "
            "`earlier` entry; 3. patch the hosts and update their facts.",
            new.fleet.locate("hosts", min(hosts), "cpu"),
        )


def unlisted_guests(new: Plan, old_guests: Iterable[OldGuests]) -> Iterator[Finding]:
    causes: dict[GuestCpu, list[str]] = defaultdict(list)
    for each in old_guests:
        if not each.listed:
            causes[each.old] += each.hosts
    for guest, hosts in causes.items():
        entry = f"vcpu_type: [{', '.join(guest.models) or guest.mode}]"
        if guest.extra_flags:
            entry += f", cpu_extra_flags: [{', '.join(guest.extra_flags)}]"
        yield Finding(
            "guests-keep-cpu",
            Severity.WARNING,
            f"running guests keep {describe_guest(guest)} until a hard reboot",
            tuple(sorted(hosts)),
            remedy=f"Until then, add `earlier: [{{{entry}}}]` to the pool, so that verdicts "
            "cover them.",
            location=new.locate_setting(new.hosts[min(hosts)].pool, "vcpu_type"),
        )


def tied_guests(old: Plan, new: Plan) -> Iterator[Finding]:
    """A guest keeps the extra specs of the flavor that it was booted with."""
    flavors = old.fleet.spec.flavors.values()
    groups, pools = {each.group for each in flavors}, {each.pool for each in flavors}
    causes: dict[str, list[str]] = defaultdict(list)
    for before, after in host_pairs(old, new) if flavors else ():
        if before and after:
            if before.group and before.group in groups and before.group != after.group:
                causes[f"group {before.group}"].append(after.name)
            if before.pool in pools and old.pools[before.pool].id != new.pools[after.pool].id:
                causes[f"pool {before.pool}"].append(after.name)
    for left, hosts in causes.items():
        yield Finding(
            "guests-tied",
            Severity.WARNING,
            f"hosts leave {left}, and guests whose flavor is tied to it can move only to hosts "
            "that stay in it",
            tuple(hosts),
            remedy="Move or resize those guests first.",
            location=new.fleet.locate("hosts", hosts[0]),
        )


def libvirt_changes(old: Plan, new: Plan) -> Iterator[Finding]:
    hosts = tuple(after.name for before, after in host_pairs(old, new) if before and after)
    if hosts and libvirt_image(old.fleet) != libvirt_image(new.fleet):
        yield Finding(
            "libvirt-image",
            Severity.WARNING,
            "a new libvirt image brings another QEMU: the hosts' facts go stale, and guests "
            "cannot migrate back to an older QEMU",
            hosts,
            remedy="Replace one host's pod first, read its facts again, and migrate a guest to it.",
            location=new.fleet.locate("kubernetes", "images", "libvirt"),
        )
    if hosts and old.fleet.spec.libvirt.transport != new.fleet.spec.libvirt.transport:
        yield Finding(
            "libvirt-transport-change",
            Severity.WARNING,
            "nova-compute uses the new transport at once, but libvirt only when its pod is "
            "replaced; until then no guest can migrate to a host",
            hosts,
            remedy="Replace the libvirt pods right after `up`, without draining.",
            location=new.fleet.locate("libvirt", "transport"),
        )
