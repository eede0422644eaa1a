"""docs/jobs, one page after the other, on the `prod` stack."""

import re

import pytest

from lab import Lab
from tests.lab.stack import SECRETS, Stack
from tests.manual import PAGES, commit_project, follow

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """In a lab of its own, since other tests deploy `prod` too."""
    lab = Lab.start(tmp_path_factory.mktemp("jobs-lab"))
    try:
        secrets = dict.fromkeys(("ceph_key", "cinder_ceph_key", "neutron_password"), "c2VjcmV0")
        stack = Stack(lab, tmp_path_factory.mktemp("jobs"), "prod").init(SECRETS | secrets)
        stack.provide_hosts(record_only=False).up()
        commit_project(stack.folder, stack.environment)
        yield stack
    finally:
        lab.stop()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_walk_through_works_after_the_others(stack, page):
    for command in follow(page, stack.folder):
        extra = "--no-exec" if re.match("novapool (drain|rollout|status)", command.line) else ""
        if command.line.startswith("pulumi up"):
            stack.provide_hosts(record_only=False)
            extra = "--skip-preview"
        command.run(stack.folder, stack.environment, extra)
