"""The commands that answer from one fleet's plan, and the schema of its files."""

import datetime
import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, get_args

import typer
from typer import Argument, Option

from novapool import rules
from novapool.base.words import count
from novapool.cli import output
from novapool.cpu import Verdict
from novapool.fleet import FleetError, load_fleet
from novapool.fleet.features.feature import Service
from novapool.fleet.json_schema import fleet_schema, hosts_schema
from novapool.plan import build_plan
from novapool.plan.control_plane import control_plane_needs, to_json
from novapool.plan.migration import migration
from novapool.plan.migration.matrix import group_matrix
from novapool.plan.migration.verdicts import best_verdict, destinations
from novapool.report import check as checks
from novapool.report import explain as explaining
from novapool.report import plan as reports
from novapool.report.text import findings_text
from novapool.rules import catalogue
from novapool.rules.features import control_plane_conflict
from novapool.rules.model import errors_in

_DEFAULT_FLEET = Path("fleet.yaml")


def check(
    fleet: output.FleetArgument,
    as_json: output.JsonOption = False,
    github: Annotated[
        bool, Option("--github", help="Print the findings as GitHub annotations.")
    ] = False,
    whole: Annotated[
        bool, Option("--all", help="Fold nothing: list every pool, finding, host and flag.")
    ] = False,
) -> None:
    if as_json and github:
        output.refuse_input(["give --json or --github, not both"])
    try:
        plan = build_plan(load_fleet(fleet))
    except FleetError as error:
        if not github:
            output.refuse_input(error.problems)
        output.print_lines(checks.input_annotations(error.problems))
        raise typer.Exit(output.EXIT_INPUT) from None
    findings = rules.check(plan, datetime.date.today())
    text = checks.check_text(plan, findings, github=github, whole=whole)
    output.show(checks.check_json(plan, findings) if as_json else text)
    output.fail_if(errors_in(findings))


@output.refusing(FleetError)
def render(fleet: output.FleetArgument) -> None:
    from novapool.render import dump_yaml, render_fleet  # The other commands start without it.

    plan = build_plan(load_fleet(fleet))
    if errors := catalogue.errors(plan, datetime.date.today()):
        summary = f"{count(len(errors), 'error')}; nothing rendered"
        output.print_lines([*checks.findings_lines(plan, errors), summary], stderr=True)
        raise typer.Exit(output.EXIT_FINDINGS)
    # A YAML stream is UTF-8, whatever the locale.
    sys.stdout.buffer.write(dump_yaml(render_fleet(plan)).encode())


@output.refusing(FleetError)
def why(
    fleet: output.FleetArgument,
    source: Annotated[str, Argument(metavar="SRC", help="The host that has the guests.")],
    destination: Annotated[
        str | None, Argument(metavar="[DST]", help="One destination; by default all.")
    ] = None,
    as_json: output.JsonOption = False,
) -> None:
    plan = build_plan(load_fleet(fleet))
    source = plan.host_named(source).name
    if destination is None:
        found = destinations(plan, source)
        verdict = best_verdict(found)
        data = reports.destinations_json(source, found)
        text = reports.destinations_text(plan, source, found)
    else:
        ends = source, plan.host_named(destination).name
        path = migration(plan, *ends)
        verdict = path.verdict
        data, text = reports.path_json(*ends, path), reports.path_text(plan, *ends, path)
    output.show(data if as_json else text)
    output.fail_if(verdict is not Verdict.clear)


@output.refusing(FleetError)
def report(
    fleet: output.FleetArgument,
    file: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the HTML page here; `-` prints it."),
    ] = None,
) -> None:
    plan, today = build_plan(load_fleet(fleet)), datetime.date.today()
    findings = rules.check(plan, today)
    matrix = group_matrix(plan) if file else group_matrix(plan, most_reasons=0)
    if file:
        from novapool.report.page import render_page  # Only the page needs Jinja.

        _write(file, render_page(plan, findings, matrix, today).encode())
    if str(file) != "-":
        output.print_lines(reports.matrix_text(plan, findings, matrix, file))
    output.fail_if(errors_in(findings))


def _write(file: Path, page: bytes) -> None:
    if str(file) == "-":
        sys.stdout.buffer.write(page)
        return
    try:
        file.write_bytes(page)
    except OSError as error:
        output.refuse_input([f"cannot write {file}: {error.strerror}"])


@output.refusing(FleetError)
def explain(
    words: Annotated[
        list[str],
        Argument(
            metavar="[FLEET] HOST", help="The fleet file, and a host, its Node or its Nova service."
        ),
    ],
    fleet: Annotated[
        Path | None,
        Option("--fleet", metavar="FLEET", help="The fleet file; by default ./fleet.yaml."),
    ] = None,
    as_json: output.JsonOption = False,
) -> None:
    path, name = _fleet_and_host(words, fleet)
    plan = build_plan(load_fleet(path))
    host = plan.host_named(name)
    found = explaining.explain(plan, host, rules.check(plan, datetime.date.today()))
    output.show(
        reports.explanation_json(found) if as_json else reports.explanation_text(plan, found)
    )
    output.fail_if(errors_in(found.findings))


def _fleet_and_host(words: list[str], option: Path | None) -> tuple[Path, str]:
    if len(words) == 2 and option is None:
        return Path(words[0]), words[1]
    if len(words) != 1 or not (option or _DEFAULT_FLEET.exists()):
        output.refuse_input(["name one fleet file and one host: novapool explain FLEET HOST"])
    return option or _DEFAULT_FLEET, words[0]


@output.refusing(FleetError)
def control_plane(
    fleet: output.FleetArgument,
    service: Annotated[str | None, Option(help="Only this one, such as api or scheduler.")] = None,
    as_json: output.JsonOption = False,
) -> None:
    if service not in (None, *get_args(Service)):
        output.refuse_input([f"--service must be one of {', '.join(get_args(Service))}"])
    plan = build_plan(load_fleet(fleet))
    needs = control_plane_needs(plan, service)
    output.print_lines(findings_text(control_plane_conflict(plan)), stderr=True)
    output.show(to_json(needs) if as_json else reports.control_plane_text(needs, service))


class FileKind(StrEnum):
    fleet = "fleet"
    hosts = "hosts"


def schema(kind: Annotated[FileKind, Argument(help="The kind of file.")] = FileKind.fleet) -> None:
    print(json.dumps(fleet_schema() if kind is FileKind.fleet else hosts_schema(), indent=2))
