"""Helpers for Pulumi's outputs."""

from collections.abc import Mapping
from typing import TypeVar, cast

import pulumi

T = TypeVar("T")


def resolved(inputs: Mapping[str, pulumi.Input[T]]) -> pulumi.Output[dict[str, T]]:
    """Like `Output.all` with keywords, but an empty mapping stays a mapping."""
    return cast("pulumi.Output[dict[str, T]]", pulumi.Output.from_input(dict(inputs)))
