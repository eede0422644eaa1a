"""The multi-language package's schema. One that is inferred from types cannot mark secrets."""

import datetime
from dataclasses import fields
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from novapool.cloud.connections import OpenStackLogin
from novapool.fleet import FleetSpec, Provider
from novapool.fleet.model import Model
from novapool.fleet.validation import models_below

FLEET = "novapool:index:ComputeFleet"
HOSTS_FILE = "hostsFile"
"""Not every language has unions, so the path that `hosts` may be has a key of its own."""

_SCALARS = {
    str: "string",
    datetime.date: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
}
_TEXT = {"type": "string"}
_CONFIDENTIAL = ("kubeconfig", "password", "applicationCredentialSecret")

SETTINGS = {
    "kubernetes": ("kubeconfig", "context"),
    "openstack": (
        *("cloud", "region", "endpointType", "cacertFile"),
        *(to_camel(field.name) for field in fields(OpenStackLogin)),
    ),
}
"""The keys of each connection, named as its provider names them."""


def _map_of(values: dict[str, Any], description: str) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": values, "description": description}


def _connection(provider: str) -> str:
    return f"novapool:index:{provider.title()}Connection"


def _token(model: type[Model]) -> str:
    # Every SDK has a `Provider` of its own.
    return f"novapool:index:{'PlacementProvider' if model is Provider else model.__name__}"


INPUTS: dict[str, dict[str, Any]] = {
    "fleet": {**_TEXT, "plain": True, "description": "The fleet file's absolute path."},
    "spec": {
        "$ref": f"#/types/{_token(FleetSpec)}",
        "description": "The fleet and its pools, instead of a file.",
    },
    "secrets": {**_map_of(_TEXT, "The secrets that the fleet file names."), "secret": True},
    **{
        provider: {
            "$ref": f"#/types/{_connection(provider)}",
            "description": f"By default the stack's `{provider}:` settings, then the environment.",
        }
        for provider in SETTINGS
    },
    "protect": {
        "type": "boolean",
        "plain": True,
        "description": "False lets `pulumi destroy` through. By default it is refused.",
    },
}
OUTPUTS: dict[str, dict[str, Any]] = {
    "namespace": {**_TEXT, "description": "The pods' namespace, if the fleet has pods."},
    "pools": _map_of({"type": "integer"}, "How many hosts each pool has."),
    "groups": _map_of({"type": "integer"}, "How many hosts each CPU group has."),
    "zones": _map_of({"type": "integer"}, "How many hosts each availability zone has."),
    "aggregates": _map_of(_TEXT, "Each aggregate's id, by its name."),
    "flavors": _map_of(_TEXT, "Each flavor's id, by its name."),
    "controlPlane": {
        "$ref": "pulumi.json#/Any",
        "description": "What the control plane must have set, as `novapool control-plane --json`.",
    },
    "waiting": {
        "type": "array",
        "items": _TEXT,
        "description": "The hosts that join an aggregate only on a later `up`.",
    },
}


def package_schema(version: str) -> dict[str, Any]:
    types = {
        _connection(provider): {
            "type": "object",
            "properties": {
                key: {
                    **_TEXT,
                    "secret": key in _CONFIDENTIAL,
                    "description": f"As `{provider}:{key}`.",
                }
                for key in keys
            },
        }
        for provider, keys in SETTINGS.items()
    }
    fleet = {
        "isComponent": True,
        "description": "Everything that a fleet file describes.",
        "inputProperties": INPUTS,
        "properties": OUTPUTS,
        "required": [key for key in OUTPUTS if key != "namespace"],
    }
    languages = ("csharp", "go", "java", "nodejs", "python")
    return {
        "name": "novapool",
        "version": version,
        "description": "OpenStack compute pools on Kubernetes that know their CPUs",
        "types": types | _spec_types(),
        "resources": {FLEET: fleet},
        "language": {language: {"respectSchemaVersion": True} for language in languages},
    }


def bare(annotation: Any) -> Any:
    """A key's type without its validators and its `| None`."""
    wrapped = get_origin(annotation) in (Annotated, Union, UnionType)
    return bare(get_args(annotation)[0]) if wrapped else annotation


def _spec_types() -> dict[str, dict[str, Any]]:
    types: dict[str, dict[str, Any]] = {}
    for model in models_below(FleetSpec):
        keys = {to_camel(name): field for name, field in model.model_fields.items()}
        types[_token(model)] = {
            "type": "object",
            "properties": {key: _property(field) for key, field in keys.items()},
            "required": [key for key, field in keys.items() if field.is_required()],
        }
    spec = types[_token(FleetSpec)]
    spec["required"].remove("hosts")
    spec["properties"]["hosts"]["description"] = f"The hosts, unless `{HOSTS_FILE}` is given."
    spec["properties"][HOSTS_FILE] = {**_TEXT, "description": "The hosts file's absolute path."}
    return types


def _property(field: FieldInfo) -> dict[str, Any]:
    kind, description = bare(field.annotation), field.description or ""
    if get_origin(kind) is Literal:
        description += f" One of {', '.join(f'`{choice}`' for choice in get_args(kind))}."
    return {**_type(kind), "description": description}


def _type(annotation: Any) -> dict[str, Any]:
    kind = bare(annotation)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is dict:
        return {"type": "object", "additionalProperties": _type(arguments[1])}
    if origin is tuple:
        return {"type": "array", "items": _type(arguments[0])}
    if origin is Literal:
        return _type(type(arguments[0]))
    if kind is Any:
        return {"$ref": "pulumi.json#/Any"}
    return {"type": _SCALARS[kind]} if kind in _SCALARS else {"$ref": f"#/types/{_token(kind)}"}
