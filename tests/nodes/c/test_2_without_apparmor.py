"""One node confines its guests, and the other lacks AppArmor's parser."""

import re

import pytest

from lab.nodes.project import FLEET_FILE
from tests.nodes.c.unlike import POOR, RICH, ask, discover, fleet

PARSER = "/usr/sbin/apparmor_parser"


@pytest.fixture(scope="module", autouse=True)
def _without_parser(site):
    def move_parser(source, target):
        site.on(RICH, f"mv {source} {target}")
        site.replace_pod(RICH, "libvirt")
        site.wait_until_enabled(RICH)
        discover(site)

    site.deploy(**fleet())
    move_parser(PARSER, "/root/parser")
    yield
    move_parser("/root/parser", PARSER)


def test_the_verdict_and_the_drain_refuse_what_libvirt_refuses(site):
    (blocker,) = ask(site, "why", FLEET_FILE, POOR, RICH)["blockers"]
    assert blocker["kind"] == "security-driver"

    with site.guest(POOR) as guest:
        drain = site.novapool("drain", POOR, FLEET_FILE, "--dry-run")
        assert drain.returncode == 1
        assert "AppArmor confines the source's guests" in " ".join(drain.stdout.split())

        assert not guest.try_live_migration(RICH)
        assert re.search(r"security driver .*apparmor", site.log(POOR, "nova-compute"), re.I)
