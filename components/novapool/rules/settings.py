"""Rules on the settings of the pools and their pods, typed and raw."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from novapool.base.words import name_some
from novapool.fleet import Location
from novapool.fleet.backends import CephImages
from novapool.fleet.pod import PodSettings, amount
from novapool.fleet.raw_conf import spelt
from novapool.fleet.settings import Settings
from novapool.fleet.storage import ENCRYPTING, CephVolumes
from novapool.plan.model import Plan, PoolPlan
from novapool.rules.grouping import with_our_compute
from novapool.rules.model import Found, firm_rule, rule

if TYPE_CHECKING:
    from novapool.fleet.nova_options.review import Remark, Topic


@firm_rule(
    "migration-interface",
    "error",
    remedy="Set `live_migration_interface` in `defaults` or in the pool.",
)
def migration_interface(plan: Plan) -> Iterator[Found]:
    """Without a named interface, guests would migrate over whichever network has the host's
    name, which may be too slow to drain it and outside its certificate."""
    pools = [p for p in plan.pools.values() if not p.settings.live_migration_interface]
    if pools and plan.fleet.manages_pods:
        yield Found(
            f"no `live_migration_interface` for pool {', '.join(pool.name for pool in pools)}",
            plan.locate_setting(pools[0].name, "live_migration_interface"),
            (host for pool in pools for host in pool.hosts),
        )


@firm_rule("image-backend", "error", remedy="Complete the pool's `images`.")
def image_backend(plan: Plan) -> Iterator[Found]:
    """The `ceph` backend needs its cluster's id and monitors, and only `lvm` can encrypt."""
    for pool in plan.pools.values():
        images, at = pool.settings.images, plan.locate_setting(pool.name, "images")
        if lacks := " and ".join(f"`{key}`" for key in images.chosen.lacking()):
            message = f"pool {pool.name} uses {images.chosen.title} without {lacks}"
            yield Found(message, at, pool.hosts)
        # A pool that changes the backend drops inherited encryption; one that asks for it must not.
        declared = plan.fleet.spec.pools.get(pool.name)
        changes_backend = declared and "backend" in declared.images.model_fields_set
        layers = [declared] if changes_backend else [declared, plan.fleet.spec.defaults]
        stated = [
            layer.images.encryption.enabled
            for layer in layers
            if layer and "enabled" in layer.images.encryption.model_fields_set
        ]
        if not images.chosen.can_encrypt and stated and stated[0]:
            message = f"pool {pool.name} asks for encryption, which {images.backend} cannot give"
            at = plan.locate_setting(pool.name, "images", "encryption")
            remedy = f"Use {ENCRYPTING}, or turn encryption off."
            yield Found(message, at, pool.hosts, remedy=remedy)


@rule(
    "ceph-identity", "warning", remedy="Give each Ceph user its own `key_secret` and `secret_uuid`."
)
def ceph_identity(plan: Plan) -> Iterator[Found]:
    """A key belongs to one user of one cluster, and a libvirt secret holds one key."""
    uses: dict[str, dict[str, list[PoolPlan]]] = defaultdict(lambda: defaultdict(list))
    for pool in plan.pools.values():
        clients: list[CephImages | CephVolumes] = list(pool.settings.volumes.ceph)
        if (for_images := pool.settings.images.chosen.ceph_client) and for_images.fsid:
            clients.append(for_images)
        for client in clients:
            secrets = f"secret {client.key_secret}", f"libvirt secret {client.libvirt_secret}"
            for secret in secrets:
                uses[secret][f"{client.user} of {client.fsid}"].append(pool)
    for secret, users in uses.items():
        if len(users) > 1:
            pools = list(chain(*users.values()))
            message = f"the {secret} would hold the keys of {' and '.join(users)}"
            at = plan.locate_setting(pools[-1].name, "images")
            yield Found(message, at, {host for pool in pools for host in pool.hosts})


@rule("libvirt-transport", "warning", remedy="Use `transport: tls`.")
def libvirt_transport(plan: Plan) -> Iterator[Found]:
    """Whoever reaches an unauthenticated libvirt port is root on that host."""
    if plan.fleet.spec.libvirt.transport != "tls":
        message = "libvirt accepts anyone on port 16509, and guests migrate unencrypted"
        yield Found(message, plan.fleet.locate("libvirt", "transport"), plan.hosts)


@rule("qemu-certificate", "warning", remedy="Use `own` once the fleet's pods run on every host.")
def qemu_certificate(plan: Plan) -> Iterator[Found]:
    """With `node`, a guest that escapes its QEMU is root on every host. With `own`, guests
    live-migrate only among the hosts whose pods the fleet runs."""
    libvirt, at = plan.fleet.spec.libvirt, plan.fleet.locate("libvirt", "qemu_certificate")
    ours = [host.name for host in plan.hosts.values() if host.managed]
    if libvirt.transport != "tls" or not ours:
        return
    others = [host.name for host in plan.hosts.values() if not host.managed]
    if libvirt.qemu_certificate == "node":
        message = "QEMU holds the node's key, so a guest that escapes from it is root on every host"
        remedy = "" if others else "Set `own`, unless guests migrate to hosts outside the fleet."
        yield Found(message, at, ours, remedy=remedy)
    elif others:
        yield Found(
            "no guest can live-migrate between the hosts in `manage_pods` and the others "
            f"({name_some(others, 3)}), as their QEMUs trust different CAs",
            plan.fleet.locate("manage_pods"),
            ours,
            remedy="Set `libvirt.qemu_certificate: node` until the fleet's pods run on every host.",
        )


@rule(
    "cluster-issuer",
    "error",
    remedy="Use an `Issuer` in the fleet's namespace, or leave `issuer` out. Waive this rule if a "
    "policy lets only the fleet's pods use that issuer.",
)
def cluster_issuer(plan: Plan) -> Iterator[Found]:
    """A ClusterIssuer signs for every namespace, and any certificate of the hosts' CA is root on
    every host."""
    issuing = plan.fleet.spec.libvirt.certificates.cert_manager
    hosts = [host.name for host in plan.hosts.values() if host.managed]
    if hosts and issuing and issuing.issuer and issuing.issuer.kind.endswith("ClusterIssuer"):
        message = "whoever may request a certificate in any namespace can become root on the hosts"
        at = plan.fleet.locate("libvirt", "certificates", "cert_manager", "issuer")
        yield Found(message, at, hosts)


_PROXY_FIRST = (
    "First give the console proxy a certificate (`novapool control-plane` lists its options, and "
    "docs/tls.md the steps). Then set `libvirt.vnc_tls: true`."
)


class Opening(NamedTuple):
    key: str
    """The pool's setting."""
    text: str
    remedy: str


_NO_PROXY = Opening(
    "vnc",
    "VNC consoles demand TLS and a client's certificate, and nothing says that the console proxy "
    "has one; without it, users cannot open the console of any guest that starts from now on",
    _PROXY_FIRST,
)


def openings(
    *, vnc: bool | None, vnc_verifies: bool, spice: bool, serial: bool
) -> Iterator[Opening]:
    """The consoles that ask for no authentication. `vnc` is None for Nova's own, on 127.0.0.1."""
    anyone = "anyone who reaches the hosts"
    if vnc is not False and not vnc_verifies:
        who = anyone if vnc else "every process and host-network pod on a node, at 127.0.0.1"
        turn_off = "Remove `libvirt.vnc_tls: false`, or set `vnc.enabled: false`."
        text = f"VNC gives guests' screens and keyboards to {who}"
        yield Opening("vnc", text, _PROXY_FIRST if vnc else turn_off)
    instead = "Use VNC with TLS; or let only the proxy reach its ports, and waive this rule."
    if spice:
        yield Opening("spice", f"SPICE gives guests' screens and keyboards to {anyone}", instead)
    if serial:
        text = f"the serial console gives guests' terminals to {anyone}"
        yield Opening("serial_console", text, instead)


@rule(
    "console-open",
    "error",
    remedy="Use VNC with `libvirt.vnc_tls: true`, or turn the console off.",
    policy="mandatory",
)
def console_open(plan: Plan) -> Iterator[Found]:
    """Nova's token protects only the way to the proxy. From there to the host, SPICE, the serial
    console and VNC without TLS ask for nothing, and VNC with TLS needs a proxy that is ready."""
    libvirt = plan.fleet.spec.libvirt
    causes = defaultdict[tuple[Opening, Location], dict[str, list[str]]](dict)
    for pool in plan.pools.values():
        settings, verifies = pool.settings, libvirt.consoles_need_tls
        vnc, spice = settings.vnc.enabled, bool(settings.spice.enabled)
        serial = bool(settings.serial_console.enabled)
        found = list(openings(vnc=vnc, vnc_verifies=verifies, spice=spice, serial=serial))
        if vnc and libvirt.vnc_tls is None:
            found.append(_NO_PROXY)
        hosts = with_our_compute(plan, pool)
        for opening in found if hosts else ():
            at = plan.locate_setting(pool.name, opening.key, "enabled")
            if opening.key == "vnc" and libvirt.vnc_tls is False:
                at = plan.fleet.locate("libvirt", "vnc_tls")
            causes[opening, at][pool.name] = hosts
    for (opening, at), pools in causes.items():
        message = f"pool {name_some(pools, 5)}: {opening.text}"
        yield Found(message, at, chain(*pools.values()), remedy=opening.remedy)


@rule(
    "console-ca",
    "warning",
    remedy="Give the proxy a CA of its own, in `libvirt.vnc_ca_config_map`.",
)
def console_ca(plan: Plan) -> Iterator[Found]:
    """libvirt accepts any certificate of the hosts' CA, and the console proxy faces users."""
    libvirt = plan.fleet.spec.libvirt
    # Without `vnc_tls: true` no proxy has a certificate yet, but one that is enabled will need it.
    wanted = (True, None) if libvirt.vnc_tls else (True,)
    served = any(pool.settings.vnc.enabled in wanted for pool in plan.pools.values())
    hosts = [host.name for host in plan.hosts.values() if host.managed]
    issuing = libvirt.certificates.cert_manager
    is_hosts_ca = libvirt.vnc_ca_config_map in (None, issuing and issuing.ca_config_map)
    if libvirt.consoles_need_tls and served and hosts and is_hosts_ca:
        message = "the console proxy needs a certificate that also makes it root on every host"
        yield Found(message, plan.fleet.locate("libvirt", "vnc_tls"), hosts)


def _remarks(plan: Plan, *topics: "Topic") -> Iterator[Found]:
    """One finding for each line, however many pools inherit it."""
    if not (pools := [pool for pool in plan.pools.values() if pool.settings.nova_conf]):
        return
    from novapool.fleet.nova_options.review import review

    hosts: dict[tuple[Remark, Location], list[str]] = defaultdict(list)
    for pool in pools:
        for remark in review(pool.settings, plan.fleet.release):
            if remark.topic in topics:
                at = plan.locate_setting(pool.name, "nova_conf", *remark.place)
                hosts[remark, at] += pool.hosts
    for (remark, at), names in hosts.items():
        message = f"nova_conf: {spelt(remark.place)} {remark.text}"
        yield Found(message, at, names, remedy=remark.remedy)


@firm_rule("nova-conf-override", "error", remedy="Set each option in one place.")
def nova_conf_override(plan: Plan) -> Iterator[Found]:
    """Verdicts and the guard go by the typed settings, so `nova_conf` cannot change an option
    that one of them, or the pod, sets. Nor can it set one option under two names."""
    return _remarks(plan, "owned", "twice")


@rule(
    "nova-conf-unknown",
    "error",
    remedy="Correct it, or waive this rule if your image has the option.",
)
def nova_conf_unknown(plan: Plan) -> Iterator[Found]:
    """Nova ignores an option that it does not know, without a word."""
    return _remarks(plan, "unknown")


@rule("nova-conf-value", "error", remedy="Correct the value.")
def nova_conf_value(plan: Plan) -> Iterator[Found]:
    """Nova fails on a bad value only when it reads it, which may be amid a build or a migration."""
    return _remarks(plan, "value")


@rule(
    "nova-conf-deprecated", "warning", remedy="See Nova's release notes for what takes its place."
)
def nova_conf_deprecated(plan: Plan) -> Iterator[Found]:
    """A later release will ignore an old name, or an option that is deprecated for removal."""
    return _remarks(plan, "deprecated")


@rule("nova-conf-literal", "warning", remedy="Write out the value that is meant.")
def nova_conf_literal(plan: Plan) -> Iterator[Found]:
    """Text in `nova_conf` reaches Nova as it is written, so `$state_path` is not substituted."""
    return _remarks(plan, "dollar")


@rule("nova-conf-preset", "info", remedy="Remove the option to go back to novapool's choice.")
def nova_conf_preset(plan: Plan) -> Iterator[Found]:
    """`nova_conf` may replace the few values that novapool picks without a typed setting."""
    return _remarks(plan, "preset")


# Up to Zed, Nova overcommits memory by half unless it is told otherwise.
_LAST_TO_OVERCOMMIT = 26


def _excesses(pod: PodSettings) -> Iterator[tuple[str, str]]:
    for key, request in pod.resources.requests:
        limit = getattr(pod.resources.limits, key)
        if request and limit and amount(request) > amount(limit):
            yield key, f"requests {request} of {key}, above its limit of {limit}"


@firm_rule("pod-resources", "error", remedy="Raise the limit, or lower the request.")
def pod_resources(plan: Plan) -> Iterator[Found]:
    """Kubernetes refuses a container that requests more than its limit."""
    for key, text in _excesses(plan.fleet.spec.libvirt.pod):
        at = plan.fleet.locate("libvirt", "pod", "resources", "limits", key)
        yield Found(f"libvirt {text}", at, plan.hosts)
    for pool in plan.pools.values():
        for key, text in _excesses(pool.settings.pod):
            at = plan.locate_setting(pool.name, "pod", "resources", "limits", key)
            yield Found(f"nova-compute of pool {pool.name} {text}", at, pool.hosts)


@rule(
    "memory-unreserved",
    "warning",
    remedy="Set `reserved.memory_mb` to what the node, its pods and each guest's QEMU need beside "
    "the guests' own memory; 8192 is a start.",
)
def memory_unreserved(plan: Plan) -> Iterator[Found]:
    """Nova keeps only 512 MiB back from guests. Where memory is overcommitted, set aside as huge
    pages or used by librbd, a host runs out before Nova sees it full, and guests are killed."""
    causes = defaultdict[str, dict[str, list[str]]](dict)
    for pool in plan.pools.values() if plan.fleet.can_deploy_pods else ():
        hosts = with_our_compute(plan, pool)
        if hosts and (cause := _pressure(pool.settings, plan.fleet.release.nova)):
            causes[cause][pool.name] = hosts
    for cause, pools in causes.items():
        yield Found(
            f"pool {name_some(pools, 5)} keeps only Nova's 512 MiB back for the node and its pods, "
            f"although {cause}; on a full host the kernel kills guests",
            plan.locate_setting(next(iter(pools)), "reserved"),
            chain(*pools.values()),
        )


def _pressure(settings: Settings, nova: int) -> str | None:
    """Why a pool without a reserve needs more memory than Nova counts."""
    # Guests whose memory is in files use little of the host's, and Nova wants no reserve there.
    if settings.reserved.memory_mb is not None or settings.file_backed_memory.size_mb:
        return None
    ratios = settings.allocation_ratios
    if (ratios.ram or ratios.initial_ram or (1.5 if nova <= _LAST_TO_OVERCOMMIT else 1)) > 1:
        return "its memory is overcommitted"
    if settings.huge_pages.sizes:
        return "huge pages take memory that Nova also offers to other guests"
    if settings.images.chosen.ceph_client or settings.volumes.ceph:
        return "each Ceph disk takes memory in QEMU that Nova does not count"
    return None
