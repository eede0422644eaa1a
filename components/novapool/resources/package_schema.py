"""The multi-language package's schema. One that is inferred from types cannot mark secrets."""

from dataclasses import fields
from datetime import date
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from novapool.cloud.connections import OpenStackLogin
from novapool.fleet import FleetSpec, Provider
from novapool.fleet.validation import models_below

FLEET = "novapool:index:ComputeFleet"
HOSTS_FILE = "hostsFile"
"""Not every language has unions, so the path that `hosts` may be has a key of its own."""

_SCALARS = {str: "string", date: "string", int: "integer", float: "number", bool: "boolean"}
_CONFIDENTIAL = ("kubeconfig", "password", "applicationCredentialSecret")
SETTINGS = {
    "kubernetes": ("kubeconfig", "context"),
    "openstack": (
        *("cloud", "region", "endpointType", "cacertFile", "cert", "key"),
        *(to_camel(field.name) for field in fields(OpenStackLogin)),
    ),
}
"""The keys of each connection, named as its provider names them."""


def bare(annotation: Any) -> Any:
    """A key's type without its validators and its `| None`."""
    wrapped = get_origin(annotation) in (Annotated, Union, UnionType)
    return bare(get_args(annotation)[0]) if wrapped else annotation


def _token(model: type) -> str:
    # Every SDK has a `Provider` of its own.
    return f"novapool:index:{'PlacementProvider' if model is Provider else model.__name__}"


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
    if isinstance(kind, str):
        return {"$ref": f"#/types/{kind}"}
    return {"type": _SCALARS[kind]} if kind in _SCALARS else _type(_token(kind))


def _key(kind: Any, description: str, **marks: bool) -> dict[str, Any]:
    """`kind` is a Python type, or the token of one of the package's."""
    return {**_type(kind), "description": description, **marks}


_CONNECTIONS = {provider: f"novapool:index:{provider.title()}Connection" for provider in SETTINGS}
INPUTS = {
    "fleet": _key(str, "The fleet file's absolute path.", plain=True),
    "spec": _key(FleetSpec, "The fleet and its pools, instead of a file."),
    "secrets": _key(dict[str, str], "The secrets that the fleet file names.", secret=True),
    **{
        name: _key(token, f"By default the stack's `{name}:` settings, then the environment.")
        for name, token in _CONNECTIONS.items()
    },
    "protect": _key(
        bool, "False lets `pulumi destroy` through. By default it is refused.", plain=True
    ),
}
OUTPUTS = {
    "namespace": _key(str, "The pods' namespace, if the fleet has pods."),
    "pools": _key(dict[str, int], "How many hosts each pool has."),
    "groups": _key(dict[str, int], "How many hosts each CPU group has."),
    "zones": _key(dict[str, int], "How many hosts each availability zone has."),
    "aggregates": _key(dict[str, str], "Each aggregate's id, by its name."),
    "flavors": _key(dict[str, str], "Each flavor's id, by its name."),
    "controlPlane": _key(
        Any, "What the control plane must have set, as `novapool control-plane --json`."
    ),
    "waiting": _key(tuple[str, ...], "The hosts that join an aggregate only on a later `up`."),
}


def package_schema(version: str) -> dict[str, Any]:
    types = {}
    for provider, keys in SETTINGS.items():
        described = {k: _key(str, f"As `{provider}:{k}`.", secret=k in _CONFIDENTIAL) for k in keys}
        types[_CONNECTIONS[provider]] = {"type": "object", "properties": described}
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
    spec["properties"][HOSTS_FILE] = _key(str, "The hosts file's absolute path.")
    return types


def _property(field: FieldInfo) -> dict[str, Any]:
    kind, description = bare(field.annotation), field.description or ""
    if get_origin(kind) is Literal:
        description += f" One of {', '.join(f'`{choice}`' for choice in get_args(kind))}."
    return _key(kind, description)
