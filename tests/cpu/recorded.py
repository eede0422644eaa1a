"""Real CPUs with libvirt's and Nova's own answers, from a folder beside the repository."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from novapool.cpu import Catalogues, GuestCpu, HostCpu, identify, read_description

SHARED = Path(__file__).resolve().parents[3] / "shared"
CPUS = SHARED / "cpus"

needs_recordings = pytest.mark.skipif(
    not (CPUS / "expected.json").exists(), reason=f"the recorded CPUs are not at {CPUS}"
)


@cache
def expected() -> Any:
    return json.loads((CPUS / "expected.json").read_text())


def measured() -> list[str]:
    """The CPUs for which KVM's offer was recorded."""
    return [name for name, host in expected()["hosts"].items() if "hypervisor" in host]


def from_files(*files: str, libvirt: str | None = None) -> HostCpu:
    return identify([read_description(CPUS / f) for f in files], libvirt, Catalogues.builtin())


@cache
def host(name: str, *folders: str) -> HostCpu:
    """A CPU as these folders describe it. `best` is domcapabilities, or else the hypervisor CPU."""
    replayed = (CPUS / f"domcapabilities-replayed/{name}.xml").exists()
    best = "domcapabilities-replayed" if replayed else "hypervisor-cpu"
    stems = [f"{best if folder == 'best' else folder}/{name}" for folder in folders]
    return from_files(*(f"{s}.xml" if (CPUS / f"{s}.xml").exists() else f"{s}.json" for s in stems))


def setting(case: dict[str, Any]) -> GuestCpu:
    mode = case.get("cpu_mode", "custom")
    return GuestCpu(mode, tuple(case["cpu_models"]), tuple(case["extra_flags"]))
