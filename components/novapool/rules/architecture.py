"""Rules on hosts that are not x86, and on what they must not inherit from those that are."""

from collections.abc import Iterator

from novapool.base.data import grouped
from novapool.base.words import name_some
from novapool.cpu.guest import arm_fault
from novapool.fleet.settings import ARM, X86
from novapool.plan.model import Plan
from novapool.rules.grouping import cpu_settings
from novapool.rules.model import Found, rule


@rule(
    "pool-architecture",
    "error",
    remedy="Give each architecture a pool of its own.",
)
def pool_architecture(plan: Plan) -> Iterator[Found]:
    """All of a pool's hosts get one image and one nova.conf, which suit one architecture."""
    for name, pool in plan.pools.items():
        by_arch = grouped((plan.hosts[host].arch, host) for host in pool.hosts)
        unread = by_arch.pop(None, [])
        for arch, hosts in by_arch.items():
            # An architecture that `arch` cannot name has x86's DaemonSets, with images of its own.
            if arch == pool.arch or (arch not in (X86, ARM) and len(hosts) == len(pool.hosts)):
                continue
            if len(by_arch) > 1 or pool.settings.arch:
                message = f"pool {name} is for {pool.arch}, and these hosts are {arch}"
                remedy = _own_pool(plan, hosts) if arch == ARM else ""
            else:
                message = f"pool {name} has {arch} hosts, and no facts of {name_some(unread, 3)}"
                remedy = f"If all are Arm, give the pool `arch: {ARM}`. Otherwise split it."
            yield Found(message, plan.locate_setting(name, "arch"), hosts, remedy=remedy)


def _own_pool(plan: Plan, hosts: list[str]) -> str:
    label = "kubernetes.io/arch: arm64"
    labelled = all(plan.hosts[h].facts.labels.get("kubernetes.io/arch") == "arm64" for h in hosts)
    first = "Add" if labelled else f"Give them the label `{label}` in `hosts`, and add"
    return (
        f"{first} this pool, which no other may overlap:\n    arm:\n      match: {{{label}}}"
        "\n      vcpu_type: host-passthrough\n      cpu_extra_flags: []"
    )


@rule(
    "cpu-architecture",
    "error",
    remedy="Give the Arm hosts' pool `vcpu_type: host-passthrough`, and no x86 flags.",
)
def cpu_architecture(plan: Plan) -> Iterator[Found]:
    """On Arm, nova-compute starts with any CPU setting. libvirt then boots no guest under
    host-model, an x86 model or an x86 flag."""
    for setting in cpu_settings(plan):
        if not (fault := arm_fault(setting.guest, setting.virt_type, plan.fleet.catalogues)):
            continue
        members = (plan.hosts[name] for name in setting.hosts)
        if hosts := [h.name for h in members if (h.arch or plan.pools[h.pool].arch) == ARM]:
            works = "host-passthrough" if setting.virt_type == "kvm" else "max"
            remedy = f"Give the Arm hosts' pool:\n    vcpu_type: {works}\n    cpu_extra_flags: []"
            yield setting.on_models(f"no guest would boot on Arm: {fault}", hosts, remedy=remedy)
