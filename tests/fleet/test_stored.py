"""Fleet files live in people's repositories, so the ones in stored/ must open in every release."""

import json
from pathlib import Path

import pytest

from novapool.fleet import load_fleet
from novapool.fleet.schema import FleetFile
from novapool.fleet.settings import Settings
from scripts.generate_schema import keys_of

FOLDERS = sorted((Path(__file__).parent / "stored").iterdir())


def stated(folder):
    return load_fleet(folder / "fleet.yaml").spec.model_dump(mode="json", exclude_unset=True)


def holds(data, steps):
    if not steps:
        return True
    if isinstance(data, list):
        return any(holds(item, steps) for item in data)
    if not isinstance(data, dict):
        return False
    keys = data if steps[0] == "NAME" else data.keys() & {steps[0].removesuffix("[]")}
    return any(holds(data[key], steps[1:]) for key in keys)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_file_means_what_it_meant(folder):
    assert stated(folder) == json.loads((folder / "loaded.json").read_text())


def test_every_key_is_in_a_stored_file():
    fleets = [stated(folder) for folder in FOLDERS]
    layers = [each for f in fleets for each in (f.get("defaults"), *f.get("pools", {}).values())]
    settings = {key.path for key in keys_of(Settings)}
    unused = [path for path in settings if not holds(layers, path.split("."))]
    for key in keys_of(FleetFile):
        shared = key.path.removeprefix("defaults.").removeprefix("pools.NAME.") in settings
        if not shared and not holds(fleets, key.path.split(".")):
            unused.append(key.path)
    assert not unused, "add a folder to tests/fleet/stored with a file that uses the new keys"
