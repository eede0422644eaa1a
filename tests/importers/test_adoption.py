"""`adopt` on a chart's pods: the nova.conf that novapool renders holds what theirs did."""

import base64
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from novapool.cloud.libvirt_pods import Limits
from novapool.fleet import FleetError, load_fleet
from novapool.importers.adoption.survey import adopt
from novapool.plan import build_plan
from novapool.render import render_pool
from novapool.rules import check
from tests.cloud.hosts import node
from tests.features.cases import EVERY_FEATURE
from tests.features.test_mosk import as_chart_values
from tests.fleets import TODAY

TELCO = r"""
[DEFAULT]
debug = true
cpu_allocation_ratio = 4.0
reserved_host_memory_mb = 8192
reserved_huge_pages = node:0,size:2048,count:64
reserved_huge_pages = node:1,size:1048576,count:2
virt_mkfs = linux=mkfs.ext4 -L \$label
virt_mkfs = windows=mkfs.ntfs
[compute]
cpu_dedicated_set = 4-31,^8
cpu_shared_set = 2-3
[pci]
device_spec = {"vendor_id": "10de", "product_id": "2236"}
device_spec = {"devname": "ens2f0", "physical_network": "fast"}
alias = {"name": "a10", "vendor_id": "10de", "product_id": "2236"}
[devices]
enabled_mdev_types = i915-GVTg_V5_4
[mdev_i915-GVTg_V5_4]
device_addresses = 0000:00:02.0
[filter_scheduler]
track_instance_changes = false
[libvirt]
cpu_mode = custom
cpu_models = Nehalem
hw_machine_type = x86_64=q35,aarch64=virt
rx_queue_size = 1024
num_pcie_ports = 16
rng_dev_path = /dev/hwrng
[os_vif_ovs]
ovsdb_connection = unix:/run/openvswitch/db.sock
"""


class Chart:
    """A cluster with one nova-compute pod on each Node."""

    def __init__(self):
        self.computes, self.secrets = [], {}

    def add(self, host, files, owner=None, mount=None, env=(), role="nova-compute", **spec):
        owner = owner or f"{role}-{host}"
        self.secrets[owner] = {k: base64.b64encode(v.encode()).decode() for k, v in files.items()}
        token = f"kube-api-access-{host}"
        mounts = [
            {"name": "etc", "mountPath": "/etc/nova", **(mount or {})},
            {"name": token, "mountPath": "/var/run/secrets"},
        ]
        volumes = [
            {"name": "state", "hostPath": {"path": "/var/lib/nova"}},
            {"name": "etc", "secret": {"secretName": owner}},
            {"name": token, "projected": {"sources": []}},
        ]
        container = {"name": role, "volumeMounts": mounts, "env": list(env)}
        self.computes.append(
            {
                "metadata": {"namespace": "old", "ownerReferences": [{"name": owner}]},
                "spec": {"nodeName": host, "containers": [container], "volumes": volumes, **spec},
            }
        )
        return self

    def nodes(self):
        return {pod["spec"]["nodeName"]: node(pod["spec"]["nodeName"]) for pod in self.computes}

    def items(self, path, fieldSelector, **query):
        return [p for p in self.computes if fieldSelector.endswith(f"={p['spec']['nodeName']}")]

    def pods(self, *arguments, **query):
        return []

    def get(self, path):
        return {"data": self.secrets[path.rpartition("/")[2]]}


class Adopted:
    def __init__(self, path, notes):
        self.text, self.notes = path.read_text(), "\n".join(notes)
        self.data, self.plan = yaml.safe_load(self.text), build_plan(load_fleet(path))
        self.everything = self.notes + "".join(f.read_text() for f in path.parent.glob("*.yaml"))

    def conf(self, host="a"):
        (pool,) = (name for name, each in self.plan.pools.items() if host in each.hosts)
        return options(render_pool(self.plan, pool).config_map["data"]["nova.conf"])

    def errors(self):
        return [each.message for each in check(self.plan, TODAY) if each.severity == "error"]


def options(text):
    sections = as_chart_values(text).items()
    return {(section, name): value for section, own in sections for name, value in own.items()}


@pytest.fixture
def adopted(tmp_path):
    def adopted(chart, release="2025.1"):
        if isinstance(chart, str):
            chart = Chart().add("a", {"nova.conf": chart})
        nova = SimpleNamespace(hypervisors=list, aggregates=list, services=chart.nodes)
        path, keys = tmp_path / "fleet.yaml", {"version": 1, "openstack_release": release}
        return Adopted(path, adopt(path, keys, nova, chart, {}, Limits(), lambda *_: None))

    return adopted


def test_the_rendered_nova_conf_holds_the_original_values(adopted):
    result = adopted(TELCO)
    before = options(TELCO)
    ovsdb = before.pop(("os_vif_ovs", "ovsdb_connection"))
    assert before.items() <= result.conf().items()
    assert result.data["defaults"]["network_agent"] == {"ovsdb": ovsdb}
    assert result.data["defaults"]["cpu_pinning"]["dedicated"] == ["4-31", "^8"]
    assert result.data["defaults"]["nova_conf"]["libvirt"]["num_pcie_ports"] == "16"
    assert "not carried over" not in result.notes
    assert result.errors() == []


def test_every_feature_comes_back_on_the_hosts_that_had_it(adopted):
    plan, chart = build_plan(load_fleet(EVERY_FEATURE)), Chart()
    texts = {pool: render_pool(plan, pool).config_map["data"]["nova.conf"] for pool in plan.pools}
    for pool, text in texts.items():
        chart.add(pool, {"nova.conf": text})
    result = adopted(chart, "2026.1")
    for pool, text in texts.items():
        before, after = options(text), result.conf(pool)
        lost = {place for place in before if before[place] != after.get(place)}
        accounts = ("placement", "neutron", "cinder", "glance", "service_user", "barbican")
        assert {
            place for place in lost if place[0] not in (*accounts, "oslo_messaging_rabbit")
        } == {("api", "vendordata_jsonfile_path")}
        assert "[api] vendordata_jsonfile_path" in result.notes
        assert {section for section, _ in after.keys() - before.keys()} <= {"oslo_messaging_rabbit"}


def test_the_message_bus_comes_without_its_password(adopted):
    result = adopted("[DEFAULT]\ntransport_url = rabbit://me:CANARY@a:1,me:x@CANARY@b/cell1\n")
    bus = {"hosts": ["a:1", "b"], "user": "me", "virtual_host": "cell1"}
    assert result.data["control_plane"] == {"message_bus": bus}
    assert "CANARY" not in result.everything


def test_what_only_mosk_implies_is_not_invented(adopted):
    assert adopted("[libvirt]\nvirt_type = kvm\n").data["defaults"] == {
        "skip_cpu_compare_on_dest": False,
        "images": {"backend": "qcow2"},
        "host_boot": {"resume_guests": False},
    }


def pinned(cpus, more=""):
    return f"[compute]\ncpu_shared_set = 0-1\ncpu_dedicated_set = {cpus}\n{more}"


def test_hosts_keep_their_own_values_and_share_the_rest(adopted):
    chart = Chart().add("a", {"nova.conf": pinned("2-7", "[DEFAULT]\ndebug = true")})
    chart.add("b", {"nova.conf": pinned("2-15", "[DEFAULT]\nhost = b")})
    chart.add("c", {"nova.conf": pinned("2-15", "[DEFAULT]\nhost = c")})
    result = adopted(chart)
    sets = [result.conf(host)["compute", "cpu_dedicated_set"] for host in "abc"]
    assert sets == ["2-7", "2-15", "2-15"]
    assert [("DEFAULT", "debug") in result.conf(host) for host in "abc"] == [True, False, False]
    assert len(result.data["pools"]) == 2
    assert result.data["defaults"]["cpu_pinning"] == {"shared": ["0-1"]}
    assert result.notes.count("[DEFAULT] host") == 1


def test_pods_of_one_daemon_set_may_differ(adopted):
    files, chart = {"a.conf": pinned("2-7"), "b.conf": pinned("2-15")}, Chart()
    own = {"mountPath": "/etc/nova/nova.conf", "subPathExpr": "$(NODE).conf"}
    name = {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
    for host in "ab":
        chart.add(host, files, "nova-compute", own, [name])
    variable = {"name": "OS_COMPUTE__CPU_DEDICATED_SET", "value": "2-3"}
    chart.add("c", files, "nova-compute", own | {"subPathExpr": "a.conf"}, [variable])
    result = adopted(chart)
    sets = [result.conf(host)["compute", "cpu_dedicated_set"] for host in "abc"]
    assert sets == ["2-7", "2-15", "2-3"]


def test_files_and_old_names_count_as_in_oslo_config(adopted):
    files = {
        "nova.conf": "[DEFAULT]\nreserved_host_disk_mb = 1\n"
        '[pci]\npassthrough_whitelist = {"devname": "a"}\n'
        "[image_cache]\nmanager_interval = 5\n[DEFAULT]\nimage_cache_manager_interval = 6\n",
        "own.conf": '[DEFAULT]\nreserved_host_disk_mb = 2\n[pci]\ndevice_spec = {"devname": "b"}\n',
    }
    conf = adopted(Chart().add("a", files)).conf()
    assert conf["DEFAULT", "reserved_host_disk_mb"] == "2"
    assert conf["image_cache", "manager_interval"] == "5"
    assert conf["pci", "device_spec"]["values"] == ['{"devname": "a"}', '{"devname": "b"}']


def test_vnc_stays_on_where_nova_has_it_on_by_default(adopted):
    conf = adopted("[vnc]\nnovncproxy_base_url = https://vnc.example.net/").conf()
    assert conf["vnc", "server_proxyclient_address"] == "$my_ip"


@pytest.mark.parametrize(
    ("section", "line", "why"),
    [
        ("DEFAULT", "transport_url = rabbit://nova:x@CANARY/y@mq/", "`control_plane.message_bus`"),
        ("DEFAULT", "transport_url = rabbit://nova:x@CANARY,y@mq/", "`control_plane.message_bus`"),
        ("neutron", "password = CANARY", "`control_plane.keystone`"),
        ("neutron", "metadata_proxy_shared_secret = CANARY", "the control plane"),
        ("key_manager", "fixed_key = CANARY", "is a secret"),
        ("cache", "backend_argument =", "is a secret"),
        ("libvirt", "smbfs_mount_options = user=nova,pass=CANARY", "is a secret"),
        ("vnc", "novncproxy_base_url = https://vnc.example.net/?token=CANARY", "is a secret"),
        ("database", "connection = mysql://nova:CANARY@db/nova", "the control plane"),
        ("vendor", "licence = CANARY", "is no option of 2025.1"),
        ("libvirt", "live_migration_parallel_connections = 4", "is no option of 2025.1"),
        ("libvirt", "volume_clear = CANARY", "must be one of"),
        ("pci", 'device_spec = {"own_tag": "CANARY"}', "`pci.devices` cannot hold"),
        ("vnc", "novncproxy_base_url = http://$my_ip/CANARY", "holds `$my_ip`"),
        ("DEFAULT", "vcpu_pin_set = CANARY", "`cpu_pinning`"),
        ("DEFAULT", "instances_path = /CANARY", "belongs to the pod"),
        ("DEFAULT", "log_config_append = /etc/nova/CANARY", "names a file"),
        ("nova_sys_admin", "helper_command = sudo nova-rootwrap /etc/CANARY", "names a file"),
        ("libvirt", "rbd_user = CANARY", "`images.ceph.user`"),
    ],
)
def test_what_cannot_be_carried_is_listed_without_its_value(adopted, section, line, why):
    result, name = adopted(f"[{section}]\n{line}\n"), line.split()[0]
    (note,) = (each for each in result.notes.split("\n") if f"[{section}] {name}" in each)
    assert "not carried over" in note
    assert why in note
    assert "CANARY" not in result.everything
    assert (section, name) not in result.conf()
    assert result.errors() == []


def test_a_stray_line_of_a_key_and_a_hidden_variable_are_listed(adopted):
    variable = {"name": "OS_PCI__ALIAS", "valueFrom": {"secretKeyRef": {"name": "x", "key": "y"}}}
    result = adopted(Chart().add("a", {"nova.conf": "[vault]\nAQCANARY==\n"}, env=[variable]))
    assert "CANARY" not in result.everything
    assert "[vault] (a stray line)" in result.notes
    assert "[pci] alias: comes from a variable" in result.notes


def test_the_ceph_cluster_is_that_of_the_file_that_nova_names(adopted):
    cluster = "[global]\nfsid = 6f1c0c3e-8f0a-4b57-9d55-0d6c1f2a7b1{0}\nmon_host = 192.0.2.{0}\n"
    files = {
        "nova.conf": "[libvirt]\nimages_type = rbd\nimages_rbd_ceph_conf = /etc/nova/vms/ceph.conf",
        "volumes/ceph.conf": cluster.format(1),
        "vms/ceph.conf": cluster.format(2),
    }
    ceph = adopted(Chart().add("a", files)).data["defaults"]["images"]["ceph"]
    assert (ceph["fsid"][-1], ceph["monitors"]) == ("2", ["192.0.2.2"])


def test_mode_none_is_qemu64_without_the_flags_that_nova_ignores_there(adopted):
    result = adopted("[libvirt]\ncpu_mode = none\ncpu_model_extra_flags = pcid\n")
    assert result.conf()["libvirt", "cpu_models"] == "qemu64"
    assert ("libvirt", "cpu_model_extra_flags") not in result.conf()


def test_a_folder_is_no_fleet_file():
    with pytest.raises(FleetError, match="is taken"):
        adopt(Path(), {}, None, None, {}, Limits(), print)


def test_values_that_novapool_adds_are_listed(adopted):
    notes = adopted("[libvirt]\ncpu_mode = none\n[upgrade_levels]\ncompute = auto\n").notes
    assert "[libvirt] cpu_mode is `none`" in notes
    assert "[libvirt] num_pcie_ports = 16" in notes
    assert "[upgrade_levels] compute" not in notes


BUS = "[DEFAULT]\ntransport_url = rabbit://me:x@mq/\n[oslo_messaging_rabbit]\n"


@pytest.mark.parametrize(
    ("release", "on", "kinds", "left"),
    [
        ("2025.1", "quorum_queue", {"queues": "quorum"}, None),
        (
            "2025.1",
            "quorum_queue transient_quorum_queue",
            {"queues": "all-quorum", "stream_fanout": False},
            None,
        ),
        (
            "2025.1",
            "quorum_queue transient_quorum_queue stream_fanout",
            {"queues": "all-quorum", "stream_fanout": True},
            None,
        ),
        ("2025.1", "quorum_queue stream_fanout", {"queues": "quorum"}, "stream_fanout"),
        ("2025.1", "transient_quorum_queue", {}, "transient_quorum_queue"),
        ("zed", "quorum_queue transient_quorum_queue", {"queues": "quorum"}, "transient_quorum"),
    ],
)
def test_the_kinds_of_queue(adopted, release, on, kinds, left):
    result = adopted(BUS + "".join(f"rabbit_{each} = True\n" for each in on.split()), release)

    assert result.data["control_plane"]["message_bus"] == {"hosts": ["mq"], "user": "me", **kinds}
    assert f"] rabbit_{left}" in result.notes if left else "] rabbit_quorum" not in result.notes
    assert result.errors() == []


def test_networks_come_from_the_start_scripts_and_the_pod(adopted):
    files = {
        "nova.conf": "[libvirt]\nvolume_use_multipath = true\n"
        "[os_vif_ovs]\novsdb_connection = unix:/var/run/openvswitch/db.sock\n",
        "init.sh": 'migration_interface="bond1"\nhypervisor_interface=""\n'
        '  hypervisor_network_cidr="192.0.2.0/24"\n  hypervisor_network_cidr="0/0"\n'
        "  hypervisor_interface=$(ip route)\n",
        "console.sh": '  client_interface="bond2"\n  client_interface=""\n',
    }
    result = adopted(Chart().add("a", files, dnsPolicy="ClusterFirst", hostNetwork=True))

    assert {
        "live_migration_interface": "bond1",
        "console_interface": "bond2",
        "volumes": {"multipath": True, "interface": "192.0.2.0/24"},
        "network_agent": {"ovsdb": "unix:/run/openvswitch/db.sock"},
        "pod": {"dns_policy": "Default"},
    }.items() <= result.data["defaults"].items()
    assert "not carried over" not in result.notes


def test_networks_that_no_setting_can_hold_are_named(adopted):
    conf = "[DEFAULT]\nmy_ip = 192.0.2.7\n[os_vif_ovs]\novsdb_connection = ssl:CANARY:6640\n"
    files = {"nova.conf": conf, "console.sh": 'client_interface=""'}
    result = adopted(Chart().add("a", files, dnsPolicy="None"))

    assert "see to `console_interface`" in result.notes
    for said in ("set `volumes.interface`", "`network_agent.ovsdb` cannot hold", "its dnsPolicy"):
        assert said in result.notes
    assert "CANARY" not in result.everything


def test_an_address_of_its_own_for_cinder_beats_the_start_script(adopted):
    conf = "[DEFAULT]\nmy_block_storage_ip = 192.0.2.7\n"
    result = adopted(Chart().add("a", {"nova.conf": conf, "a.sh": 'hypervisor_interface="eth0"'}))

    assert result.data["defaults"].keys().isdisjoint(("volumes", "nova_conf"))
    assert "set `volumes.interface`" in result.notes


CEPH_KEY = "AQCANARY" + "x" * 30 + "=="
LIBVIRT_FILES = {
    "libvirtd.conf": 'listen_tls = 1\nkeepalive_count = "9" # tries\n'
    'log_filters = "1:qemu 3:json"\n'
    'log_outputs = "1:file:/var/log/CANARY"\ntls_allowed_dn_list = ["CN=CANARY"]\n',
    "qemu.conf": 'user = "CANARY"\nvnc_password = "CANARY"\nvnc_tls = 1\nvnc_tls_x509_verify = 1\n'
    'cgroup_device_acl = [\n  "/dev/null",\n  "/dev/kvm",\n]\n'
    "migration_port_max = 49261\nmigration_port_min = 49152\n",
    "ceph.conf": "[global]\n  mon host = a\n[client]\n  rbd cache = true ; fast\n"
    f"key = {CEPH_KEY}\n{CEPH_KEY}\nlog file = /var/log/CANARY\n[osd]\nosd_max_backfills = 1\n",
}


def test_libvirts_and_cephs_own_options_are_carried_over_or_named(adopted):
    chart = Chart()
    for host in "ab":
        chart.add(host, {"nova.conf": "[libvirt]\nvirt_type=kvm", **LIBVIRT_FILES})
    chart.add("a", LIBVIRT_FILES, role="libvirt", dnsPolicy="Default")
    chart.add("b", {"qemu.conf": "max_files = 9"}, role="libvirt")
    result = adopted(chart)

    ceph = {"client": {"rbd_cache": "true"}}
    assert result.data["defaults"]["ceph_conf"] == ceph
    assert result.data["libvirt"] == {
        "pod": {"dns_policy": "Default"},
        "vnc_tls": True,
        "libvirtd_conf": {"keepalive_count": 9, "log_filters": "1:qemu 3:json"},
        "qemu_conf": {
            "cgroup_device_acl": ["/dev/null", "/dev/kvm"],
            "migration_port_min": 49152,
            "migration_port_max": 49261,
        },
        "ceph_conf": ceph,
    }
    for name in ("listen_tls", "log_outputs", "dn_list", "user", "vnc_password", "max_backfills"):
        assert f"{name}: " in result.notes
    assert "libvirt has other settings on b" in result.notes
    assert "canary" not in result.everything.lower()
    assert result.errors() == []


def test_a_file_of_libvirts_that_cannot_be_understood_is_named(adopted):
    chart = Chart().add("a", {"qemu.conf": "user = CANARY"}, role="libvirt")

    result = adopted(chart)

    assert "its qemu.conf was not understood" in result.notes
    assert "CANARY" not in result.everything


@pytest.mark.parametrize(("scheme", "written"), [("tls", "node"), ("tcp", "own")])
def test_qemu_keeps_the_nodes_certificate_where_guests_migrate_by_tls(adopted, scheme, written):
    result = adopted(f"[libvirt]\nlive_migration_scheme = {scheme}\n")

    assert result.plan.fleet.spec.libvirt.qemu_certificate == written


def test_an_open_console_passes_until_the_hand_over_and_is_announced(adopted):
    result = adopted("[vnc]\nnovncproxy_base_url = https://vnc.example.net/")

    assert result.errors() == []
    assert "`console-open`" in result.notes
