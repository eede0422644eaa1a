"""Serves ComputeFleet to Pulumi programs in other languages, as a remote component."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import pulumi
from pulumi.output import UNKNOWN, Unknown
from pulumi.provider import ConstructResult, Provider, main
from pulumi.runtime.sync_await import _sync_await
from pydantic.alias_generators import to_camel

from novapool.cloud.connections import connections_from
from novapool.fleet.validation import suggestion
from novapool.resources.fleet import ComputeFleet, ComputeFleetArgs, provider_setting
from novapool.resources.package_schema import FLEET, INPUTS, SETTINGS, package_schema
from novapool.resources.reporting import stop


def serve() -> None:
    """Runs until Pulumi ends the process."""
    version = metadata.version("novapool")
    main(_Components(version, json.dumps(package_schema(version))), sys.argv[1:])


class _Components(Provider):
    def construct(
        self,
        name: str,
        resource_type: str,
        inputs: pulumi.Inputs,
        options: pulumi.ResourceOptions | None = None,
    ) -> ConstructResult:
        with _without_traceback():
            if resource_type != FLEET:
                stop([f"this package has no {resource_type}, only {FLEET}"])
            fleet = ComputeFleet(name, fleet_args(inputs), options)

        async def concluded_urn() -> str | None:
            # A plugin waits only for what it returns, so a failed rollout would go unnoticed.
            with _without_traceback():
                await fleet.concluded.future()
            return await fleet.urn.future()

        urn: Any = concluded_urn()
        return ConstructResult(urn, {to_camel(key): item for key, item in fleet.outputs.items()})


@contextmanager
def _without_traceback() -> Iterator[None]:
    """A plugin reports every other kind of exception with its traceback."""
    try:
        yield
    except pulumi.RunError as error:
        pulumi.log.error(str(error))
        raise pulumi.InputPropertiesError("novapool has stopped at the errors above", []) from None


def fleet_args(inputs: pulumi.Inputs) -> ComputeFleetArgs:
    """The fleet reads the cluster and Nova before it registers anything, so it needs values."""
    given = {key: value for key, value in _values(inputs).items() if value is not None}
    if faults := list(_faults(given)):
        stop(faults)

    def setting(key: str) -> str | None:
        provider, _, name = key.partition(":")
        value: str | None = (
            given[provider].get(name) if provider in given else provider_setting(key)
        )
        return value

    try:
        kubernetes, openstack = connections_from(setting)
    except ValueError as error:
        stop([error])
    # An unknown secret is one that another resource of this update is yet to make.
    later = pulumi.Output.from_input(inputs.get("secrets"))
    secrets = {
        name: later[name] if isinstance(value, Unknown) else value
        for name, value in given.get("secrets", {}).items()
    }
    return ComputeFleetArgs(
        fleet=given["fleet"],
        secrets=secrets,
        kubernetes=kubernetes,
        openstack=openstack,
        protect=given.get("protect", True),
    )


def _values(value: Any) -> Any:
    """Outputs arrive resolved, so nothing is waited for. One may be `Unknown` in a preview."""
    if isinstance(value, pulumi.Output):
        known = _sync_await(value.is_known())
        inner = _sync_await(value.future(with_unknowns=True))
        return _values(inner) if known or isinstance(inner, Mapping) else UNKNOWN
    if isinstance(value, Mapping):
        return {key: _values(item) for key, item in value.items()}
    return value


def _faults(given: Mapping[str, Any]) -> Iterator[str]:
    """Not every language checks a program against the schema. No message quotes a value."""
    fleet = given.get("fleet", "")
    if isinstance(fleet, str) and not Path(fleet).is_absolute():
        yield "`fleet` must be a fleet file's absolute path: a plugin runs in a folder of its own"
    for key, value in given.items():
        if key not in INPUTS:
            yield f"`{key}` is no input{suggestion(key, list(INPUTS))}"
        elif key in ("fleet", "protect"):
            yield from _mistyped(key, value, str if key == "fleet" else bool)
        elif not isinstance(value, dict):
            yield from _mistyped(key, value, dict)
        else:
            for name, item in value.items():
                if key in SETTINGS and name not in SETTINGS[key]:
                    yield f"`{key}.{name}` is no input{suggestion(name, list(SETTINGS[key]))}"
                elif item is not None and not (key == "secrets" and isinstance(item, Unknown)):
                    yield from _mistyped(f"{key}.{name}", item, str)


def _mistyped(key: str, value: Any, kind: type) -> Iterator[str]:
    if isinstance(value, Unknown):
        yield f"`{key}` is not known before `up`; create what it comes from first"
    elif not isinstance(value, kind):
        meaning = {str: "text", bool: "true or false", dict: "a mapping"}[kind]
        yield f"`{key}` must be {meaning}"
