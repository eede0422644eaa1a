"""Which image a tag stands for, by the digests that `discover` has recorded."""

from collections import defaultdict
from collections.abc import Mapping

from novapool.fleet.images import Reference
from novapool.plan.memo import per_plan
from novapool.plan.migration.versions import numbers
from novapool.plan.model import Plan


@per_plan
def recorded_digests(plan: Plan) -> Mapping[str, Mapping[str, list[str]]]:
    """For each tag, the hosts by the digest that they run."""
    found = defaultdict[str, dict[str, list[str]]](dict)
    for host in plan.hosts.values():
        for tag, digest in host.facts.images.items():
            found[tag].setdefault(digest, []).append(host.name)
    return found


def pinned(plan: Plan, image: str) -> str:
    """The image with the digest that hosts run, if it has none and one is recorded.

    Of several, it takes the one beside the newest QEMU, to which every guest can migrate, and then
    the commonest.
    """
    digests = recorded_digests(plan).get(image)
    if not digests or Reference.of(image).digest:
        return image

    def rank(digest: str) -> tuple[tuple[int, ...], int, str]:
        qemu = max(numbers(plan.hosts[host].facts.versions.qemu) for host in digests[digest])
        return qemu, len(digests[digest]), digest

    return f"{image}@{max(digests, key=rank)}"
