"""A key whose value was deleted or commented out is refused, or means the same as no key."""

from typing import Annotated

import pytest
from pydantic import TypeAdapter, ValidationError

from novapool.fleet.schema import FleetFile
from novapool.fleet.validation import models_below
from tests.fleet.files import HEAD, load, problems


def test_no_key_without_a_value_means_something_else_than_its_default():
    differing = []
    for model in models_below(FleetFile):
        for key, field in model.model_fields.items():
            try:
                empty = TypeAdapter(Annotated[field.annotation, field]).validate_python(None)
            except ValidationError:
                continue
            if empty != field.get_default(call_default_factory=True):
                differing.append(key)
    # The loader refuses the first. The second is turned on by being named.
    assert differing == ["hosts", "cert_manager"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("manage_pods:\n#  - a\n", "manage_pods: is empty; write `all`, `none`"),
        ("manage_pods: ~\n", "manage_pods: is empty"),
        ("manage_pods: ''\n", "must be a host name"),
        ("manage_pods:\n  -\n", "must be text"),
        ("defaults: {pci: {devices: {}}}\n", "for no items, write `[]`"),
        ("defaults: {pod: {tolerations: {}}}\n", "for no items, write `[]`"),
        ("zones: {by: label, label: ' '}\n", "holds only spaces"),
        ("aggregates: {old: {zone: ' '}}\n", "holds only spaces"),
    ],
)
def test_an_empty_value_that_would_change_the_fleet_is_refused(tmp_path, text, words):
    assert words in str(problems(tmp_path, f"{HEAD}hosts: {{a: }}\n{text}"))


def test_an_empty_list_is_written_on_purpose(tmp_path):
    assert not load(tmp_path, f"{HEAD}hosts: {{a: }}\nmanage_pods: []\n").manages_pods
