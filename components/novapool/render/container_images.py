"""The images that run when the fleet file names none.

Kolla's are the one public family with a nova-compute and a libvirt image for every release.
"""

from novapool.fleet import Fleet
from novapool.fleet.settings import Settings


def nova_compute_image(fleet: Fleet, settings: Settings) -> str:
    named = settings.nova_compute_image or fleet.spec.kubernetes.images.nova_compute
    return named or _kolla(fleet, "nova-compute")


def nova_ssh_image(fleet: Fleet, settings: Settings) -> str:
    """Who names an image for Nova may have no way to the public ones, or another uid for it."""
    images = fleet.spec.kubernetes.images
    named = images.nova_ssh or settings.nova_compute_image or images.nova_compute
    return named or _kolla(fleet, "nova-ssh")


def libvirt_image(fleet: Fleet) -> str:
    return fleet.spec.kubernetes.images.libvirt or _kolla(fleet, "nova-libvirt")


def _kolla(fleet: Fleet, name: str) -> str:
    ubuntu = "noble" if fleet.release.nova >= 30 else "jammy"
    return f"quay.io/openstack.kolla/{name}:{fleet.release.name}-ubuntu-{ubuntu}"
