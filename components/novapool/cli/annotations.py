"""Findings and input errors as GitHub's workflow commands, which show on a pull request's lines."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path

import typer

from novapool.base.words import printable
from novapool.cli.output import EXIT_INPUT
from novapool.fleet import FleetError, Location, load_fleet
from novapool.plan import Finding, Plan, Severity, build_plan

_DATA = str.maketrans({"%": "%25", "\n": "%0A"})
_PROPERTY = _DATA | str.maketrans({":": "%3A", ",": "%2C"})


def load_plan(path: Path) -> Plan:
    try:
        return build_plan(load_fleet(path))
    except FleetError as error:
        for problem in error.problems:
            print(_command("error", "invalid input", problem.location, str(problem)))
        raise typer.Exit(EXIT_INPUT) from None


def print_findings(findings: Iterable[Finding]) -> None:
    for each in findings:
        level = "notice" if each.severity is Severity.INFO else each.severity.value
        text = dataclasses.replace(each, location=None).describe(severity=False)
        print(_command(level, each.rule, each.location, text))


def _command(level: str, title: str, at: Location | None, text: str) -> str:
    properties = {
        "file": at and _in_repository(at.file),
        "line": at and at.line,
        "title": f"novapool: {title}",
    }
    given = ",".join(
        f"{key}={printable(str(value)).translate(_PROPERTY)}"
        for key, value in properties.items()
        if value
    )
    return f"::{level} {given}::{printable(text).translate(_DATA)}"


def _in_repository(file: str) -> str:
    path, root = (
        Path(printable(file)).resolve(),
        Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve(),
    )
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
