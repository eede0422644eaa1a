"""Labels, annotations and object names. They exist in running clusters, so none may change."""

from collections.abc import Mapping

from novapool.fleet.settings import X86

FLEET_LABEL = "novapool/fleet"
# On the libvirt DaemonSet of any architecture but x86-64, and on its pods.
ARCH_LABEL = "novapool/arch"
POOL_OBJECT_LABEL = "novapool/pool"
COMPONENT_LABEL = "novapool/component"
NOVA_COMPUTE = "nova-compute"
LIBVIRT = "libvirt"
ROSTER = "hosts"
PROGRAMS = "programs"

HOST_ANNOTATION = "novapool/host"
# On a pool's DaemonSet: where its guests' disks are, for the guard against a change of backend.
STORAGE_ANNOTATION = "novapool/storage"
# On a pool's DaemonSet: `up`, or `rollout` where `up` leaves its outdated pods alone. Kubernetes
# replaces no pod of ours.
REPLACED_BY_ANNOTATION = "novapool/replaced-by"
# On a DaemonSet: a digest of what `up` applied, which shows whether `--target` left it out.
APPLIED_ANNOTATION = "novapool/applied"

# On pod templates: digests of the ConfigMap, of the Secret without its values, and of those values.
CONFIG_ANNOTATION = "novapool/config"
SECRET_LAYOUT_ANNOTATION = "novapool/secret-layout"
CREDENTIALS_ANNOTATION = "novapool/credentials"
# On libvirt's pod template: `own` where QEMU's certificate is not the node's. Guests cannot
# live-migrate between pods with and without it.
QEMU_CERTIFICATE_ANNOTATION = "novapool/qemu-certificate"


def pool_label(fleet: str) -> str:
    """The key of the node label whose value is the pool that runs nova-compute there."""
    return f"pool.novapool/{fleet}"


def membership(fleet: str, arch: str) -> str:
    """The value of FLEET_LABEL on a Node, by which a libvirt DaemonSet selects it.

    The one for x86 selects the bare name, so it needs no change when the first Arm host comes.
    """
    return fleet if arch == X86 else f"{fleet}.{arch}"


def member_of(node_labels: Mapping[str, str]) -> tuple[str, str]:
    """A Node's fleet, which is empty if it has none, and its architecture there."""
    fleet, _, arch = node_labels.get(FLEET_LABEL, "").partition(".")
    return fleet, arch or X86


def libvirt_name(fleet: str, arch: str = X86) -> str:
    return f"{fleet}-{LIBVIRT}" if arch == X86 else f"{fleet}-{LIBVIRT}-{arch}"


def guest_ca_name(fleet: str) -> str:
    return f"{fleet}-guest-ca"


def nova_compute_name(fleet: str) -> str:
    """The name of what all pools share: the ServiceAccount and its role."""
    return f"{fleet}-{NOVA_COMPUTE}"


def pool_object_name(fleet: str, pool: str) -> str:
    return f"{nova_compute_name(fleet)}-{pool}"
