"""`novapool preview`: Pulumi's preview, the policies and the impact, as one comment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from novapool.cli import output
from novapool.cli.impact import load_impact
from novapool.cloud.connections import CloudError
from novapool.cloud.project import ProjectStack, run_preview
from novapool.fleet import FleetError
from novapool.report.blocks import Report, to_markdown
from novapool.report.impact import impact_report
from novapool.report.preview import failure_report, preview_report
from novapool.rules.model import Finding, errors_in


def preview(
    stack: output.StackArgument,
    base: Annotated[str, typer.Option(help="The git ref or fleet file to compare with.")] = "HEAD",
    impact_only: Annotated[
        bool, typer.Option("--impact-only", help="Do not run Pulumi; needs no credentials.")
    ] = False,
    expect_no_changes: Annotated[
        bool, typer.Option("--expect-no-changes", help="Fail if `up` would change anything.")
    ] = False,
    policy_pack: Annotated[
        list[Path] | None,
        typer.Option(
            show_default="policy",
            help="A pack, which its STACK.json configures. Repeat it for several.",
        ),
    ] = None,
    no_policy: Annotated[bool, typer.Option("--no-policy", help="Run without a pack.")] = False,
    file: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the comment to this file.")
    ] = None,
) -> None:

    project = ProjectStack(stack)
    impact, shown, code = _impact(project, base)
    if impact_only:
        live = Report("", ["Pulumi was not run, so this says nothing of what is deployed."], [])
    else:
        packs = [] if no_policy else policy_pack or [Path("policy")]
        live, live_code = _pulumi(project, packs, expect_no_changes, shown)
        code = max(code, live_code)
    # What stopped the preview comes first, and all that is folded last.
    sections = sorted([*live.sections, *impact.sections], key=lambda each: each.folded)
    report = Report(f"novapool: {stack}", [*live.summary, *impact.summary], sections)
    comment = f"<!-- novapool:{stack} -->\n{to_markdown(report)}"
    if file:
        try:
            file.write_text(comment, encoding="utf-8")
        except OSError as error:
            print(comment, end="")
            output.refuse_input([f"{file}: cannot be written: {error.strerror}"])
        print("\n".join(report.summary))
    else:
        print(comment, end="")
    raise typer.Exit(code)


def _impact(project: ProjectStack, base: str) -> tuple[Report, Sequence[Finding], int]:

    try:
        impact = load_impact(base, project.fleet_file())
    except FleetError as error:
        report = failure_report("The impact could not be worked out.", error.problems)
        return report, (), output.EXIT_INPUT
    code = output.EXIT_FINDINGS if errors_in(impact.findings) else 0
    return impact_report(impact, ""), impact.findings, code


def _pulumi(
    project: ProjectStack, packs: Sequence[Path], settled: bool, shown: Sequence[Finding]
) -> tuple[Report, int]:

    try:
        result = run_preview(project, packs)
    except CloudError as error:
        return failure_report("The preview could not run.", [error]), output.EXIT_INPUT
    failed = not result.succeeded or (settled and bool(result.steps))
    return preview_report(result, settled, shown), output.EXIT_FINDINGS if failed else 0
