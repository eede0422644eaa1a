"""The images that the pods run, and the parts of an image's name.

Kolla's are the one public family with a nova-compute and a libvirt image for every release, so they
run when the fleet file names none.
"""

from typing import NamedTuple

from novapool.fleet.fleet import Fleet
from novapool.fleet.settings import Settings, effective_settings

KOLLA = "quay.io/openstack.kolla/"


class Reference(NamedTuple):
    """`REPOSITORY[:TAG][@DIGEST]`. A part that is left out is empty."""

    repository: str
    tag: str
    digest: str

    @classmethod
    def of(cls, image: str) -> "Reference":
        name, _, digest = image.partition("@")
        # A colon before the last slash is a registry's port.
        tag = name.rpartition("/")[2].partition(":")[2]
        return cls(name.removesuffix(f":{tag}"), tag, digest)

    @property
    def name(self) -> str:
        """Without the digest."""
        return f"{self.repository}:{self.tag}" if self.tag else self.repository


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


def all_images(fleet: Fleet) -> set[str]:
    """Those of libvirt and of every pool."""
    spec = fleet.spec
    pools = [effective_settings(spec.defaults, pool) for pool in (None, *spec.pools.values())]
    choices = (nova_compute_image, nova_ssh_image)
    return {libvirt_image(fleet), *(image(fleet, pool) for pool in pools for image in choices)}


def _kolla(fleet: Fleet, name: str) -> str:
    ubuntu = "noble" if fleet.release.nova >= 30 else "jammy"
    return f"{KOLLA}{name}:{fleet.release.name}-ubuntu-{ubuntu}"
