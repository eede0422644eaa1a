"""Serves ComputeFleet to Pulumi programs in other languages, as a remote component."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, get_args, get_origin

import pulumi
from pulumi.output import Unknown
from pulumi.provider import ConstructResult, Provider, main
from pydantic.alias_generators import to_camel

from novapool.cloud.connections import connections_from
from novapool.fleet import Fleet, FleetError, FleetSpec, fleet_from_data
from novapool.fleet.model import Model
from novapool.fleet.validation import suggestion
from novapool.resources import package_schema
from novapool.resources.fleet import ComputeFleet, ComputeFleetArgs, provider_setting
from novapool.resources.outputs import NO_SECRET, awaited, secret_keys
from novapool.resources.package_schema import FLEET, HOSTS_FILE, INPUTS, SETTINGS, bare
from novapool.resources.reporting import stop


def serve() -> None:
    """Runs until Pulumi ends the process."""
    version = metadata.version("novapool")
    main(_Components(version, json.dumps(package_schema.package_schema(version))), sys.argv[1:])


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
    given = {key: value for key, value in awaited(inputs).items() if value is not None}
    secret = (f"`{key}` {NO_SECRET}" for key in secret_keys(inputs.get("spec"), "spec"))
    if faults := [*_faults(given), *secret]:
        stop(faults)

    def setting(key: str) -> Any:
        provider, _, name = key.partition(":")
        return given[provider].get(name) if provider in given else provider_setting(key)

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
        fleet=_fleet_from_spec(given["spec"]) if "spec" in given else given["fleet"],
        secrets=secrets,
        kubernetes=kubernetes,
        openstack=openstack,
        protect=given.get("protect", True),
    )


def _faults(given: Mapping[str, Any]) -> Iterator[str]:
    """Not every language checks a program against the schema. No message quotes a value."""
    fleet = given.get("fleet")
    if ("fleet" in given) == ("spec" in given):
        yield "give either `fleet`, a fleet file's absolute path, or `spec`, the fleet itself"
    elif isinstance(fleet, str) and not Path(fleet).is_absolute():
        yield "`fleet` must be a fleet file's absolute path: a plugin runs in a folder of its own"
    for key, value in given.items():
        if key not in INPUTS:
            yield f"`{key}` is no input{suggestion(key, list(INPUTS))}"
        elif key in ("fleet", "protect"):
            yield from _mistyped(key, value, str if key == "fleet" else bool)
        elif not isinstance(value, dict):
            yield from _mistyped(key, value, dict)
        elif key != "spec":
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


def _fleet_from_spec(spec: Mapping[str, Any]) -> Fleet:
    data = {"version": 1, **_as_written(spec, FleetSpec)}
    if ("hosts" in data) == (HOSTS_FILE in data):
        stop([f"`spec` needs either `hosts` or `{HOSTS_FILE}`"])
    if HOSTS_FILE in data:
        data["hosts"] = data.pop(HOSTS_FILE)
    if faults := [
        f"`spec.{key}` must be an absolute path: a plugin runs in a folder of its own"
        for key, path in _paths(data)
        if isinstance(path, str) and not Path(path).is_absolute()
    ]:
        stop(faults)
    try:
        return fleet_from_data(data, name="spec")
    except FleetError as error:
        stop(error.problems)


def _as_written(value: Any, annotation: Any) -> Any:
    """With the fleet file's keys. The names in a map, such as labels, stay as they are."""
    kind = bare(annotation)
    if isinstance(value, Unknown):
        return pulumi.Output.from_input(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)  # Pulumi sends every number as a float.
    if get_origin(kind) is tuple:
        kind = bare(get_args(kind)[0])
    if isinstance(value, list):
        return [_as_written(item, kind) for item in value]
    if not isinstance(value, Mapping):
        return value
    if get_origin(kind) is None and issubclass(kind, Model):
        names = {to_camel(name): name for name in kind.model_fields}
        kinds = {name: field.annotation for name, field in kind.model_fields.items()}
        given = {names.get(key, key): item for key, item in value.items() if item is not None}
        return {name: _as_written(item, kinds.get(name, Any)) for name, item in given.items()}
    inner = get_args(kind)[1] if get_origin(kind) is dict else Any
    return {key: _as_written(item, inner) for key, item in value.items()}


def _paths(data: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    hosts = data["hosts"]
    yield from ((HOSTS_FILE, hosts), ("cpuMap", data.get("cpu_map")))
    for name, host in hosts.items() if isinstance(hosts, dict) else ():
        cpu = host.get("cpu") if isinstance(host, dict) else None
        yield from ((f"hosts.{name}.cpu", path) for path in (cpu if type(cpu) is list else [cpu]))
