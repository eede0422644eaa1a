"""The cloud changes while it is read, so the order of the reads matters."""

from dataclasses import replace

from novapool.cloud.connections import CloudError
from tests.cloud import test_rollout_wait
from tests.cloud.deployed import Nova, findings_before_up
from tests.cloud.site import Cloud
from tests.fleets import plan_of
from tests.rules.test_update import HOSTS, deployed


def test_a_host_that_registers_and_gets_a_guest_while_the_cluster_is_read_is_guarded():
    cluster, nova = deployed(plan_of(HOSTS)), Nova("a")
    read = cluster.get

    def read_while_b_registers(path, **query):
        nova.hosts, nova.busy = "ab", "b"
        return read(path, **query)

    cluster.get = read_while_b_registers
    changed = plan_of(HOSTS, {"images": {"backend": "raw"}})

    (refusal,) = findings_before_up(changed, "guard-backend", cluster, nova)

    assert (refusal.severity, refusal.hosts) == ("error", ("b",))


def test_a_server_that_is_deleted_between_novas_list_and_libvirts_refuses_no_drain():
    cloud = Cloud()
    list_servers = cloud.servers

    def delete_once_listed(hosts):
        found = list_servers(hosts)
        cloud.web, cloud.qemu_on = replace(cloud.web, host=None), None
        return found

    cloud.servers = delete_once_listed

    assert cloud.drain().findings == []


def test_a_stalled_pod_is_named_even_if_its_events_cannot_be_listed():
    def forbidden():
        raise CloudError("403 Forbidden")
        yield

    cluster = test_rollout_wait.Cluster((3, 2))
    cluster.events = forbidden()

    (finding,) = test_rollout_wait.wait_for(cluster).finish(0, print, print)

    assert (finding.rule, finding.hosts) == ("rollout", ("n3",))
