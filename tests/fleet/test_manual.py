import re

from novapool.fleet import document
from novapool.fleet.schema import FleetFile
from novapool.fleet.validation import models_in
from novapool.plan import build_plan
from scripts.generate_schema import key_reference, keys_of
from tests.fleet.files import load, write
from tests.fleets import CPUS, ROOT

MANUAL = (ROOT / "docs" / "fleet-file.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)


def test_the_key_reference_is_current():
    assert MANUAL.endswith(key_reference()), "run scripts/generate_schema.py"


def test_every_key_that_takes_a_value_is_described():
    values = [key for key in keys_of(FleetFile) if not any(models_in(key.field.annotation))]
    assert [key.path for key in values if not key.field.description] == []


def test_the_examples_load(tmp_path):
    name = "rome.domcapabilities.xml"
    write(tmp_path, (CPUS / name).read_text(), f"cpus/{name}")
    whole, *parts = EXAMPLES
    assert build_plan(load(tmp_path, whole)).hosts["cmp-001"].pool == "epyc"
    for part in parts:
        rest = whole.partition("hosts:")[0] if part.startswith("hosts:") else whole
        assert getattr(load(tmp_path, rest + part).spec, part.partition(":")[0])


def test_the_limits_are_the_loaders():
    assert f"| {document.MAX_BYTES >> 20} MiB |" in MANUAL
    assert f"| {document.MAX_DEPTH} levels |" in MANUAL
    assert f"| {document.MAX_ALIASED_VALUES:,} " in MANUAL
