"""The manual's links, its generated pages, and the examples in it that need no cloud."""

import ast
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from novapool.cli.main import COMMANDS, load_command
from scripts import generate_reference
from tests.fleets import ROOT
from tests.manual import DOCS, RUNBOOKS, Command, blocks, commit_project, examples, follow

README = ROOT / "README.md"
PAGES = [README, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
WITH_COMMANDS = {
    page.name: page.read_text()
    for page in PAGES
    if "```console" in page.read_text() and page.stem not in ("getting-started", "runbooks")
}
ONLY_LIVE = ("Patch night", "Recover from a dead host")


def run_offline(text, folder, **environment):
    ran = 0
    for command in follow(text, folder):
        if not command.is_live:
            command.run(folder, ENVIRONMENT | environment)
            ran += 1
    assert ran


def test_getting_started_leads_from_an_empty_folder_to_a_comment(tmp_path):
    run_offline((DOCS / "getting-started.md").read_text(), tmp_path, NOVAPOOL=str(ROOT))
    assert "`host-undrainable`" in (tmp_path / "comment.md").read_text()


@pytest.mark.parametrize("name", [n for n in (*RUNBOOKS, *WITH_COMMANDS) if n not in ONLY_LIVE])
def test_a_runbook_or_page_works_on_its_own(name, tmp_path):
    commit_project(tmp_path, ENVIRONMENT)
    run_offline((RUNBOOKS | WITH_COMMANDS)[name], tmp_path)


def test_output_that_differs_from_the_shown_one_is_noticed():
    command = Command("", "2 hosts:\n  0 errors ...\n")
    assert command.shows("2 hosts: 0 errors, 1 warning\n")
    assert not command.shows("2 hosts: 10 errors, 1 warning\n")
    assert not command.shows("12 hosts: 0 errors, 1 warning\n")


@pytest.mark.parametrize("page", generate_reference.PAGES)
def test_the_reference_is_current(page):
    written = (generate_reference.FOLDER / page).read_text(encoding="utf-8")
    assert written == generate_reference.text_of(page), "run scripts/generate_reference.py"


def test_the_python_example_of_migration_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    (example,) = examples("cpus.md", "From Python", "python")
    exec(example, {})
    blockers, verdict = capsys.readouterr().out.splitlines()
    assert ("avx512f" in blockers, verdict) == (True, "clear")


def test_the_example_of_a_rule_is_the_tested_one():
    (example,) = examples("reviewing.md", "Your own rules", "python")
    assert example == (ROOT / "tests/fleet/stored/v1-own-rules/rules.py").read_text()


def test_the_names_that_examples_import_exist():
    imports = [
        ast.unparse(statement)
        for page in PAGES
        for kind, block in blocks(page.read_text())
        if kind == "python"
        for statement in ast.parse(block).body
        if isinstance(statement, ast.ImportFrom)
    ]
    names = {}
    exec("\n".join(imports), names)
    assert {"ComputeFleet", "FleetSpec", "rule"} <= names.keys()


def test_the_readme_links_to_every_page():
    linked = {ROOT / name for name in re.findall(r"\]\(([\w/-]+\.md)", README.read_text())}
    assert set(PAGES) - linked == {README}


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_commands_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", prose(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
    for _, block in blocks(page.read_text()):
        for line in re.findall(r"^(?:\$ )?novapool (.*)", block, re.M):
            name, *words = shlex.split(line, comments=True)
            assert name in COMMANDS, line
            params = load_command(name).params
            known = {option for param in params for option in param.opts + param.secondary_opts}
            assert {w.partition("=")[0] for w in words if w.startswith("--")} <= known, line
