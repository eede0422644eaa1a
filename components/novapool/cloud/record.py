"""Reads and writes a fleet's owner and its campaign. Pulumi neither diffs nor deletes them.

The cluster has a ConfigMap. A cloud has no place for such a note but the name of a Placement
trait, which no provider carries.
"""

from novapool.cloud.cluster import Cluster, path_of
from novapool.cloud.connections import CloudError
from novapool.cloud.nova import Nova
from novapool.fleet import Fleet
from novapool.plan.names import owner_trait
from novapool.render.labels import FLEET_LABEL
from novapool.render.objects import Manifest, manifest
from novapool.snapshot.occupancy import CampaignRecord
from novapool.snapshot.record import Record

RECORD_MANAGER = "novapool-record"
_CAMPAIGN = "campaign.json"


def read_record(cluster: Cluster, fleet: str, namespace: str) -> Record:
    found = cluster.get(f"/api/v1/namespaces/{namespace}/configmaps/{fleet}-record")
    try:
        return Record.of(found) if found else Record()
    except (ValueError, LookupError, TypeError):
        raise CloudError(
            f"the ConfigMap {fleet}-record in {namespace} is damaged; restore it, or delete it and "
            "run `up` with the fleet file that is deployed"
        ) from None


def write_record(cluster: Cluster, fleet: Fleet, record: Record) -> None:
    about = f"{fleet.name}-record", fleet.namespace, {FLEET_LABEL: fleet.name}
    cluster.apply(manifest("v1", "ConfigMap", *about, **record.content()), RECORD_MANAGER)


def _campaign_place(fleet: Fleet) -> Manifest:
    about = f"{fleet.name}-campaign", fleet.operations_namespace, {FLEET_LABEL: fleet.name}
    return manifest("v1", "ConfigMap", *about)


def read_campaign(cluster: Cluster, fleet: Fleet) -> CampaignRecord | None:
    found = cluster.get(path := path_of(_campaign_place(fleet)))
    try:
        return CampaignRecord.model_validate_json(found["data"][_CAMPAIGN]) if found else None
    except (ValueError, LookupError):
        raise CloudError(f"the ConfigMap {path} is damaged; `--restart` discards it") from None


def write_campaign(cluster: Cluster, fleet: Fleet, record: CampaignRecord | None) -> None:
    if record:
        data = {"data": {_CAMPAIGN: record.model_dump_json()}}
        cluster.apply(_campaign_place(fleet) | data, RECORD_MANAGER)
    else:
        cluster.send("DELETE", path_of(_campaign_place(fleet)), {})


def read_owners(nova: Nova, fleet: str) -> list[str]:
    prefix = owner_trait(fleet, "")
    ids = (trait.removeprefix(prefix) for trait in nova.traits(prefix))
    # What has a further part is the mark of a fleet with a longer name.
    return sorted(id.lower() for id in ids if "_" not in id)


def write_owner(nova: Nova, fleet: str, stack: str) -> None:
    owners = read_owners(nova, fleet)
    if stack not in owners:
        nova.create_trait(owner_trait(fleet, stack))
    for other in set(owners) - {stack}:
        nova.delete_trait(owner_trait(fleet, other))
