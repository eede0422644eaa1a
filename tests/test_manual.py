"""The manual's links, and the commands in it that need no cloud."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from novapool.cli.main import COMMANDS, load_command
from novapool.fleet import fleet_from_data
from novapool.plan import build_plan
from tests.fleets import ROOT
from tests.manual import JOBS, PAGES, commands_in, commit_project, follow

README = (ROOT / "README.md").read_text()
ALL_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_walk_through_works_on_its_own(page, tmp_path):
    commit_project(tmp_path, ENVIRONMENT)
    offline = (command for command in follow(page, tmp_path) if not command.is_live)
    assert len([command.run(tmp_path, ENVIRONMENT) for command in offline]) > 0


def test_the_readmes_examples_work(tmp_path):
    commit_project(tmp_path, ENVIRONMENT)
    for command in commands_in(re.search(r"```sh\n(novapool.*?)```", README, re.S)[1]):
        command.run(tmp_path, ENVIRONMENT)
    data = yaml.safe_load(re.search(r"```yaml\n(.*?)```", README, re.S)[1])
    assert build_plan(fleet_from_data(data, ROOT)).hosts["cmp-001"].zone == "amd-23-49-0"


def test_every_page_is_in_an_index():
    listed = {ROOT / name for name in re.findall(r"\]\((docs/[\w/-]+\.md)", README)}
    assert set(ALL_PAGES[1:]) - listed - set(PAGES) == set()
    assert JOBS / "README.md" in listed


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_commands_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", prose(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
    for line in re.findall(r"^(?:\$ )?novapool ([a-z-]+ .*)", page.read_text(), re.M):
        name, *words = shlex.split(line, comments=True) if "'" not in line else ["", ""]
        if name in COMMANDS:
            params = load_command(name).params
            known = {o for each in params for o in each.opts + each.secondary_opts}
            assert {w.partition("=")[0] for w in words if w.startswith("--")} <= known, line
