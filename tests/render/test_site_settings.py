"""The settings in which sites differ: queues, DNS, ceph.conf, and the defaults for guests."""

import pytest

from novapool.fleet import FleetError
from novapool.render import render_pool
from tests.render.fleets import EVERYTHING, SMALL, plan_of, pod_spec, sections

BUS = "control_plane/message_bus"
RABBIT = "defaults/nova_conf/oslo_messaging_rabbit"
KEY = "AQ" + "a" * 36 + "=="


def nova_conf(changes):
    workload = render_pool(plan_of(SMALL, {f"{BUS}/hosts": "bus"} | changes), "default")
    return sections(workload.config_map["data"]["nova.conf"])


def test_the_queues_of_kolla_ansible():
    conf = nova_conf({f"{BUS}/queues": "all-quorum", f"{BUS}/stream_fanout": True})
    assert conf["oslo_messaging_rabbit"] == {
        "rabbit_qos_prefetch_count": "1",
        "rabbit_quorum_queue": "true",
        "rabbit_stream_fanout": "true",
        "rabbit_transient_quorum_queue": "true",
        "use_queue_manager": "true",
    }


def test_nova_conf_may_tune_what_comes_with_streams():
    conf = nova_conf({f"{BUS}/stream_fanout": True, RABBIT: {"rabbit_qos_prefetch_count": 50}})
    assert conf["oslo_messaging_rabbit"]["rabbit_qos_prefetch_count"] == "50"


def test_an_old_release_gets_only_the_option_that_it_has():
    conf = nova_conf({"openstack_release": "zed", f"{BUS}/queues": "quorum"})
    assert conf["oslo_messaging_rabbit"] == {"rabbit_quorum_queue": "true"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"openstack_release": "2023.2", f"{BUS}/queues": "all-quorum"}, "came with 2024.1"),
        ({"openstack_release": "zed", f"{BUS}/stream_fanout": True}, "came with 2024.1"),
        ({f"{BUS}/queues": "quorum", f"{BUS}/stream_fanout": True}, "needs `queues: all-quorum`"),
        ({f"{BUS}/queues": "quorum", f"{BUS}/quorum_queues": True}, "remove `quorum_queues`"),
        (
            {f"{BUS}/queues": "quorum", RABBIT: {"rabbit_transient_quorum_queue": True}},
            "contradicts `control_plane.message_bus`",
        ),
        (
            {
                "defaults/network_agent/ovsdb": "none",
                "defaults/nova_conf/os_vif_ovs/ovsdb_connection": "tcp:127.0.0.1:6640",
            },
            "contradicts `network_agent.ovsdb`",
        ),
        ({"defaults/network_agent/ovsdb": "unix:/etc/db.sock"}, "must be a path below /run"),
        ({"defaults/network_agent/ovsdb": "ssl:ovs:6640"}, "tcp:HOST:PORT or none"),
        ({"defaults/ceph_conf/global/mon host": "a"}, "belongs to `images.ceph`"),
        ({"defaults/ceph_conf/client.nova/key": KEY}, "belongs to the pod"),
        ({"defaults/ceph_conf/client/kye": KEY}, "holds no secrets"),
        ({"defaults/ceph_conf/client/log_file": "a\nkey = b"}, "must be one line"),
        ({"defaults/ceph_conf/client": {"rbd cache": 1, "rbd_cache": 0}}, "given twice"),
        ({"defaults/ceph_conf/osd/debug": 1}, "global, client or client.USER"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(FleetError) as refusal:
        nova_conf(changes)
    assert message in str(refusal.value)
    assert KEY not in str(refusal.value)


def test_ceph_conf_is_layered_and_stays_text():
    changes = {
        "defaults/ceph_conf/client": {"rbd cache": True, "log_file": '/a#b"\\'},
        "pools/ceph/ceph_conf/client/rbd-cache": None,
    }
    files = render_pool(plan_of(EVERYTHING, changes), "ceph").config_map["data"]
    conf = sections(files["nova.conf"])["libvirt"]["images_rbd_ceph_conf"].rpartition("/")[2]
    assert sections(files[conf])["client"] == {"log_file": r'"/a\#b\"\\"'}


@pytest.mark.parametrize(
    ("changes", "policy"),
    [
        ({}, "ClusterFirstWithHostNet"),
        ({"kubernetes/api_server": "https://192.0.2.1"}, "Default"),
        ({"defaults/pod/dns_policy": "Default"}, "Default"),
        *(
            ({"kubernetes/api_server": "https://192.0.2.1", "control_plane": plane}, policy)
            for plane, policy in (
                ({"message_bus": {"hosts": "bus.openstack.svc:5672"}}, "ClusterFirstWithHostNet"),
                ({"keystone": {"auth_url": "http://id.os.svc.local"}}, "ClusterFirstWithHostNet"),
                ({"message_bus": {"hosts": "bus.svcs.example"}}, "Default"),
            )
        ),
    ],
)
def test_dns_policy(changes, policy):
    assert pod_spec(render_pool(plan_of(SMALL, changes), "default"))["dnsPolicy"] == policy


def test_guests_resume_and_have_slots_unless_the_pool_says_otherwise():
    def chosen(conf):
        return conf["DEFAULT"]["resume_guests_state_on_host_boot"], conf["libvirt"][
            "num_pcie_ports"
        ]

    assert chosen(nova_conf({})) == ("true", "16")
    own = {
        "defaults/host_boot/resume_guests": False,
        "defaults/nova_conf/libvirt/num_pcie_ports": 0,
    }
    assert chosen(nova_conf(own)) == ("false", "0")
