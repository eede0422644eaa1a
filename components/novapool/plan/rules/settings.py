"""Rules on a pool's effective settings."""

from collections import defaultdict
from collections.abc import Iterator

from novapool.base.words import name_some
from novapool.fleet.backends import CephImages
from novapool.fleet.storage import ENCRYPTING, CephVolumes
from novapool.plan.findings import Finding
from novapool.plan.model import Plan, PoolPlan
from novapool.plan.rules.rule import error, rule, warning


@rule(
    "migration-interface",
    remedy="Set `live_migration_interface` in `defaults` or in the pool.",
    waivable=False,
)
def migration_interface(plan: Plan) -> Iterator[Finding]:
    """Without a named interface, guests would migrate over whichever network has the host's
    name, which may be too slow to drain it and outside its certificate."""
    pools = [p for p in plan.pools.values() if not p.settings.live_migration_interface]
    if pools and plan.fleet.manages_pods:
        yield error(
            f"no `live_migration_interface` for pool {', '.join(pool.name for pool in pools)}",
            plan.locate_setting(pools[0].name, "live_migration_interface"),
            (host for pool in pools for host in pool.hosts),
        )


@rule("image-backend", remedy="Complete the pool's `images`.", waivable=False)
def image_backend(plan: Plan) -> Iterator[Finding]:
    """The `ceph` backend needs its cluster's id and monitors, and only `lvm` can encrypt."""
    for pool in plan.pools.values():
        images, at = pool.settings.images, plan.locate_setting(pool.name, "images")
        if lacks := " and ".join(f"`{key}`" for key in images.chosen.lacking()):
            message = f"pool {pool.name} uses {images.chosen.title} without {lacks}"
            yield error(message, at, pool.hosts)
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
            yield error(
                f"pool {pool.name} asks for encryption, which {images.backend} cannot give",
                plan.locate_setting(pool.name, "images", "encryption"),
                pool.hosts,
                remedy=f"Use {ENCRYPTING}, or turn encryption off.",
            )


@rule("ceph-identity", remedy="Give each Ceph user its own `key_secret` and `secret_uuid`.")
def ceph_identity(plan: Plan) -> Iterator[Finding]:
    """A key belongs to one user of one cluster, and a libvirt secret holds one key."""
    uses: dict[str, dict[str, list[PoolPlan]]] = defaultdict(lambda: defaultdict(list))
    for pool in plan.pools.values():
        clients: list[CephImages | CephVolumes] = list(pool.settings.volumes.ceph)
        if (for_images := pool.settings.images.chosen.ceph_client) and for_images.fsid:
            clients.append(for_images)
        for client in clients:
            for secret in (
                f"secret {client.key_secret}",
                f"libvirt secret {client.libvirt_secret}",
            ):
                uses[secret][f"{client.user} of {client.fsid}"].append(pool)
    for secret, users in uses.items():
        if len(users) > 1:
            pools = [pool for each in users.values() for pool in each]
            yield warning(
                f"the {secret} would hold the keys of {' and '.join(users)}",
                plan.locate_setting(pools[-1].name, "images"),
                {host for pool in pools for host in pool.hosts},
            )


@rule("libvirt-transport", remedy="Use `transport: tls`.")
def libvirt_transport(plan: Plan) -> Iterator[Finding]:
    """Whoever reaches an unauthenticated libvirt port is root on that host."""
    if plan.fleet.spec.libvirt.transport != "tls":
        yield warning(
            "libvirt accepts anyone on port 16509, and guests migrate unencrypted",
            plan.fleet.locate("libvirt", "transport"),
            plan.hosts,
        )


@rule("qemu-certificate", remedy="Use `own` once the fleet's pods run on every host.")
def qemu_certificate(plan: Plan) -> Iterator[Finding]:
    """With `node`, a guest that escapes its QEMU is root on every host. With `own`, guests
    live-migrate only among the hosts whose pods the fleet runs."""
    libvirt, at = plan.fleet.spec.libvirt, plan.fleet.locate("libvirt", "qemu_certificate")
    ours = [host.name for host in plan.hosts.values() if host.managed]
    if libvirt.transport != "tls" or not ours:
        return
    others = [host.name for host in plan.hosts.values() if not host.managed]
    if libvirt.qemu_certificate == "node":
        yield warning(
            "QEMU holds the node's key, so a guest that escapes from it is root on every host",
            at,
            ours,
            remedy="" if others else "Set `own`, unless guests migrate to hosts outside the fleet.",
        )
    elif others:
        yield warning(
            "no guest can live-migrate between the hosts in `manage_pods` and the others "
            f"({name_some(others, 3)}), as their QEMUs trust different CAs",
            plan.fleet.locate("manage_pods"),
            ours,
            remedy="Set `libvirt.qemu_certificate: node` until the fleet's pods run on every host.",
        )


RULES = (migration_interface, image_backend, ceph_identity, libvirt_transport, qemu_certificate)
