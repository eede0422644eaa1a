"""What the pools' optional features put in a guest's way. A reason's kind is the feature's key."""

from collections.abc import Iterator

from novapool.fleet.features import FEATURES
from novapool.plan.migration.aspect import aspect
from novapool.plan.migration.kinds import HostKind
from novapool.plan.migration.reasons import Reason, blocker, note


@aspect(lambda kind: (kind.features, kind.nova))
def obstacles(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if not (source.features or destination.features):
        return
    ours, theirs = ({type(each): each for each in k.features} for k in (source, destination))
    nova = min(source.nova, destination.nova)
    for key, feature in FEATURES.items():
        if feature in ours or feature in theirs:
            here, there = (side.get(feature, feature.unset()) for side in (ours, theirs))
            for each in here.obstacles(there, nova):
                yield (blocker if each.blocks else note)(key, each.message)
