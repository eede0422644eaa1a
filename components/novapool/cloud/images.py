"""Which builds of an image the pods really run. A tag can be moved to another at any time."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from novapool.cloud.cluster import Cluster, Json
from novapool.fleet.images import Reference, libvirt_image
from novapool.plan import Finding, Plan, Severity
from novapool.render import labels

# containerd gives an image from an archive a repository of this name, which no registry has.
_IMPORTED = re.compile(r"(^|/)import-\d{4}-\d\d-\d\d$")


@dataclass(frozen=True)
class PodImage:
    name: str
    """As the pod's spec has it."""
    digest: str | None = None
    """Its repository's, where the kubelet reports one."""

    @property
    def pinned(self) -> str:
        return f"{Reference.of(self.name).name}@{self.digest}" if self.digest else self.name

    def is_build(self, name: str) -> bool:
        """Whether a pod that names this image would, for all that is known, run the same."""
        digests = {self.digest, Reference.of(self.name).digest} - {None, ""}
        return name == self.name or Reference.of(name).digest in digests


def image_of(pod: Json) -> PodImage:
    """The main container's."""
    main = pod["spec"]["containers"][0]
    for each in pod.get("status", {}).get("containerStatuses", ()):
        repository, _, digest = each.get("imageID", "").partition("@")
        pulled = digest.startswith("sha256:") and not _IMPORTED.search(repository)
        if each["name"] == main["name"] and pulled:
            return PodImage(main["image"], digest)
    return PodImage(main["image"])


def unpinned_newcomers(plan: Plan, cluster: Cluster, new: Collection[str]) -> Iterator[Finding]:
    """`new` holds the hosts that get our pods for the first time."""
    fleet = plan.fleet
    tag = libvirt_image(fleet)
    if not new or "@" in tag:
        return
    ours = {labels.FLEET_LABEL: fleet.name, labels.COMPONENT_LABEL: labels.LIBVIRT}
    images = map(image_of, cluster.pods(fleet.namespace, ours))
    builds = Counter(each for each in images if each.name == tag and each.digest)
    if not builds:
        return
    usual = min(builds, key=lambda each: (-builds[each], each.pinned))
    mixed = f" That is the most common of {len(builds)} builds." if len(builds) > 1 else ""
    yield Finding(
        "image-drift",
        Severity.ERROR,
        f"new hosts would pull whatever the tag {tag} names today, which can be another QEMU than "
        "the other hosts run; guests might then not migrate back from them",
        tuple(sorted(new)),
        remedy=f"Under `kubernetes.images`, set `libvirt: {usual.pinned}`.{mixed} It restarts no "
        "libvirt pod.",
        location=fleet.locate("kubernetes", "images", "libvirt"),
    )
