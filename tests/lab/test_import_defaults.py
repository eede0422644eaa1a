"""The defaults by which the importers tell whether an option differs are those of the real Nova."""

import json
import subprocess
from pathlib import Path

import pytest

from novapool.fleet.nova_options import registry
from novapool.fleet.releases import find_release
from novapool.readback.differences import NOVA_DEFAULTS
from tests.lab.novas import NOVAS

PROGRAM = """
import json, runpy, sys
reader = runpy.run_path(sys.argv[1])
reader["register_libraries"]()
conf = reader["CONF"]
conf([], default_config_files=[], default_config_dirs=[])
places = json.load(sys.stdin)
print(json.dumps([(conf if s == "DEFAULT" else conf[s])[name] for s, name in places]))
"""


@pytest.mark.parametrize("release", NOVAS)
def test_the_defaults_are_novas(release):
    known = registry(find_release(release).nova)
    ours = {place: value for place, value in NOVA_DEFAULTS.items() if known.find(place)}
    command = [NOVAS[release](), "-I", "-c", PROGRAM, Path(__file__).with_name("nova_reader.py")]
    done = subprocess.run(command, input=json.dumps([*ours]), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    real = [str(value).lower() for value in json.loads(done.stdout)]
    assert dict(zip(ours, real, strict=True)) == ours
