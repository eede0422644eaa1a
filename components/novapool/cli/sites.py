"""Opens a running fleet for a command."""

import time

import typer

from novapool.cli import options, output
from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import CloudError, Connections, connections_from
from novapool.cloud.identity import confirm_site
from novapool.cloud.libvirt_pods import Limits, Progress
from novapool.cloud.nova import Nova
from novapool.cloud.project import ProjectStack
from novapool.cloud.site import Site, named
from novapool.fleet import FleetError
from novapool.fleet.schema import Selector
from novapool.operations.run import ContradictionError, Run
from novapool.plan import Plan
from novapool.snapshot.record import Identity

REFUSED = (FleetError, CloudError, ContradictionError, OSError)
_SECONDS_BETWEEN_LINES = 5


def connections(stack: str | None) -> Connections:
    if not stack:
        return connections_from(lambda setting: None)
    with output.refusing(ValueError):
        return ProjectStack(stack).connections()


def open_site(
    plan: Plan, stack: str | None, no_exec: bool, parallel: int = 16, timeout: int = 60
) -> Site:
    kubernetes, openstack = connections(stack)
    limits = None if no_exec else Limits(parallel, timeout)
    site = Site(plan, Cluster(kubernetes), Nova(openstack), limits, progress("reading"))
    confirm_site(plan.fleet, identity(stack, plan.fleet.name), site.cluster, site.nova)
    return site


def identity(stack: str | None, fleet: str) -> Identity:
    return ProjectStack(stack).identities().get(fleet, Identity()) if stack else Identity()


def select(site: Site, selector: Selector) -> list[str]:
    """Hosts go by their names in the fleet, in Kubernetes or in Nova."""
    hosts = site.hosts()
    own_names = selector.model_copy(update={"hosts": tuple(named(hosts, selector.hosts))})
    return options.choose(site.plan, own_names, hosts)


def progress(doing: str) -> Progress:
    """Counts on standard error, and is silent in a short run."""
    last = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal last
        if done < total and time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            output.say(f"{doing}: {done} of {total} hosts")

    return show


def exit_as(run: Run) -> None:
    if run.interrupted.is_set():
        raise typer.Exit(output.EXIT_INTERRUPTED)
    output.fail_if(run.failed.is_set())
