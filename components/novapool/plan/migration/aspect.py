"""An aspect is one independent test of a migration, with the facts that it reads."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from novapool.plan.migration.kinds import HostKind
from novapool.plan.migration.reasons import Reason

Test = Callable[[HostKind, HostKind], Iterable[Reason]]
Facts = Callable[[HostKind], Hashable]


@dataclass(frozen=True)
class Aspect:
    """Kinds with equal facts must get equal reasons, because `Paths` tests only one of them."""

    test: Test
    of_source: Facts
    of_destination: Facts


def aspect(of_source: Facts, of_destination: Facts | None = None) -> Callable[[Test], Aspect]:
    """Makes a test an aspect. Given one function, it reads the same facts of both hosts."""
    return lambda test: Aspect(test, of_source, of_destination or of_source)
