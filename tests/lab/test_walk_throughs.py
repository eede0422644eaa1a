"""docs/runbooks.md, one runbook after the other, in the project of `make practice`."""

import re
from contextlib import nullcontext

import pytest

from lab import Lab, practice
from tests.lab.readback import Readback
from tests.manual import RUNBOOKS, follow

pytestmark = pytest.mark.slow

# The host of a guest that the runbook must move.
GUESTS = {"Patch night": "prd-04", "Retire a rack": "prd-01", "Recover from a dead host": "prd-04"}


@pytest.fixture(scope="module")
def own_lab(tmp_path_factory):
    """Other tests deploy `prod` too."""
    lab = Lab.start(tmp_path_factory.mktemp("jobs-lab"))
    yield lab
    lab.stop()


@pytest.mark.parametrize("name", RUNBOOKS)
def test_a_runbook_works_after_the_others(own_lab, name):
    folder, live, host = practice.prepare(own_lab), Readback(own_lab, "prod"), GUESTS.get(name)
    with live.server(host=host) if host else nullcontext() as server:
        for command in follow(RUNBOOKS[name], folder):
            asks_libvirt = re.match("novapool (?!discover).*--stack", command.line)
            extra = "--no-exec" if asks_libvirt else ""
            if command.line.startswith("pulumi up"):
                practice.prepare(own_lab)
                extra = "--skip-preview"
            command.run(folder, own_lab.pulumi_environment(), extra)
        if server:
            now = live.cloud.compute.get_server(server.id)
            assert (now.status, now.compute_host == host) == ("ACTIVE", False)
