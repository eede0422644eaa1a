"""What would fail every build fails `up` instead, with the cause."""

import pytest

from lab.nodes import ceph
from tests.nodes.patience import eventually

pytestmark = pytest.mark.slow

CASES = {
    "queues": (
        {"control_plane": {"message_bus": {"queues": "classic"}}},
        "write `queues: all-quorum` and `stream_fanout: true`",
    ),
    "switch": (
        {
            "defaults": {
                "nova_conf": {"os_vif_ovs": {"ovsdb_connection": "unix:/run/openvswitch/db.sock"}}
            }
        },
        "Permission denied; remove [os_vif_ovs] ovsdb_connection",
    ),
    "pool": (
        {
            "defaults": {
                "images": {"backend": "ceph", "ceph": ceph.IMAGES["ceph"] | {"pool": "none"}}
            }
        },
        "pool none",
    ),
    "iscsi": ({"defaults": {"volumes": {"iscsi": True}}}, "InitiatorName"),
}


@pytest.mark.parametrize(("keys", "words"), CASES.values(), ids=CASES)
def test_up_fails_with_what_the_pod_found(site, keys, words):
    site.deploy()
    site.declare(**keys, timeouts={"rollout": 180 if words == "InitiatorName" else 60})

    output = " ".join(site.up(succeeds=False).split())

    assert words in output.partition("made no progress")[2]


def test_a_host_that_neutron_knows_by_another_name_takes_no_guest(site):
    site.deploy()

    def rename(name):
        site.on("node-2", f"ovs-vsctl set open . external_ids:hostname={name}")
        agents = site.live.cloud.network.agents
        eventually(lambda: name in {agent.host for agent in agents()}, "Neutron to notice")

    def service():
        (found,) = site.live.cloud.compute.services(host="node-2", binary="nova-compute")
        return found.status

    with site.guest("node-1") as guest:
        rename("node-2.example.net")
        try:
            findings = site.report("status", exits=1)["findings"]
            (finding,) = (found for found in findings if found["severity"] == "error")
            assert (finding["rule"], finding["hosts"]) == ("network-agent", ["node-2"])
            assert "node-2.example.net" in finding["message"]
            assert site.novapool("drain", "node-1", site.fleet_file).returncode == 1
            assert guest.migrations() == []
            assert "node-2.example.net" in site.up()
            assert service() == "disabled"
        finally:
            rename("node-2")
            site.up()
        assert service() == "enabled"
