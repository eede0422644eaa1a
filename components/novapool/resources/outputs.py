"""Waits for the values of Pulumi's Outputs, and puts them into a fleet."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import pulumi
from pulumi.output import UNKNOWN, contains_unknowns
from pulumi.runtime.sync_await import _sync_await

from novapool.fleet import Fleet, FleetError, FleetSpec, Problem, load_fleet
from novapool.fleet.fleet import ByPath

T = TypeVar("T")
NO_SECRET = (
    "is a secret Output, but a fleet's values are stored in plain text; if it is no secret, "
    "pass it through `pulumi.Output.unsecret`"
)


def resolved(inputs: Mapping[str, pulumi.Input[T]]) -> pulumi.Output[dict[str, T]]:
    """Like `Output.all` with keywords, but an empty mapping stays a mapping."""
    return cast("pulumi.Output[dict[str, T]]", pulumi.Output.from_input(dict(inputs)))


def awaited(value: Any) -> Any:
    """Waits for each Output within `value`. In a preview, some may be `Unknown`."""
    if isinstance(value, pulumi.Output):
        known = _sync_await(value.is_known())
        inner = _sync_await(value.future(with_unknowns=True))
        return awaited(inner) if known or isinstance(inner, Mapping | list) else UNKNOWN
    if isinstance(value, Mapping):
        return {key: awaited(item) for key, item in value.items()}
    return [awaited(item) for item in value] if isinstance(value, list) else value


def secret_keys(value: Any, key: str) -> Iterator[str]:
    """The dotted key of each secret Output within `value`, whose own key is `key`."""
    if isinstance(value, pulumi.Output):
        if _sync_await(value.is_secret()):
            yield key
        else:
            yield from secret_keys(_sync_await(value.future(with_unknowns=True)), key)
    elif isinstance(value, Mapping | list):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from secret_keys(item, f"{key}.{name}")


def load_with_endpoints(source: FleetSpec | Fleet | Path | str) -> Fleet:
    """The fleet with its Outputs' values, which are checked like any others.

    In a preview, an endpoint that a resource is yet to make keeps its stand-in. An unknown value
    in its place would hide all of nova.conf from the diff and from the policies.
    """
    fleet = source if isinstance(source, Fleet) else load_fleet(source)
    values: ByPath = {}
    problems = []
    for path, output in fleet.outputs.items():
        at, key, value = fleet.locate(*path), ".".join(map(str, path)), awaited(output)
        if any(secret_keys(output, key)):
            problems.append(Problem(at, f"{key}: {NO_SECRET}"))
        elif not contains_unknowns(value):
            values[path] = value
        elif pulumi.runtime.is_dry_run():
            pulumi.log.warn(f"{at}: {key} is not known before `up`; this preview has a stand-in")
        else:
            remedy = "deploy what it comes from first, or add that to `--target`"
            problems.append(Problem(at, f"{key}: is still not known; {remedy}"))
    if problems:
        raise FleetError(problems)
    return fleet.with_endpoints(values) if values else fleet
