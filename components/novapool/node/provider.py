"""Adds the pool's own traits and resource classes to the provider file that `identity` wrote.

Nova refuses a second file for the same provider.
"""

from __future__ import annotations

import json

from . import layout
from .pod import Pod


def run(pod: Pod, traits: list[str], inventories: dict[str, dict[str, float]]) -> None:
    file = f"{layout.PROVIDERS}/novapool.yaml"
    document = json.loads(pod.path(file).read_bytes())
    (provider,) = document["providers"]
    provider["traits"]["additional"] += traits
    if inventories:
        provider["inventories"] = {"additional": [inventories]}
    pod.write(file, json.dumps(document, indent=2) + "\n")
