"""Rules on a Plan that an environment may hold itself to, and that `check` leaves to it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from novapool.base.words import name_some
from novapool.cpu.profile import exposures, guest_flags, x86_level
from novapool.fleet.settings import HOST_MODES
from novapool.plan import HostPlan, Plan
from novapool.rules.grouping import cpu_settings
from novapool.rules.model import Found, rule
from novapool.rules.storage import zone_label

ATTACKS = exposures(0, None)


@rule(
    "cpu-host-mode",
    "error",
    remedy="Use a named model (`novapool baseline`), or give each kind of CPU its own zone.",
    policy="mandatory",
)
def cpu_host_mode(plan: Plan) -> Iterator[Found]:
    """Under host-model and host-passthrough a guest gets the CPU of the host that it starts on,
    so it can move freely only among identical ones."""
    domains = defaultdict[object, dict[object, list[HostPlan]]](lambda: defaultdict(list))
    for host in plan.hosts.values():
        pool = plan.pools[host.pool]
        if host.cpu and pool.guest.mode in HOST_MODES:
            domain = host.arch, host.zone, pool.settings.cell, pool.settings.images.identity
            domains[domain][host.cpu.group_name, host.cpu.offered].append(host)
    for kinds in domains.values():
        if len(kinds) > 1:
            hosts = [host for alike in kinds.values() for host in alike]
            modes = " and ".join(sorted({plan.pools[host.pool].guest.mode for host in hosts}))
            examples = (f"{alike[0].name} ({alike[0].group})" for alike in kinds.values())
            yield Found(
                f"{modes} on {len(kinds)} kinds of CPU in {zone_label(hosts[0].zone)}, as on "
                + name_some(examples, 4),
                plan.locate_setting(hosts[0].pool, "vcpu_type"),
                (host.name for host in hosts),
            )


@rule(
    "cpu-floor",
    "error",
    remedy="Choose a richer model or add the flags: `novapool baseline`.",
    policy="mandatory",
)
def cpu_floor(plan: Plan, level: float = 2, mitigations: Sequence[str] = ()) -> Iterator[Found]:
    """Guests must be shown to get the environment's x86-64 `level`, which their systems need in
    order to boot, and a flag against each attack in its `mitigations`."""
    for setting in cpu_settings(plan):
        lacking = defaultdict[tuple[bool, str], list[str]](list)
        for cpu, hosts in setting.cpus.items():
            if not cpu.is_x86:
                continue
            flags = guest_flags(setting.guest, plan.fleet.catalogues, cpu)
            for proven, held in ((True, flags.possible), (False, flags.sure)):
                lacks = [f"x86-64-v{level:.0f}"] if x86_level(held) < level else []
                exposed = exposures(held, cpu.vendor)
                lacks += (f"a flag against {attack}" for attack in exposed if attack in mitigations)
                if lacks:
                    lacking[proven, ", ".join(lacks)] += hosts
                    break
        for (proven, what), members in lacking.items():
            verb = "lack" if proven else "are not shown by the hosts' facts to have"
            message = f"guests with {setting.guest} {verb} {what}"
            remedy = "" if proven else "Add `virsh domcapabilities` to the hosts' `cpu`."
            yield setting.on_models(message, members, remedy=remedy)


@rule(
    "lvm-preview",
    "warning",
    remedy="Use `qcow2`, `raw` or `ceph`, or accept the limits in a waiver.",
    policy="advisory",
)
def lvm_preview(plan: Plan) -> Iterator[Found]:
    """The LVM backend is a preview feature: Nova can neither migrate nor resize a guest with
    disks on it."""
    for pool in plan.pools.values():
        if pool.settings.images.kind == "lvm" and pool.hosts:
            at = plan.locate_setting(pool.name, "images")
            yield Found(f"pool {pool.name} keeps guests' disks on LVM", at, pool.hosts)
