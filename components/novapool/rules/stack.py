"""The policy pack's rules on what it could not see, and its side of rules that `check` has too."""

import re
from collections import defaultdict
from collections.abc import Iterator

from novapool.base.data import is_true
from novapool.plan.model import pinned
from novapool.readback.conf import Options, read_libvirt_conf
from novapool.readback.objects import (
    LIBVIRT,
    LIBVIRT_FILES,
    NOVA_COMPUTE,
    UNKNOWN,
    FoundWorkload,
    Resource,
    dig,
    holds_unknown,
)
from novapool.readback.stack import Stack
from novapool.rules import images, settings, storage
from novapool.rules.images import Pin, pin_of
from novapool.rules.model import Found, rule
from novapool.rules.objects import on_workload
from novapool.rules.storage import Place, mixed_storage, places_of

_HELM_RELEASE = "kubernetes:helm.sh/v3:Release"
_COMPUTE_CHART = re.compile(r"nova|libvirt|openstack|rockoon")

# An operator makes the pods of the first three; the provider unpacks a list by itself.
OPAQUE_KINDS = ("OpenStackDeployment", "OpenStackControlPlane", "Nova", "DaemonSetList", "List")


@rule(
    "facts",
    "error",
    remedy="Name a hosts or fleet file as this policy's `file`, and list every host in it with "
    "its `labels` and `cpu`.",
    policy="mandatory",
)
def facts(stack: Stack) -> Iterator[Found]:
    """Resources do not say which CPU a host has, so a host that the facts lack cannot be
    judged."""
    if stack.facts.problems:
        yield Found("no host facts: " + "\n".join(stack.facts.problems))
        return
    named = {host for members in stack.aggregates.values() for host in members}
    for workload in stack.computes:
        named.update(stack.hosts_of(workload))
        if not stack.hosts_of(workload) and not stack.nodes.labels_all_of(workload.pod):
            fault = " selects Nodes by labels that no host in the facts has"
            yield on_workload(stack, workload, fault)
    if strangers := named - stack.facts.plan.hosts.keys():
        yield Found("the stack uses hosts that the facts do not list", None, strangers)


@rule(
    "unreadable",
    "error",
    remedy="Declare DaemonSets, their nova.conf and libvirtd.conf, Node labels and aggregates in "
    "this stack, with values that are known in a preview.",
    policy="mandatory",
)
def unreadable(stack: Stack) -> Iterator[Found]:
    """What the pack cannot read may break any rule. Pulumi by itself lets a policy pass when it
    meets a value that is unknown in a preview."""
    everywhere = stack.nodes.labels
    for workload in stack.workloads:
        if faults := list(_faults(stack, workload)):
            yield on_workload(stack, workload, f" cannot be judged: {'; '.join(faults)}")
    for node in stack.nodes.unreadable:
        message = f"the name or labels of {node} are not known before `up`"
        yield Found(message, node.location, everywhere)
    for aggregate in stack.aggregates:
        zone = aggregate.get("zone"), aggregate.get("metadata", "availability_zone")
        if holds_unknown([aggregate.get("hosts"), *zone]):
            message = f"the hosts or zone of {aggregate} are not known before `up`"
            yield Found(message, aggregate.location, everywhere)
    for maker in filter(_hides_compute, stack.resources):
        yield Found(f"{maker} makes objects that Pulumi does not see", maker.location, everywhere)
    if everywhere and not any(NOVA_COMPUTE in workload.roles for workload in stack.workloads):
        yield Found("the stack has no pod that is recognised as nova-compute", None, everywhere)


@rule("not-judged", "warning", remedy="Check that this is intended.", policy="advisory")
def not_judged(stack: Stack) -> Iterator[Found]:
    """Some things are left to `up`, or lie outside the stack, without being a fault."""
    if stack.awaited_zones:
        message = "hosts are in no zone's aggregate yet, and were judged in the fleet file's zone"
        remedy = "They join it in the first `up` after they register with Nova."
        yield Found(message, None, stack.awaited_zones, remedy=remedy)
    served = {host for workload in stack.computes for host in stack.hosts_of(workload)}
    if stack.computes and (idle := stack.facts.plan.hosts.keys() - served):
        yield Found("no nova-compute of this stack selects these hosts", None, idle)
    if bare := served.difference(*map(stack.hosts_of, stack.daemon_sets(LIBVIRT))):
        yield Found("the libvirt of these hosts is not in this stack", None, bare)
    later = [store for store in stack.of_kind("ConfigMap") if UNKNOWN in store.files.values()]
    others = (workload for workload in stack.workloads if not workload.roles)
    later += (workload.resource for workload in others if _runs_something_unknown(workload))
    for item in later:
        remedy = "Pass the pack to `up`, which judges it before it is applied."
        yield Found(f"{item} has values that are not known yet", item.location, remedy=remedy)


def _faults(stack: Stack, workload: FoundWorkload) -> Iterator[str]:
    resource = workload.resource
    if not workload.roles:
        if resource.kind == "DaemonSet" and _runs_something_unknown(workload):
            yield "what it runs is not known before `up`"
        return
    if resource.kind != "DaemonSet" or resource.is_patch:
        yield f"it runs {' and '.join(workload.roles)}, and is not a whole DaemonSet"
        return
    if stack.nodes.selected_by(workload.pod) is None:
        yield "its choice of Nodes is not known before `up`"
    if _runs_something_unknown(workload):
        yield "its images or volumes are not known before `up`"
    if NOVA_COMPUTE in workload.roles:
        yield from stack.computes[workload].faults
    if LIBVIRT in workload.roles:
        if resource.get("spec", "updateStrategy", "type") is UNKNOWN:
            yield "its update strategy is not known before `up`"
        files = [f for f in workload.files if f.name in (*LIBVIRT_FILES, "qemu.conf")]
        if not any(file.name in LIBVIRT_FILES for file in files):
            yield "it mounts no libvirtd.conf from a ConfigMap or Secret of the stack"
        yield from (f"{file.path} is not known" for file in files if file.text is UNKNOWN)


def _runs_something_unknown(workload: FoundWorkload) -> bool:
    images = [dig(container, "image") for container in workload.containers]
    return workload.has_unknown_parts or holds_unknown(images)


def _hides_compute(resource: Resource) -> bool:
    if resource.type != _HELM_RELEASE:
        return resource.kind in OPAQUE_KINDS
    chart = resource.get("chart")
    return not isinstance(chart, str) or bool(_COMPUTE_CHART.search(chart))


_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_OTHER_CONSOLES = ("spice", "serial_console")
_BY_HAND = (
    "Give the console proxy a certificate, and then set `vnc_tls = 1` and "
    "`vnc_tls_x509_verify = 1` in qemu.conf; or set `[vnc] enabled = false`."
)


@storage.storage_identity.rule.check
def storage_identity(stack: Stack) -> Iterator[Found]:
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


_BY_DIGEST = "Name the image as `NAME:TAG@sha256:DIGEST`."


@images.image_unpinned.rule.check
def image_unpinned(stack: Stack, *, require_digest: bool = False) -> Iterator[Found]:
    """A tag changes under the fleet, so hosts come to run different versions with no change to
    review. A release's tag passes until its digest is recorded, unless digests are required."""
    plan = stack.facts.plan
    for workload in stack.workloads:
        named = (dig(container, "image") for container in workload.containers)
        for image in dict.fromkeys(image for image in named if isinstance(image, str)):
            pin, remedy = pin_of(plan, image), _BY_DIGEST
            if pin is Pin.DIGEST or (pin is Pin.RELEASE_TAG and not require_digest):
                continue
            lacks = "neither a digest nor a release tag" if pin is Pin.MOVING_TAG else "no digest"
            if pin is Pin.RUNNING_TAG:
                remedy = f"Name the image that the hosts run: {pinned(plan, image)}"
            yield on_workload(stack, workload, f": the image {image} has {lacks}", remedy)


@settings.console_open.rule.check
def console_open(stack: Stack) -> Iterator[Found]:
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
            opened = settings.openings(vnc=vnc, vnc_verifies=secure, spice=spice, serial=serial)
            for key, text, usual in opened:
                remedy = _BY_HAND if key == "vnc" and not workload.is_ours else usual
                at = workload.resource.location
                yield Found(f"{workload.resource}: {text}", at, members, remedy=remedy)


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
