"""Rules on all that keeps nova-compute from starting or a guest from booting, but CPU models."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from novapool.base.words import name_some
from novapool.cpu import GuestCpu, Verdict, guest_fits
from novapool.cpu.compare import DOMCAPABILITIES
from novapool.cpu.guest import flag_name
from novapool.fleet import Location
from novapool.fleet.features import FEATURES
from novapool.fleet.features.feature import Conflict, Effect
from novapool.fleet.images import Reference, libvirt_image
from novapool.fleet.settings import Settings
from novapool.plan.conflicts import PoolConflict, conflicts
from novapool.plan.model import Plan, per_plan
from novapool.rules.grouping import cpu_settings
from novapool.rules.model import Found, rule

_CORRECT = "Correct the pool's settings."
_NO_START = "nova-compute would not start"


@rule("feature-startup", "error", remedy=_CORRECT)
def feature_startup(plan: Plan) -> Iterator[Found]:
    """nova-compute refuses to start with some combinations of a feature's settings, and on a host
    that cannot provide the feature."""
    return _found(plan, "start", _NO_START, of_features=True)


@rule("nova-startup", "error", remedy=_CORRECT)
def nova_startup(plan: Plan) -> Iterator[Found]:
    """nova-compute refuses to start beside too old a libvirt or QEMU, and with some options of
    `nova_conf` although each has the right type."""
    return _found(plan, "start", _NO_START, of_features=False)


@rule("nova-startup-unknown", "warning", remedy="Try one host first.")
def nova_startup_unknown(plan: Plan) -> Iterator[Found]:
    """Nova fails where a setting names a path or a user that its container lacks, and no fact says
    what an image holds."""
    return _found(plan, "doubt", "nova-compute may fail")


def without_kvm(plan: Plan) -> Iterator[Found]:
    """For `cpu-startup`. The pod refuses such a host, and another's Nova boots no guest there."""
    return _found(plan, "kvm", _NO_START)


@rule("guest-boot", "error", remedy=_CORRECT)
def guest_boot(plan: Plan) -> Iterator[Found]:
    """Nova starts without asking whether libvirt and QEMU can build the guests that it describes.
    The host then looks healthy, and its builds fail."""
    yield from _found(plan, "boot", "guests would not boot")
    for setting in cpu_settings(plan):
        if setting.compares or not setting.guest.models:
            continue
        # A guest boots with this flag, although it cannot migrate.
        flags = tuple(flag for flag in setting.guest.extra_flags if flag_name(flag) != "invtsc")
        guest = GuestCpu("custom", setting.guest.models, flags)
        lacking = defaultdict[tuple[str, ...], list[str]](list)
        unproven: list[str] = []
        for cpu, hosts in setting.cpus.items():
            fit = guest_fits(cpu, cpu, guest, virt_type=setting.virt_type)
            if fit.verdict is Verdict.blocked and fit.missing:
                lacking[fit.missing] += hosts
            elif fit.verdict is Verdict.unknown and cpu.is_x86:
                unproven += hosts
        if unproven:
            message = (
                f"the hosts' facts do not prove that guests boot with {','.join(guest.models)}"
            )
            remedy = f"Add {DOMCAPABILITIES} to the hosts' `cpu`, or try one host first."
            yield setting.on_models(message, unproven, remedy=remedy, level="warning")
        for missing, members in lacking.items():
            yield setting.on_models(
                f"Nova skips its CPU check, but guests with {','.join(guest.models)} would not "
                f"boot, as the hosts lack {name_some(missing)}",
                members,
                missing=missing,
                cause="Nova skips its CPU check, but guests need flags that the hosts lack",
                remedy="Choose models that all of the hosts can run: `novapool baseline`.",
            )


@rule("feature-futile", "warning", remedy=_CORRECT)
def feature_futile(plan: Plan) -> Iterator[Found]:
    """Nova accepts some settings that it then ignores, or that defeat another one."""
    return _found(plan, "futile")


@rule(
    "apparmor-image",
    "error",
    remedy="Use a libvirt image of Debian or Ubuntu, or set `libvirt.apparmor: false`.",
)
def apparmor_image(plan: Plan) -> Iterator[Found]:
    """The Red Hat family builds libvirt without AppArmor, and the pod does not leave guests
    unconfined on a node that has it."""
    tag = Reference.of(libvirt_image(plan.fleet)).tag
    if not (plan.fleet.spec.libvirt.apparmor and {"rocky", "centos"} & set(tag.split("-"))):
        return
    managed = (host for host in plan.hosts.values() if host.managed)
    if hosts := [host.name for host in managed if host.facts.security_driver == "apparmor"]:
        message = "libvirt would not start: the hosts have AppArmor, and its image has no rules"
        yield Found(message, plan.fleet.locate("kubernetes", "images", "libvirt"), hosts)


def _found(
    plan: Plan, effect: Effect, lead: str = "", *, of_features: bool | None = None
) -> Iterator[Found]:
    chosen = (
        each
        for each in _conflicts(plan)
        if each.conflict.effect == effect and of_features in (None, each.block in FEATURES)
    )
    for found in findings_for(plan, chosen):
        led = replace(found, message=f"{lead} in {found.message}", cause=f"{lead}: {found.cause}")
        yield led if lead else found


@per_plan
def _conflicts(plan: Plan) -> list[PoolConflict]:
    return list(conflicts(plan))


def findings_for(plan: Plan, found: Iterable[PoolConflict]) -> list[Found]:
    """One finding for each conflict and line, however many pools inherit it."""
    causes = defaultdict[tuple[Conflict, Location | None], dict[str, list[str]]](dict)
    for pool, block, conflict, hosts in found:
        causes[conflict, _line(plan, pool, block, conflict)].setdefault(pool, []).extend(hosts)
    return [
        Found(
            f"pool {name_some(pools, 5)}: {conflict.message}",
            at or plan.fleet.locate("hosts", min(chain(*pools.values())), conflict.key),
            set(chain(*pools.values())),
            remedy=conflict.remedy,
            level="warning" if conflict.effect in ("doubt", "futile") else "error",
            cause=conflict.message,
        )
        for (conflict, at), pools in causes.items()
    ]


def _line(plan: Plan, pool: str, block: str, conflict: Conflict) -> Location | None:
    """None where the cause is among the hosts' facts."""
    path = [block, *filter(None, conflict.key.split("."))]
    if block in Settings.model_fields:
        return plan.locate_setting(pool, *path)
    return None if block == "hosts" else plan.fleet.locate(*path)
