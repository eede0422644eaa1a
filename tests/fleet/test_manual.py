import pytest
import yaml

from novapool.fleet.schema import FleetFile
from novapool.fleet.validation import models_in
from novapool.plan import build_plan
from scripts.generate_schema import PAGE, key_reference, keys_of
from tests.fleet.files import load, write
from tests.fleets import CPUS
from tests.manual import DOCS, blocks

PAGES = ["fleet-file", "reviewing", "deploying", "pods", "tls", "operating", "adopting"]


def yaml_examples(page):
    """Fleets and parts of fleets, which is all but the example for pre-commit."""
    text = (DOCS / f"{page}.md").read_text(encoding="utf-8")
    return [block for kind, block in blocks(text) if kind == "yaml" and "repos:" not in block]


EXAMPLES = [example for page in PAGES for example in yaml_examples(page)]


def test_the_key_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == key_reference(), "run scripts/generate_schema.py"


def test_every_key_that_takes_a_value_is_described():
    values = [key for key in keys_of(FleetFile) if not any(models_in(key.field.annotation))]
    assert [key.path for key in values if not key.field.description] == []


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_load_as_parts_of_the_first(page, tmp_path):
    name = "rome.domcapabilities.xml"
    write(tmp_path, (CPUS / name).read_text(), f"cpus/{name}")
    whole, *parts = map(yaml.safe_load, [EXAMPLES[0], *yaml_examples(page)])
    assert parts
    for part in parts:
        plan = build_plan(load(tmp_path, yaml.dump(whole | part)))
        assert part.keys() <= plan.fleet.spec.model_fields_set
