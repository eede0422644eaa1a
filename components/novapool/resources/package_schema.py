"""The multi-language package's schema. One that is inferred from types cannot mark secrets."""

from dataclasses import fields
from typing import Any

from pydantic.alias_generators import to_camel

from novapool.cloud.connections import OpenStackLogin

FLEET = "novapool:index:ComputeFleet"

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


INPUTS: dict[str, dict[str, Any]] = {
    "fleet": {**_TEXT, "plain": True, "description": "The fleet file's absolute path."},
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
        "requiredInputs": ["fleet"],
        "properties": OUTPUTS,
        "required": [key for key in OUTPUTS if key != "namespace"],
    }
    languages = ("csharp", "go", "java", "nodejs", "python")
    return {
        "name": "novapool",
        "version": version,
        "description": "OpenStack compute pools on Kubernetes that know their CPUs",
        "types": types,
        "resources": {FLEET: fleet},
        "language": {language: {"respectSchemaVersion": True} for language in languages},
    }
