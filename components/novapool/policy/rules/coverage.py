"""Rules that report what the other rules could not see, so that nothing passes unjudged."""

import re
from collections.abc import Iterator

from novapool.plan import Finding
from novapool.plan.rules.rule import error, rule, warning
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

_HELM_RELEASE = "kubernetes:helm.sh/v3:Release"
_COMPUTE_CHART = re.compile(r"nova|libvirt|openstack|rockoon")
# An operator makes the pods of the first three; the provider unpacks a list by itself.
OPAQUE_KINDS = ("OpenStackDeployment", "OpenStackControlPlane", "Nova", "DaemonSetList", "List")


@rule(
    "facts",
    remedy="Name a hosts or fleet file as this policy's `file`, and list every host in it with "
    "its `labels` and `cpu`.",
)
def facts(stack: Stack) -> Iterator[Finding]:
    """Resources do not say which CPU a host has, so a host that the facts lack cannot be
    judged."""
    if stack.facts.problems:
        yield error("no host facts: " + "\n".join(stack.facts.problems), None)
        return
    named = {host for members in stack.aggregates.values() for host in members}
    for workload in stack.computes:
        named.update(stack.hosts_of(workload))
        if not stack.hosts_of(workload) and not stack.nodes.labels_all_of(workload.pod):
            message = f"{workload.resource} selects Nodes by labels that no host in the facts has"
            yield error(message, workload.resource.location)
    if strangers := named - stack.facts.plan.hosts.keys():
        yield error("the stack uses hosts that the facts do not list", None, strangers)


@rule(
    "unreadable",
    remedy="Declare DaemonSets, their nova.conf and libvirtd.conf, Node labels and aggregates in "
    "this stack, with values that are known in a preview.",
)
def unreadable(stack: Stack) -> Iterator[Finding]:
    """What the pack cannot read may break any rule. Pulumi by itself lets a policy pass when it
    meets a value that is unknown in a preview."""
    everywhere = stack.nodes.labels
    for workload in stack.workloads:
        if faults := list(_faults(stack, workload)):
            message = f"{workload.resource} cannot be judged: {'; '.join(faults)}"
            yield error(message, workload.resource.location, stack.hosts_of(workload))
    for node in stack.nodes.unreadable:
        message = f"the name or labels of {node} are not known before `up`"
        yield error(message, node.location, everywhere)
    for each in stack.aggregates:
        values = [each.get("hosts"), each.get("zone"), each.get("metadata", "availability_zone")]
        if holds_unknown(values):
            message = f"the hosts or zone of {each} are not known before `up`"
            yield error(message, each.location, everywhere)
    for each in filter(_hides_compute, stack.resources):
        yield error(f"{each} makes objects that Pulumi does not see", each.location, everywhere)
    if everywhere and not any(NOVA_COMPUTE in each.roles for each in stack.workloads):
        yield error("the stack has no pod that is recognised as nova-compute", None, everywhere)


@rule("not-judged", remedy="Check that this is intended.")
def not_judged(stack: Stack) -> Iterator[Finding]:
    """Some things are left to `up`, or lie outside the stack, without being a fault."""
    if stack.awaited_zones:
        message = "hosts are in no zone's aggregate yet, and were judged in the fleet file's zone"
        remedy = "They join it in the first `up` after they register with Nova."
        yield warning(message, None, stack.awaited_zones, remedy=remedy)
    served = {host for each in stack.computes for host in stack.hosts_of(each)}
    if stack.computes and (idle := stack.facts.plan.hosts.keys() - served):
        yield warning("no nova-compute of this stack selects these hosts", None, idle)
    if bare := served.difference(*map(stack.hosts_of, stack.daemon_sets(LIBVIRT))):
        yield warning("the libvirt of these hosts is not in this stack", None, bare)
    later = [each for each in stack.of_kind("ConfigMap") if UNKNOWN in each.files.values()]
    later += (each.resource for each in stack.workloads if not each.roles and _is_veiled(each))
    for each in later:
        remedy = "Pass the pack to `up`, which judges it before it is applied."
        yield warning(f"{each} has values that are not known yet", each.location, remedy=remedy)


def _faults(stack: Stack, workload: FoundWorkload) -> Iterator[str]:
    resource = workload.resource
    if not workload.roles:
        if resource.kind == "DaemonSet" and _is_veiled(workload):
            yield "what it runs is not known before `up`"
        return
    if resource.kind != "DaemonSet" or resource.is_patch:
        yield f"it runs {' and '.join(workload.roles)}, and is not a whole DaemonSet"
        return
    if stack.nodes.selected_by(workload.pod) is None:
        yield "its choice of Nodes is not known before `up`"
    if _is_veiled(workload):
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


def _is_veiled(workload: FoundWorkload) -> bool:
    images = [dig(each, "image") for each in workload.containers]
    return workload.has_unknown_parts or holds_unknown(images)


def _hides_compute(resource: Resource) -> bool:
    if resource.type != _HELM_RELEASE:
        return resource.kind in OPAQUE_KINDS
    chart = resource.get("chart")
    return not isinstance(chart, str) or bool(_COMPUTE_CHART.search(chart))
