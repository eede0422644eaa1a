"""The command as a process of its own: what it loads, and how it finds a subcommand."""

import subprocess
import sys

import pytest

from novapool.cli.main import COMMANDS, load_command
from tests.cli.run import novapool
from tests.fleets import ROOT

CLIENTS = {"pulumi", "openstack", "kubernetes", "jinja2"}


@pytest.mark.parametrize(
    ("arguments", "spared"),
    [
        (["--help"], {"novapool.cpu", "novapool.fleet"}),
        (["cpu", "stacks/cpus/rome.domcapabilities.xml"], {"novapool.fleet"}),
        (["check", "stacks/dev/fleet.yaml"], {"novapool.render", "novapool.impact"}),
    ],
    ids=["help", "cpu", "check"],
)
def test_a_command_loads_only_what_it_needs(arguments, spared):
    command = [sys.executable, "-X", "importtime", "-m", "novapool", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported & (spared | CLIENTS) == set()


def test_every_listed_command_can_be_loaded():
    assert [load_command(name).name for name in COMMANDS] == list(COMMANDS)


def test_a_misspelt_command_gets_a_suggestion():
    done = novapool("chek")
    assert (done.exit_code, "Did you mean 'check'" in done.stderr) == (2, True)
