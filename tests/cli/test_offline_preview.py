"""A review without credentials starts as fast as the other offline commands."""

import subprocess
import sys

from tests.fleets import ROOT


def test_a_preview_of_the_impact_alone_loads_no_client():
    arguments = ["preview", "dev", "--impact-only", "--base", "stacks/dev/fleet.yaml"]
    command = [sys.executable, "-X", "importtime", "-m", "novapool", *arguments]

    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True)

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "No host changes" in done.stdout
    assert "typer" in imported
    assert imported.isdisjoint({"pulumi", "openstack", "kubernetes", "jinja2", "urllib3"})
