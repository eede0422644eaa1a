"""Steps that a running Nova cannot take, and what certain upgrades take from its guests."""

from collections import defaultdict
from collections.abc import Iterator

from novapool.base.data import is_true
from novapool.fleet import Fleet
from novapool.fleet.images import Reference, libvirt_image
from novapool.fleet.raw_conf import section_of
from novapool.fleet.releases import find_release
from novapool.fleet.settings import X86
from novapool.impact.compare import Change
from novapool.impact.hosts import host_pairs
from novapool.plan.model import HostPlan, Plan
from novapool.rules.model import Found, firm_rule, rule

_FAST_FORWARD = "disable_compute_service_check_for_ffu"


@rule(
    "release-skip",
    "error",
    remedy="Upgrade one release at a time, or from one that ends in `.1` to the next such.",
)
def release_skipped(change: Change) -> Iterator[Found]:
    """A nova-compute refuses to start while Nova has a much older one on record, as it has during
    a rollout."""
    old, new = change.old.fleet.release, change.new.fleet.release
    if old.nova >= new.oldest_peer:
        return
    waived = {
        name
        for name, pool in change.new.pools.items()
        if is_true(section_of(pool.settings.nova_conf, "workarounds").get(_FAST_FORWARD))
    }
    if hosts := [host.name for host in _upgraded_to(change, new.name) if host.pool not in waived]:
        message = f"Nova does not support a nova-compute of {new.name} beside one of {old.name}"
        yield Found(message, change.new.fleet.locate("openstack_release"), hosts)


@rule("release-rename", "error", remedy="Upgrade first, and rename the hosts in a later change.")
def renamed_with_first_id(change: Change) -> Iterator[Found]:
    """In 2023.1 each host first writes its `compute_id`, from the record that has its name. Under
    a new name it finds none, and registers as another host."""
    upgraded = {host.node for host in _upgraded_to(change, "2023.1")}
    pairs = host_pairs(change.old, change.new) if upgraded else ()
    renamed = (now for was, now in pairs if was and now and was.service != now.service)
    if hosts := [host.name for host in renamed if host.node in upgraded]:
        message = "hosts get another name in Nova in the same change that takes them past Zed"
        yield Found(message, change.new.fleet.locate("openstack_release"), hosts)


@rule(
    "cell-change",
    "error",
    remedy="Empty each host, take it out of the fleet and delete its service. Then add it again.",
)
def cell_changed(change: Change) -> Iterator[Found]:
    """Nova moves neither a host's record nor its guests to another cell, and Placement refuses a
    second provider with the host's name."""

    def cell_of(plan: Plan, host: HostPlan) -> tuple[str | None, object]:
        cell = plan.pools[host.pool].settings.cell
        bus = plan.fleet.spec.control_plane.bus_of(cell)
        return cell, bus and (set(bus.hosts), bus.virtual_host)

    moved = defaultdict[str, list[str]](list)
    for was, now in host_pairs(change.old, change.new):
        if was and now and was.runs_compute and now.has_our_compute:
            (left, old_bus), (cell, bus) = cell_of(change.old, was), cell_of(change.new, now)
            # A cell may be renamed, or get a new bus, and stay the same cell.
            if left != cell and old_bus and bus and old_bus != bus:
                moved[now.pool].append(now.name)
    for pool, hosts in moved.items():
        message = f"hosts of pool {pool} go to another cell's message bus"
        yield Found(message, change.new.locate_setting(pool, "cell"), hosts)


@firm_rule(
    "release-linux-bridge",
    "warning",
    remedy="If `openstack network agent list` shows Linux bridge agents, move their ports to Open "
    "vSwitch or OVN first.",
)
def linux_bridge_dropped(change: Change) -> Iterator[Found]:
    """From 2026.2 Nova refuses ports of the type `bridge`, and it plugs each guest's ports when it
    starts."""
    if hosts := [host.name for host in _upgraded_to(change, "2026.2")]:
        message = (
            "2026.2 drops Linux bridge ports; nova-compute does not start on a host where a guest "
            "has one"
        )
        yield Found(message, change.new.fleet.locate("openstack_release"), hosts)


@firm_rule(
    "release-threading",
    "warning",
    remedy="In the same change, set `nova_conf: {DEFAULT: {concurrency_backend: eventlet}}`, and "
    "remove it once the upgrade has proved itself. Set `threading` to take both steps at once.",
)
def native_threads(change: Change) -> Iterator[Found]:
    """From 2026.2 nova-compute runs on native threads by default, and Nova advises making that
    switch apart from the upgrade."""
    decided = {
        name
        for name, pool in change.new.pools.items()
        if section_of(pool.settings.nova_conf, "DEFAULT").get("concurrency_backend")
        in ("eventlet", "threading")
    }
    if hosts := [host.name for host in _upgraded_to(change, "2026.2") if host.pool not in decided]:
        message = "2026.2 also moves nova-compute from eventlet to native threads"
        yield Found(message, change.new.fleet.locate("openstack_release"), hosts)


@firm_rule(
    "release-qxl",
    "warning",
    remedy="Use a libvirt image with `qemu-system-modules-spice`. Or stop each such guest, run "
    "`nova-manage image_property set --property hw_video_model=virtio SERVER`, and use VNC.",
)
def qxl_dropped(change: Change) -> Iterator[Found]:
    """Kolla's images go from Ubuntu 22.04 to 24.04 at 2024.2, where QEMU has QXL video and SPICE
    only with a further package."""
    old, new = change.old.fleet, change.new.fleet
    if not ("jammy" in _libvirt_tag(old) and "noble" in _libvirt_tag(new)):
        return
    pairs = host_pairs(change.old, change.new)
    kept = (now for was, now in pairs if was and now and was.managed and now.managed)
    if hosts := [host.name for host in kept if change.new.pools[host.pool].arch == X86]:
        message = (
            "libvirt's image goes from Ubuntu 22.04 to 24.04; guests with QXL video or a SPICE "
            "console may no longer start there or migrate to it"
        )
        named = new.spec.kubernetes.images.libvirt
        key = ("kubernetes", "images", "libvirt") if named else ("openstack_release",)
        yield Found(message, new.locate(*key), hosts)


def _libvirt_tag(fleet: Fleet) -> str:
    """A named image does not follow the release, and only its tag tells its distribution."""
    return Reference.of(libvirt_image(fleet)).tag


def _upgraded_to(change: Change, release: str) -> list[HostPlan]:
    """The hosts on which our nova-compute follows an older one, if the change reaches `release`."""
    if (
        not change.old.fleet.release.nova
        < find_release(release).nova
        <= change.new.fleet.release.nova
    ):
        return []
    pairs = host_pairs(change.old, change.new)
    return [now for was, now in pairs if was and now and was.runs_compute and now.has_our_compute]
