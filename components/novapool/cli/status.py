"""`novapool status`: what runs, against what should."""

from typing import TYPE_CHECKING, Any

import typer

from novapool.base.words import count
from novapool.cli import live, operations, output

if TYPE_CHECKING:
    from novapool.operations.site import LiveHost


def status(
    fleet: live.FleetArgument = None,
    stack: live.StackOption = None,
    no_exec: operations.NoExecOption = False,
    parallel: live.ParallelOption = 16,
    timeout: live.TimeoutOption = 60,
    as_json: output.JsonOption = False,
) -> None:
    """Show outdated pods, broken hosts, stale facts and guests with an older CPU or QEMU."""
    from novapool.operations.status import read_status
    from novapool.plan.findings import errors_in, tally

    with live.refusing():
        found = read_status(operations.open_site(fleet, stack, no_exec, parallel, timeout))
    if as_json:
        output.print_json(
            {
                "hosts": {name: _host(host) for name, host in found.hosts.items()},
                "outdated": found.outdated,
                "unregistered": found.unregistered,
                "stale": found.stale,
                **{
                    key: None if no_exec else [each._asdict() for each in guests]
                    for key, guests in (
                        ("older_guests", found.older_guests),
                        ("older_image_guests", found.older_image_guests),
                        ("unconfined_guests", found.unconfined_guests),
                    )
                },
                "findings": [each.to_json() for each in found.findings],
            }
        )
    else:
        output.print_findings(found.findings)
        unchecked = "; CPUs and guests were not checked" if no_exec else ""
        print(f"{count(len(found.hosts), 'host')}: {tally(found.findings)}{unchecked}")
    if errors_in(found.findings):
        raise typer.Exit(output.EXIT_FINDINGS)


def _host(host: "LiveHost") -> dict[str, Any]:
    service = host.service
    return {
        "node": host.node.name,
        "ready": host.node.ready,
        "pool": host.pool,
        "zone": host.zone or None,
        "service": service
        and {"up": service.up, "enabled": service.enabled, "reason": service.reason},
        "pods": {
            component: {"name": pod.name, "outdated": pod.outdated, "problem": pod.problem}
            for component, pod in host.pods.items()
        },
    }
