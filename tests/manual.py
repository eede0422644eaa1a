"""Follows the manual: applies its `diff` blocks, and runs its `console` blocks.

The lines below `$ COMMAND` are what it prints, apart from white space, with `...` for any text.
Where no lines are shown, it may print anything. It must exit with 0, unless `$ echo $?` follows.
"""

import re
import shutil
import subprocess
from dataclasses import dataclass

from tests.fleets import ROOT

DOCS = ROOT / "docs"
GIT = {
    f"GIT_{who}_{key}": value
    for who in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "test"), ("EMAIL", "test@example.net"))
} | {"GIT_CONFIG_GLOBAL": "/dev/null"}
_COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?", re.M)


def sections(page):
    """The text below each second-level heading of a page in docs/."""
    parts = re.split(r"^## (.*)\n", (DOCS / page).read_text(), flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def section(page, heading):
    return sections(page)[heading]


def blocks(text):
    """The language and the content of each fenced block."""
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)


def examples(page, heading, language):
    return [block for kind, block in blocks(section(page, heading)) if kind == language]


RUNBOOKS = sections("runbooks.md")


@dataclass(frozen=True)
class Command:
    line: str
    shown: str = ""
    exit_code: int = 0

    @property
    def is_live(self):
        live = r"pulumi|openstack|\./power|novapool (preview(?!.*--impact-only)|.*--stack)"
        return bool(re.match(live, self.line))

    def shows(self, output):
        parts = (" ".join(part.split()) for part in (self.shown or "...").split("..."))
        return bool(re.fullmatch(".*".join(map(re.escape, parts)), " ".join(output.split())))

    def run(self, folder, environment, extra=""):
        done = subprocess.run(
            ["bash", "-c", f"{self.line} {extra}"],
            cwd=folder,
            env=environment | GIT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
        assert done.returncode == self.exit_code, f"{self.line}\n{done.stdout}"
        assert self.shows(done.stdout), f"{self.line}\n{done.stdout}\nshown:\n{self.shown}"


def follow(text, folder):
    """Makes the text's edits in `folder`, and yields its commands in between."""
    for kind, block in blocks(text):
        if kind == "console":
            for line, shown, exit_code in _COMMAND.findall(block):
                yield Command(line, shown, int(exit_code or 0))
        elif kind == "diff":
            _apply(block, folder)


def _apply(diff, folder):
    name, *lines = diff.splitlines(keepends=True)
    file = folder / name.removeprefix("# ").strip()
    old, new = ("\n" + "".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    assert file.read_text().count(old) == 1, f"{file} must hold this once:{old}"
    file.write_text(file.read_text().replace(old, new))


def commit_project(folder, environment):
    for name in ("stacks", "policy"):
        if not (folder / name).exists():
            shutil.copytree(ROOT / name, folder / name)
    Command("git init && git add . && git commit -m first").run(folder, environment)
