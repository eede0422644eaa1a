"""Rules of `check` that need more than a rebuilt Plan holds. Each reads a stack's objects, and
leaves the judgement to `check`'s own code."""

from collections import defaultdict
from collections.abc import Iterator

from novapool.plan import Finding
from novapool.plan.model import pinned
from novapool.plan.rules import consoles, images, storage
from novapool.plan.rules.images import Pin, pin_of
from novapool.plan.rules.rule import error, rule
from novapool.plan.rules.storage import Place, mixed_storage, places_of
from novapool.readback.conf import Options, is_true, read_libvirt_conf
from novapool.readback.objects import LIBVIRT, FoundWorkload, dig
from novapool.readback.stack import Stack

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_OTHER_CONSOLES = ("spice", "serial_console")
_BY_HAND = (
    "Give the console proxy a certificate, and then set `vnc_tls = 1` and "
    "`vnc_tls_x509_verify = 1` in qemu.conf; or set `[vnc] enabled = false`."
)


@rule(storage.storage_identity.id, remedy=storage.storage_identity.remedy)
def storage_identity(stack: Stack) -> Iterator[Finding]:
    """The scheduler does not know where hosts keep disks, so those of one zone must agree."""
    plan = stack.facts.plan
    served = {host for workload in stack.computes for host in stack.hosts_of(workload)}
    # Nova also sends guests to the fleet's hosts whose pods are not in this stack.
    external = (host for host in plan.hosts.values() if not (host.managed or host.name in served))
    places = places_of(plan, external)
    for workload, conf in stack.computes.items():
        selected = stack.nodes.selected_by(workload.pod)
        if conf.settings is None or selected is None:
            continue
        pool, at = stack.pool_of(workload), workload.resource.location
        cell, isolated = (pool.settings.cell, pool.isolated) if pool else (None, False)
        identity = conf.settings.images.identity
        for host in selected:
            if host in plan.hosts:
                refuses = workload.is_ours and stack.is_managed(host)
                place = Place(identity, stack.zone_of.get(host), cell, refuses, isolated, at)
                places.setdefault(place, []).append(host)
    return mixed_storage(places)


@rule(images.image_unpinned.id, remedy="Name the image as `NAME:TAG@sha256:DIGEST`.")
def image_unpinned(stack: Stack, require_digest: bool = False) -> Iterator[Finding]:
    """A tag changes under the fleet, so hosts come to run different versions with no change to
    review. A release's tag passes until its digest is recorded, unless digests are required."""
    plan = stack.facts.plan
    for workload in stack.workloads:
        named = (dig(container, "image") for container in workload.containers)
        for image in dict.fromkeys(each for each in named if isinstance(each, str)):
            pin, remedy = pin_of(plan, image), ""
            if pin is Pin.DIGEST or (pin is Pin.RELEASE_TAG and not require_digest):
                continue
            lacks = "neither a digest nor a release tag" if pin is Pin.MOVING_TAG else "no digest"
            if pin is Pin.RUNNING_TAG:
                remedy = f"Name the image that the hosts run: {pinned(plan, image)}"
            message = f"{workload.resource}: the image {image} has {lacks}"
            at, hosts = workload.resource.location, stack.hosts_of(workload)
            yield error(message, at, hosts, remedy=remedy)


@rule(consoles.console_open.id, remedy=consoles.console_open.remedy)
def console_open(stack: Stack) -> Iterator[Finding]:
    """From the proxy to the host, only VNC with TLS and a client's certificate authenticates."""
    verifying: dict[str, bool] = {}
    for workload in stack.daemon_sets(LIBVIRT):
        if (verifies := _verifies_viewers(workload)) is not None:
            verifying |= dict.fromkeys(stack.hosts_of(workload), verifies)
    for workload, conf in stack.computes.items():
        vnc, hosts = _vnc(conf.options), defaultdict[bool, list[str]](list)
        spice, serial = (is_true(conf.options.get((s, "enabled"))) for s in _OTHER_CONSOLES)
        for host in stack.hosts_of(workload) if conf.settings else ():
            if stack.is_managed(host) or not workload.is_ours:
                # Where no qemu.conf is seen, only a console that was asked for is reported.
                hosts[verifying.get(host, vnc is None)].append(host)
        for secure, members in hosts.items():
            for each in consoles.openings(vnc=vnc, vnc_verifies=secure, spice=spice, serial=serial):
                remedy = _BY_HAND if each.key == "vnc" and not workload.is_ours else each.remedy
                at = workload.resource.location
                yield error(f"{workload.resource}: {each.text}", at, members, remedy=remedy)


def _vnc(options: Options) -> bool | None:
    """None for Nova's default, a console on the loopback address."""
    enabled, address = (options.get(("vnc", name)) for name in ("enabled", "server_listen"))
    if enabled and not is_true(enabled):
        return False
    # A start script may add the address to a console that is enabled without one.
    return None if address in _LOOPBACK or not (address or enabled) else True


def _verifies_viewers(libvirt: FoundWorkload) -> bool | None:
    """None if it has no qemu.conf that can be read."""
    for file in libvirt.files:
        if file.name == "qemu.conf" and isinstance(file.text, str):
            conf = read_libvirt_conf(file.text)
            verify = conf.get("vnc_tls_x509_verify", conf.get("default_tls_x509_verify"))
            return conf.get("vnc_tls") == verify == "1"
    return None
