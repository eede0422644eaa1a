"""What would fail every build fails `up` instead, with the cause."""

import base64
import struct

import pytest

from lab.nodes import ceph
from lab.nodes.addresses import NODES
from tests.nodes.patience import eventually
from tests.nodes.volume import volume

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


# Ceph's structure for a key: its type, the time that it was made, its length and its bytes.
WRONG_KEY = base64.b64encode(struct.pack("<HIIH", 1, 0, 0, 16) + b"sixteen bytes...").decode()


def held_keys(site):
    """The digest of libvirt's own file for Cinder's secret, on each node."""
    return [site.on(node, f"sha256sum /etc/libvirt/secrets/{ceph.FSID}.base64") for node in NODES]


def volumes_with(**keys):
    return {"volumes": {"ceph": [{"fsid": ceph.FSID, **keys}]}}


def test_a_wrong_ceph_key_fails_up_and_leaves_libvirts_secret(site):
    site.deploy()
    before = held_keys(site)
    site.pulumi("config", "set", "--secret", "wrong_key", WRONG_KEY)
    wrong = volumes_with(monitors=ceph.VOLUMES["ceph"][0]["monitors"], key_secret="wrong_key")
    site.declare(defaults=wrong, timeouts={"rollout": 60})
    try:
        output = " ".join(site.up(succeeds=False).split())
        assert "Ceph refuses the key of client.cinder" in output
        assert WRONG_KEY not in output
        assert held_keys(site) == before
    finally:
        site.deploy()
        site.pulumi("config", "rm", "wrong_key")


def test_without_monitors_a_key_is_tried_on_those_of_an_attached_volume(site):
    site.deploy(defaults=volumes_with())

    with volume(site.lab) as disk, site.guest("node-1", volume=disk):
        site.replace_pod("node-1", "nova-compute")
        assert "without trying the key" not in site.log("node-1", "nova-compute")
    assert "without trying the key" in site.log("node-2", "nova-compute")


def test_the_key_that_libvirt_holds_needs_no_answer_from_cinders_cluster(site):
    site.deploy()
    before = held_keys(site)

    # Nothing listens on this port of the node.
    site.deploy(defaults=volumes_with(monitors=["127.0.0.1:6789"]))

    assert "Ceph does not let client.cinder in" in site.log("node-1", "nova-compute")
    assert held_keys(site) == before


def test_a_host_that_registers_while_no_up_runs_is_disabled_until_it_is_in_its_zone(site):
    site.deploy(zones={"by": "pool"})
    compute, zones = site.live.cloud.compute, site.live.zones()

    def service():
        (found,) = compute.services(host="node-2", binary="nova-compute")
        return found

    compute.delete_service(service())
    site.on("node-2", "rm /var/lib/nova/compute_id")
    site.replace_pod("node-2", "nova-compute")

    assert (service().status, service().availability_zone) == ("disabled", "nova")
    site.up()
    assert (service().status, site.live.zones()) == ("enabled", zones)
    site.replace_pod("node-2", "nova-compute")
    assert service().status == "enabled"


def test_nova_does_not_start_without_its_guests_folders_even_with_a_pinned_id(site):
    site.deploy()
    known = site.on("node-1", "cat /var/lib/nova/compute_id").strip()
    site.deploy(hosts={"node-1": {"compute_id": known}})

    def refusal():
        pods = site.pods("node-1", "nova-compute")
        states = [each for pod in pods for each in pod["status"].get("containerStatuses", [])]
        ended = (each.get("lastState", {}).get("terminated", {}) for each in states)
        return "".join(each.get("message", "") for each in ended)

    with site.guest("node-1") as guest:
        # As after a boot at which the mount failed.
        site.on("node-1", "cd /var/lib/nova; mkdir away; mv instances compute_id away")
        try:
            site.live.kubectl("delete", "pod", site.pod("node-1", "nova-compute"))
            assert f"Nova has guests on this host ({guest.id})" in eventually(refusal, "a refusal")
        finally:
            site.on("node-1", "cd /var/lib/nova; rmdir instances; mv away/instances .; rm -r away")
            site.replace_pod("node-1", "nova-compute")
        assert site.on("node-1", "cat /var/lib/nova/compute_id").strip() == known
        site.wait_until_enabled("node-1")
        guest.assert_never_restarted()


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
