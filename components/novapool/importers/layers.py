"""Lays the settings of several kinds of host out as `defaults` and named pools."""

import re
from collections.abc import Collection, Sequence
from typing import Any

POOL_LABEL = "adopted-pool"
"""Puts a host into its pool where none of its own labels does."""
NODE_CERTIFICATE = (
    "`libvirt.qemu_certificate: node` lets guests migrate between our pods and the present "
    "ones, and gives QEMU a key that is root on every host. After the hand-over remove it, "
    "and run `pulumi up` and `novapool rollout`"
)

_LONGEST_NAME = 50

Layer = dict[str, Any]


def shared_by(layers: Sequence[Layer], *, or_first: bool = False) -> Layer:
    """Mappings count key by key, as they do when a pool is laid over the defaults.

    With `or_first`, a key that all of them have with different values gets the first one's.
    """
    shared = {}
    for key, first in layers[0].items():
        values: list[Any] = [layer.get(key) for layer in layers]
        if all(value == first for value in values):
            shared[key] = first
        elif all(isinstance(value, dict) for value in values):
            if inner := shared_by(values, or_first=or_first):
                shared[key] = inner
        elif or_first and None not in values:
            shared[key] = first
    return shared


def beyond(shared: Layer, layer: Layer) -> Layer:
    return {
        key: beyond(shared[key], value) if isinstance(shared.get(key), dict) else value
        for key, value in layer.items()
        if key not in shared or shared[key] != value
    }


def slug(text: str) -> str:
    """As much of the text as a pool's name can hold."""
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:_LONGEST_NAME].rstrip("-")


def free_name(wanted: str, taken: Collection[str]) -> str:
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = f"{wanted[: _LONGEST_NAME - len(str(number)) - 1].rstrip('-')}-{number}"
    return name
