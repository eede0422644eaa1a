"""The images that the pods run, and the parts of an image's name.

Kolla's are the one public family with a nova-compute and a libvirt image for every release, so they
run when the fleet file names none. They are not multi-architecture: Arm's have tags of their own.
"""

import re
from typing import NamedTuple

from novapool.fleet.fleet import Fleet
from novapool.fleet.settings import ARM, X86, Settings, effective_settings

KOLLA = "quay.io/openstack.kolla/"
_KOLLA_TAG = re.compile(r"[a-z0-9.]+-(ubuntu|debian|rocky|centos)-[a-z0-9]+")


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
    arch = settings.arch or X86
    named = settings.nova_compute_image or _named(fleet, "nova_compute", arch)
    return _for(fleet, arch, named) if named else _kolla(fleet, "nova-compute", arch)


def nova_ssh_image(fleet: Fleet, settings: Settings) -> str:
    """Who names an image for Nova may have no way to the public ones, or another uid for it."""
    arch = settings.arch or X86
    if named := _named(fleet, "nova_ssh", arch):
        return _for(fleet, arch, named)
    if settings.nova_compute_image or _named(fleet, "nova_compute", arch):
        return nova_compute_image(fleet, settings)
    return _kolla(fleet, "nova-ssh", arch)


def libvirt_image(fleet: Fleet, arch: str = X86) -> str:
    named = _named(fleet, "libvirt", arch)
    return _for(fleet, arch, named) if named else _kolla(fleet, "nova-libvirt", arch)


def shared_images(fleet: Fleet, arch: str) -> dict[str, str]:
    """The images of `kubernetes.images` by key, the default ones included."""
    settings = Settings().model_copy(update={"arch": arch})
    images = {
        "libvirt": libvirt_image(fleet, arch),
        "nova_compute": nova_compute_image(fleet, settings),
    }
    follows_nova = _named(fleet, "nova_compute", arch) or not fleet.spec.ssh.enabled
    if _named(fleet, "nova_ssh", arch) or not follows_nova:
        images["nova_ssh"] = nova_ssh_image(fleet, settings)
    return images


def all_images(fleet: Fleet, arch: str = X86) -> set[str]:
    """Those of libvirt and of every pool, were its hosts of this architecture."""
    spec = fleet.spec
    layers = (effective_settings(spec.defaults, pool) for pool in (None, *spec.pools.values()))
    pools = [layer.model_copy(update={"arch": arch}) for layer in layers]
    choices = (nova_compute_image, nova_ssh_image)
    own = {image(fleet, pool) for pool in pools for image in choices}
    return own | {*shared_images(fleet, arch).values()}


def images_key(arch: str) -> tuple[str, ...]:
    """Where a fleet file names this architecture's images."""
    return ("kubernetes", "images") if arch == X86 else ("kubernetes", "images", arch)


def built_for(image: str) -> str | None:
    """The one architecture that an image's name shows it to be for."""
    reference = Reference.of(image)
    words = set(re.split(r"[._-]", reference.tag.lower()))
    if words & {ARM, "arm64"}:
        return ARM
    return X86 if words & {"amd64", "x86"} or _is_kollas(reference) else None


def _named(fleet: Fleet, key: str, arch: str) -> str | None:
    images = fleet.spec.kubernetes.images
    named: str | None = (arch == ARM and getattr(images.aarch64, key)) or getattr(images, key)
    return named


def _for(fleet: Fleet, arch: str, image: str) -> str:
    """A fleet that pins or mirrors Kolla's x86 image gets its counterpart on Arm."""
    reference = Reference.of(image)
    if arch == ARM and _is_kollas(reference) and built_for(image) == X86:
        return f"{reference.repository}:{_tag(fleet, ARM)}"
    return image


def _is_kollas(image: Reference) -> bool:
    """Whether it has a name under which Kolla publishes, in any registry."""
    return "/openstack.kolla/" in image.repository and bool(_KOLLA_TAG.fullmatch(image.tag))


def _kolla(fleet: Fleet, name: str, arch: str) -> str:
    return f"{KOLLA}{name}:{_tag(fleet, arch)}"


def _tag(fleet: Fleet, arch: str) -> str:
    release = fleet.release
    system = "ubuntu-noble" if release.nova >= 30 else "ubuntu-jammy"
    if arch != ARM:
        return f"{release.name}-{system}"
    # Before 2025.2, Kolla published only Debian's images for Arm.
    if release.nova < 32:
        system = "debian-bookworm" if release.nova >= 28 else "debian-bullseye"
    return f"{release.name}-{system}-{ARM}"
