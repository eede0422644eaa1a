"""docs/runbooks.md, one runbook after the other, in the project of `make practice`."""

import re

import pytest

from lab import Lab, practice
from tests.manual import RUNBOOKS, follow

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def own_lab(tmp_path_factory):
    """Other tests deploy `prod` too."""
    lab = Lab.start(tmp_path_factory.mktemp("jobs-lab"))
    yield lab
    lab.stop()


@pytest.mark.parametrize("name", RUNBOOKS)
def test_a_runbook_works_after_the_others(own_lab, name):
    folder = practice.prepare(own_lab)
    for command in follow(RUNBOOKS[name], folder):
        extra = "--no-exec" if re.match("novapool (drain|rollout|status)", command.line) else ""
        if command.line.startswith("pulumi up"):
            practice.prepare(own_lab)
            extra = "--skip-preview"
        command.run(folder, own_lab.pulumi_environment(), extra)
