"""A Pulumi resource as plain data, in which any value may be unknown."""

import base64
import binascii
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

from novapool.fleet import Location


class Unknown(Enum):
    VALUE = "unknown"


UNKNOWN = Unknown.VALUE
"""Stands for a value that Pulumi learns only during `up`."""

AGGREGATE = "openstack:compute/aggregateV2:AggregateV2"
ALL_KEYS = "*"
"""The key under which `files` holds data whose keys are not known either."""


@dataclass(frozen=True, eq=False)
class Resource:
    type: str
    urn: str
    props: Mapping[str, Any]

    @property
    def kind(self) -> str:
        """The Kubernetes kind, also of a patch; empty for another provider's resource."""
        if not self.type.startswith("kubernetes:"):
            return ""
        return self.type.rpartition(":")[2].removesuffix("Patch")

    @property
    def is_patch(self) -> bool:
        return self.type.endswith("Patch")

    @property
    def name(self) -> str:
        """The object's own name where it is known, else Pulumi's."""
        own = self.get("metadata", "name") if self.kind else self.get("name")
        return own if isinstance(own, str) else self.urn.rpartition("::")[2]

    @property
    def location(self) -> Location:
        return Location(self.urn)

    def __str__(self) -> str:
        return f"{self.kind or 'aggregate'} {self.name}"

    def get(self, *path: str) -> Any:
        return dig(self.props, *path)

    @cached_property
    def files(self) -> Mapping[str, str | Unknown]:
        """The contents of a ConfigMap or Secret, decoded."""
        fields = ("data", "stringData") if self.kind == "Secret" else ("binaryData", "data")
        found: dict[str, str | Unknown] = {}
        for field, encoded in zip(fields, (True, False), strict=True):
            if (values := self.get(field)) is UNKNOWN:
                found[ALL_KEYS] = UNKNOWN
            for key, value in mapping(values).items():
                if not isinstance(value, str):
                    found[key] = UNKNOWN
                else:
                    found[key] = _decoded(value) if encoded else value
        return found


def dig(value: Any, *path: str) -> Any:
    """The value at a path: None if it is absent, UNKNOWN if any step is."""
    for key in path:
        if value is UNKNOWN:
            break
        value = value.get(key) if isinstance(value, dict) else None
    return value


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def holds_unknown(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return any(map(holds_unknown, value)) if isinstance(value, list) else value is UNKNOWN


def _decoded(text: str) -> str | Unknown:
    try:
        return base64.b64decode(text).decode(errors="replace")
    except (binascii.Error, ValueError):
        return UNKNOWN
