"""Keeps the live commands to the site that a fleet and its stack belong to."""

from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import CloudError
from novapool.cloud.nova import Nova
from novapool.cloud.record import read_record
from novapool.fleet import Fleet
from novapool.rules import site
from novapool.snapshot.record import Identity


def confirm_site(fleet: Fleet, known: Identity, cluster: Cluster, nova: Nova | None) -> None:
    """Raises CloudError. `known` is the stack's, and is empty for a command without one."""
    record = read_record(cluster, fleet.name, fleet.namespace)
    confirm(known, cluster, nova, "this stack")
    confirm(Identity(cloud=record.owner.cloud), None, nova, "this cluster's fleet")
    if known.stack and record.owner.stack not in ("", known.stack):
        raise CloudError(f"the fleet {fleet.name} belongs to the stack {record.stack_name}")


def confirm(known: Identity, cluster: Cluster | None, nova: Nova | None, whose: str) -> None:
    here = Identity(
        cluster=cluster.identity() if cluster and known.cluster else "",
        cloud=nova.identity() if nova and known.cloud else "",
    )
    for finding in site.strayed(known, here, whose):
        raise CloudError(f"{finding.message}. {finding.remedy}")
