"""Rules on the pods' images."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto

from novapool.base.words import name_some
from novapool.fleet.images import (
    KOLLA,
    Reference,
    built_for,
    images_key,
    libvirt_image,
    nova_compute_image,
    nova_ssh_image,
    shared_images,
)
from novapool.fleet.releases import RELEASES, Release
from novapool.fleet.settings import ARM, X86
from novapool.plan.model import Plan, pinned, recorded_digests
from novapool.rules.grouping import with_our_compute
from novapool.rules.model import Found, rule

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_MOVING = {"latest", "master", "main", "stable", "nightly", "edge", "dev", "devel", "snapshot"}
_CODE_NAMES = {release.code_name for release in RELEASES}
# Kolla has stopped publishing images for the releases up to this Nova.
_LAST_FROZEN = 30


class Pin(Enum):
    """How firmly an image is named."""

    DIGEST = auto()
    RELEASE_TAG = auto()
    MOVING_TAG = auto()
    """Such as `latest`, or no tag."""
    RUNNING_TAG = auto()
    """A tag whose digest is on record: hosts run one image under it, and the next may not."""


def pin_of(plan: Plan, image: str) -> Pin:
    reference = Reference.of(image)
    if _DIGEST.fullmatch(reference.digest):
        return Pin.DIGEST
    if image in recorded_digests(plan):
        return Pin.RUNNING_TAG
    words = set(re.split(r"[._-]", reference.tag.lower()))
    versioned = words & _CODE_NAMES or any(re.fullmatch(r"v?\d[\da-z]*", word) for word in words)
    return Pin.RELEASE_TAG if versioned and not words & _MOVING else Pin.MOVING_TAG


@rule(
    "image-unpinned",
    "error",
    remedy="Name each image as `NAME:TAG@sha256:DIGEST`. Once the pods run, `novapool discover` "
    "records their digests, and `check` prints the line.",
    policy="mandatory",
)
def image_unpinned(plan: Plan) -> Iterator[Found]:
    """A tag can be pushed again, so a new or reinstalled host pulls another QEMU or Nova with no
    change to review. It becomes an error once `discover` has recorded the tag's digest."""
    fleet, uses = plan.fleet, _uses(plan)
    pins = {image: pin_of(plan, image) for image in uses}
    if running := [image for image in uses if pins[image] is Pin.RUNNING_TAG]:
        yield from _running(plan, {image: uses[image] for image in running})
    loose = [image for image in uses if pins[image] in (Pin.RELEASE_TAG, Pin.MOVING_TAG)]
    if loose and fleet.can_deploy_pods:
        refused = "this"
        if all(pins[image] is Pin.RELEASE_TAG for image in loose):
            refused += " under `require_digest`, as in production"
        yield Found(
            f"no digest pins {name_some(loose, 4)}, so a new host may pull another QEMU or Nova "
            f"than the others run.{_about_kolla(loose)} The policy pack refuses {refused}",
            fleet.locate("kubernetes", "images"),
            _hosts(uses[image] for image in loose),
            level="warning",
        )


@rule("image-release", "warning", remedy="Name the images of `openstack_release`.")
def image_release(plan: Plan) -> Iterator[Found]:
    """A named image does not follow `openstack_release`, while nova.conf and the verdicts do."""
    release = plan.fleet.release
    for pool in plan.pools.values():
        image = Reference.of(nova_compute_image(plan.fleet, pool.settings))
        hosts = with_our_compute(plan, pool)
        if hosts and (other := _kolla_release(image)) and other != release:
            yield Found(
                f"pool {pool.name} runs {image.name}, and the fleet's release is {release.name}",
                plan.locate_setting(pool.name, "nova_compute_image")
                if pool.settings.nova_compute_image
                else plan.fleet.locate(*images_key(pool.arch), "nova_compute"),
                hosts,
            )


@rule(
    "image-architecture",
    "error",
    remedy="Name images that are built for these hosts: Arm's under `kubernetes.images.aarch64`.",
)
def image_architecture(plan: Plan) -> Iterator[Found]:
    """Most images are built for one architecture, and their pods do not start on another."""
    fleet, wrong = plan.fleet, defaultdict[str, dict[str, list[str]]](dict)
    by_arch = {arch: _uses(plan, arch) for arch in plan.architectures}
    for arch, uses in by_arch.items():
        for image in filter(built_for, uses):
            for host in uses[image]:
                # `pool-architecture` reports the Arm hosts of an x86 pool, and the reverse.
                own = plan.hosts[host].arch
                if (own := arch if own in (None, X86, ARM) else own) != built_for(image):
                    wrong[own].setdefault(image, []).append(host)
    for arch, uses in wrong.items():
        message = f"{arch} hosts get {name_some(uses)}, built for another architecture"
        yield Found(message, fleet.locate("kubernetes", "images"), _hosts(uses.values()))
    on_arm = by_arch.get(ARM, {})
    stated = {image for _, image in fleet.spec.kubernetes.images.aarch64}
    shared = (image for image in on_arm if image in by_arch.get(X86, ()))
    if both := [image for image in shared if not built_for(image) and image not in stated]:
        yield Found(
            f"x86 and Arm hosts both get {name_some(both)}, which works only with "
            "multi-architecture images",
            fleet.locate("kubernetes", "images"),
            _hosts(on_arm[image] for image in both),
            remedy="Name Arm's images under `kubernetes.images.aarch64`, even the same ones.",
            level="warning",
        )


def _uses(plan: Plan, arch: str | None = None) -> dict[str, list[str]]:
    """The hosts that run each image, in all pools or in those of one architecture."""
    fleet, uses = plan.fleet, defaultdict[str, list[str]](list)
    for pool in (pool for pool in plan.pools.values() if arch in (None, pool.arch)):
        uses[libvirt_image(fleet, pool.arch)] += (h for h in pool.hosts if plan.hosts[h].managed)
        hosts = with_our_compute(plan, pool)
        uses[nova_compute_image(fleet, pool.settings)] += hosts
        if fleet.spec.ssh.enabled:
            uses[nova_ssh_image(fleet, pool.settings)] += hosts
    return {image: hosts for image, hosts in uses.items() if hosts}


def _running(plan: Plan, uses: Mapping[str, list[str]]) -> Iterator[Found]:
    """One finding for each line that has to change."""
    fleet = plan.fleet
    of_fleet = {i for arch in plan.architectures for i in shared_images(fleet, arch).values()}
    shared = [image for image in uses if image in of_fleet]
    if shared:
        message, at = _unpinned(plan, shared), fleet.locate("kubernetes", "images")
        yield Found(message, at, _hosts(uses[image] for image in shared), remedy=_line(plan))
    for pool in plan.pools.values():
        if (image := pool.settings.nova_compute_image) and image in uses and pool.hosts:
            at = plan.locate_setting(pool.name, "nova_compute_image")
            remedy = f'Replace that line with: nova_compute_image: "{pinned(plan, image)}"'
            yield Found(_unpinned(plan, [image]), at, pool.hosts, remedy=remedy)


def _unpinned(plan: Plan, images: list[str]) -> str:
    text = (
        f"the hosts' facts hold the digest of {name_some(images)}, but the fleet names only the "
        "tag, under which a new host may pull another QEMU or Nova."
    )
    for image in images:
        digests, chosen = recorded_digests(plan)[image], Reference.of(pinned(plan, image)).digest
        if others := _hosts(hosts for digest, hosts in digests.items() if digest != chosen):
            text += f" On {name_some(others, 3)}, {image} is another image already."
    return f"{text}{_about_kolla(images)} To change an image on purpose, name another tag or digest"


def _line(plan: Plan) -> str:
    """The whole of `kubernetes.images`, as the keys depend on each other."""
    spec = plan.fleet.spec
    whole = spec.kubernetes.images.model_dump(exclude_defaults=True)
    for arch in plan.architectures:
        shared = shared_images(plan.fleet, arch)
        pins = {key: pinned(plan, tag) for key, tag in shared.items() if tag != pinned(plan, tag)}
        images = whole if arch == X86 else whole.setdefault(arch, {})
        images |= pins
        if ("nova_compute" in images or "nova_compute" in whole) and "nova_ssh" in shared:
            # Else the ssh container would follow nova-compute, into an image without sshd.
            images.setdefault("nova_ssh", shared["nova_ssh"])
    if "kubernetes" in spec.model_fields_set:
        return f"Under `kubernetes`, in place of any `images`, write: images: {_flow(whole)}"
    return f"Add this line to the fleet file: kubernetes: {{images: {_flow(whole)}}}"


def _flow(value: object) -> str:
    if not isinstance(value, dict):
        return json.dumps(value)
    return f"{{{', '.join(f'{key}: {_flow(inner)}' for key, inner in sorted(value.items()))}}}"


def _about_kolla(images: Iterable[str]) -> str:
    public = [Reference.of(image) for image in images if image.startswith(KOLLA)]
    if not public:
        return ""
    text = " Kolla publishes its images for tests, without a security review"
    if any(release.nova <= _LAST_FROZEN for release in filter(None, map(_kolla_release, public))):
        text += ", and those of Zed to 2024.2 are frozen: they get no fixes"
    return f"{text}."


def _kolla_release(image: Reference) -> Release | None:
    name = image.tag.partition("-")[0] if image.repository.startswith(KOLLA) else None
    return next((release for release in RELEASES if release.name == name), None)


def _hosts(lists: Iterable[Iterable[str]]) -> list[str]:
    return sorted({host for hosts in lists for host in hosts})
