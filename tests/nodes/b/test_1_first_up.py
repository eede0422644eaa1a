"""The first `pulumi up`. The numbers in these files' names keep it first."""

from lab.cluster.api import is_ready


def test_one_up_leaves_the_hosts_registered_and_in_their_aggregate(site):
    site.deploy()

    pods = site.live.objects("pods")
    assert len(pods) == 4
    assert all(map(is_ready, pods))
    assert {c["restartCount"] for pod in pods for c in pod["status"]["containerStatuses"]} == {0}
    services = site.live.cloud.compute.services(binary="nova-compute")
    assert {each.host: each.state for each in services} == {"node-1": "up", "node-2": "up"}
    assert site.live.aggregates()["pool-default"] == ["node-1", "node-2"]
    assert site.changes() == []


def test_each_host_reports_its_pools_trait(site):
    site.deploy()

    wanted = {"required": "CUSTOM_NOVAPOOL_POOL_DEFAULT"}
    found = site.live.cloud.placement.get("/resource_providers", params=wanted, microversion="1.18")
    assert sorted(p["name"] for p in found.json()["resource_providers"]) == ["node-1", "node-2"]
