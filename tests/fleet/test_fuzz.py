import shutil
from pathlib import Path

import pytest

from novapool.fleet import FleetError, load_fleet
from novapool.importers.conversion import fleet_text
from novapool.importers.mosk import Given, convert
from novapool.plan import build_plan
from novapool.rules import check
from tests.fleet.files import load, write
from tests.fleet.mutations import mutations
from tests.fleets import TODAY

HERE = Path(__file__).parent
ROUNDS = 150


@pytest.mark.parametrize("name", ["fleet.yaml", "hosts.yaml"])
def test_a_damaged_fleet_is_checked_or_refused(tmp_path, name):
    shutil.copytree(HERE / "stored" / "v1", tmp_path, dirs_exist_ok=True)
    outcomes = set()
    for text in mutations((tmp_path / name).read_text(), seed=1, count=ROUNDS):
        write(tmp_path, text, name)
        try:
            check(build_plan(load_fleet(tmp_path / "fleet.yaml")), TODAY)
            outcomes.add("checked")
        except FleetError as error:
            outcomes.add("refused" if error.problems else "refused without a cause")
    assert outcomes == {"checked", "refused"}


@pytest.mark.parametrize("name", ["osdpl.yaml", "nodes.yaml"])
def test_a_damaged_mosk_file_is_refused_or_gives_a_fleet_that_loads(tmp_path, name):
    shutil.copytree(HERE / "mosk", tmp_path, dirs_exist_ok=True)
    outcomes = set()
    for text in mutations((tmp_path / name).read_text(), seed=2, count=ROUNDS):
        write(tmp_path, text, name)
        try:
            said = fleet_text(convert(tmp_path / "osdpl.yaml", tmp_path / "nodes.yaml", Given()))
        except FleetError as error:
            said = str(error)
            outcomes.add("refused")
        else:
            assert load(tmp_path, said).hosts
            outcomes.add("converted")
        assert "CANARY" not in said
    assert outcomes == {"converted", "refused"}
