"""`novapool check`: the plan of a fleet file and its findings."""

import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from novapool.base.words import count, printable
from novapool.cli import output

if TYPE_CHECKING:
    from novapool.plan import Finding, Plan


def check(
    fleet: output.FleetArgument,
    as_json: output.JsonOption = False,
    github: Annotated[
        bool, typer.Option("--github", help="Print the findings as GitHub annotations.")
    ] = False,
) -> None:
    """Say where each host goes and what is wrong, without a cluster or credentials."""
    from novapool import plan as planning
    from novapool.cli import annotations
    from novapool.plan.findings import errors_in

    if as_json and github:
        output.refuse_input(["give --json or --github, not both"])
    plan = annotations.load_plan(fleet) if github else output.load_plan(fleet)
    findings = planning.check(plan, datetime.date.today())
    if as_json:
        output.print_json(_to_json(plan, findings))
    else:
        _print_summary(plan)
        (annotations if github else output).print_findings(findings)
        from novapool.plan.findings import tally

        print(f"{count(len(plan.hosts), 'host')}: {tally(findings)}")
    if errors_in(findings):
        raise typer.Exit(output.EXIT_FINDINGS)


def _to_json(plan: "Plan", findings: list["Finding"]) -> dict[str, Any]:
    return {
        "findings": [finding.to_json() for finding in findings],
        "hosts": {
            host.name: {
                "pool": host.pool,
                "group": host.group,
                "zone": host.zone,
                "aggregates": host.aggregates,
                "runs_compute": host.runs_compute,
            }
            for host in plan.hosts.values()
        },
    }


def _print_summary(plan: "Plan") -> None:
    from novapool.base.words import name_some
    from novapool.fleet.schema import DEFAULT_POOL

    rows = []
    for pool in plan.pools.values():
        hosts = [plan.hosts[name] for name in pool.hosts]
        rows.append(
            (
                pool.name,
                len(hosts),
                str(pool.guest),
                pool.settings.images.kind,
                pool.settings.live_migration_interface or "-",
                name_some(sorted({host.group for host in hosts if host.group}), 3) or "-",
            )
        )
    output.print_table(("POOL", "HOSTS", "VCPU", "IMAGES", "MIGRATION", "CPU GROUPS"), rows)
    if plan.fleet.spec.pools and (left := plan.pools[DEFAULT_POOL].hosts):
        print(printable(f"In `default`, as they match no pool: {name_some(left, 20)}"))
    if plan.zones:
        print()
        output.print_table(("ZONE", "HOSTS"), ((z, len(hosts)) for z, hosts in plan.zones.items()))
    print()
