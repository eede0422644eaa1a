"""Writing and loading fleet files in tests."""

import pytest

from novapool.fleet import FleetError, load_fleet
from tests.fleets import CPUS

HEAD = "version: 1\nopenstack_release: 2025.1\n"
FLEET = f"""\
{HEAD}defaults:
  live_migration_interface: eth1
pools:
  epyc:
    match: {{processor: amd-epyc, fast: true}}
    vcpu_type: EPYC-Rome
hosts:
  cmp-1:
    labels: {{processor: amd-epyc, fast: "true"}}
    cpu: {CPUS}/rome.capabilities.xml
    versions: {{qemu: 8.10, microcode: 0x830107a}}
"""


def write(folder, content, name="fleet.yaml"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def load(folder, content):
    return load_fleet(write(folder, content))


def problems(folder, content):
    """Why the file is refused, one line each, with paths relative to the folder."""
    with pytest.raises(FleetError) as caught:
        load(folder, content)
    return [str(each).replace(f"{folder}/", "") for each in caught.value.problems]
