"""The commands that review a change: its impact, and Pulumi's preview with the policies."""

import datetime
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from novapool.cli import output
from novapool.cloud.connections import CloudError
from novapool.cloud.project import ProjectStack, run_preview
from novapool.cloud.revisions import load_earlier
from novapool.fleet import FleetError, load_fleet
from novapool.plan import build_plan
from novapool.report.blocks import Report, to_markdown, to_text
from novapool.report.impact import impact_json, impact_report
from novapool.report.preview import failure_report, preview_report
from novapool.rules.change import Impact, impact_of
from novapool.rules.model import Finding, errors_in


@output.refusing(FleetError)
def impact(
    old: Annotated[str, Argument(help="A fleet file, a git ref, or REF:PATH.")],
    new: Annotated[Path, Argument(help="The changed fleet file.")],
    as_json: output.JsonOption = False,
    markdown: Annotated[bool, Option("--markdown", help="Print a GitHub comment.")] = False,
    title: Annotated[str | None, Option(help="The comment's title.")] = None,
) -> None:
    if as_json and markdown:
        output.refuse_input(["give --json or --markdown, not both"])
    result = _load_impact(old, new)
    title = f"novapool: {title or result.change.new.fleet.name}"
    if markdown:
        output.print_lines(to_markdown(impact_report(result, title)).splitlines())
    else:
        output.show(impact_json(result) if as_json else to_text(impact_report(result, title)))
    output.fail_if(errors_in(result.findings))


def _load_impact(old: str, new: Path) -> Impact:
    fleet = load_fleet(new)
    earlier = load_earlier(old, fleet, new)
    return impact_of(build_plan(earlier), build_plan(fleet), datetime.date.today())


def preview(
    stack: output.StackArgument,
    base: Annotated[str, Option(help="The git ref or fleet file to compare with.")] = "HEAD",
    impact_only: Annotated[
        bool, Option("--impact-only", help="Do not run Pulumi; needs no credentials.")
    ] = False,
    expect_no_changes: Annotated[
        bool, Option("--expect-no-changes", help="Fail if `up` would change anything.")
    ] = False,
    policy_pack: Annotated[
        list[Path] | None,
        Option(show_default="policy", help="A pack, which its STACK.json configures. Repeatable."),
    ] = None,
    no_policy: Annotated[bool, Option("--no-policy", help="Run without a pack.")] = False,
    file: Annotated[
        Path | None, Option("--output", "-o", help="Write the comment to this file.")
    ] = None,
) -> None:
    project = ProjectStack(stack)
    offline, shown, code = _impact(project, base)
    if impact_only:
        live = Report("", ["Pulumi was not run, so this says nothing of what is deployed."], [])
    else:
        packs = [] if no_policy else policy_pack or [Path("policy")]
        live, live_code = _pulumi(project, packs, expect_no_changes, shown)
        code = max(code, live_code)
    # What stopped the preview comes first, and all that is folded last.
    sections = sorted([*live.sections, *offline.sections], key=lambda section: section.folded)
    report = Report(f"novapool: {stack}", [*live.summary, *offline.summary], sections)
    comment = f"<!-- novapool:{stack} -->\n{to_markdown(report)}"
    if file:
        try:
            file.write_text(comment, encoding="utf-8")
        except OSError as error:
            output.print_lines(comment.splitlines())
            output.refuse_input([f"{file}: cannot be written: {error.strerror}"])
        output.print_lines(report.summary)
    else:
        output.print_lines(comment.splitlines())
    raise typer.Exit(code)


def _impact(project: ProjectStack, base: str) -> tuple[Report, Sequence[Finding], int]:
    try:
        found = _load_impact(base, project.fleet_file())
    except FleetError as error:
        report = failure_report("The impact could not be worked out.", error.problems)
        return report, (), output.EXIT_INPUT
    code = output.EXIT_FINDINGS if errors_in(found.findings) else 0
    return impact_report(found, ""), found.findings, code


def _pulumi(
    project: ProjectStack, packs: Sequence[Path], settled: bool, shown: Sequence[Finding]
) -> tuple[Report, int]:
    try:
        result = run_preview(project, packs)
    except CloudError as error:
        return failure_report("The preview could not run.", [error]), output.EXIT_INPUT
    failed = not result.succeeded or (settled and result.has_drift)
    return preview_report(result, settled, shown), output.EXIT_FINDINGS if failed else 0
