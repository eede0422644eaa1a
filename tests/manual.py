"""Follows a page of the manual: applies its `diff` blocks and runs its `sh` blocks."""

import re
import shutil
import subprocess
from dataclasses import dataclass

from tests.fleets import ROOT

JOBS = ROOT / "docs" / "jobs"
_INDEX = (JOBS / "README.md").read_text()
PAGES = [JOBS / name for name in re.findall(r"^\| \[.*\]\(([\w-]+\.md)\)", _INDEX, re.MULTILINE)]
GIT = {
    f"GIT_{who}_{key}": value
    for who in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "test"), ("EMAIL", "test@example.net"))
} | {"GIT_CONFIG_GLOBAL": "/dev/null"}


@dataclass(frozen=True)
class Command:
    line: str
    fails: bool
    says: str

    @property
    def is_live(self):
        return bool(re.match(r"pulumi|openstack|novapool (preview|.*--stack)", self.line))

    def run(self, folder, environment, extra=""):
        done = subprocess.run(
            ["bash", "-c", f"{self.line} {extra}"],
            cwd=folder,
            env=environment | GIT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
        )
        output = done.stdout + done.stderr
        assert done.returncode == int(self.fails), f"{self.line}\n{output}"
        assert self.says in " ".join(output.split()), f"{self.line}\n{output}"


def commands_in(block):
    for text in block.splitlines():
        line, verb, says = re.fullmatch(r"(.*?)(?: +# (says|fails): (.*))?", text).groups()
        yield Command(line, verb == "fails", says or "")


def follow(page, folder):
    """Makes the page's edits in `folder`, and yields its commands in between."""
    for kind, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
        if kind == "sh":
            yield from commands_in(block)
            continue
        name, *lines = block.splitlines(keepends=True)
        file = folder / name.removeprefix("# ").strip()
        old, new = ("\n" + "".join(each[1:] for each in lines if each[0] != sign) for sign in "+-")
        assert file.read_text().count(old) == 1, f"{page.name}: {old}"
        file.write_text(file.read_text().replace(old, new))


def commit_project(folder, environment):
    for name in ("stacks", "policy"):
        if not (folder / name).exists():
            shutil.copytree(ROOT / name, folder / name)
    Command("git init && git add . && git commit -m first", False, "").run(folder, environment)
