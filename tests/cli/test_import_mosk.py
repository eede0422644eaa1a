import json
import textwrap
from dataclasses import dataclass

import pytest
import yaml
from typer.testing import CliRunner

from novapool.cli.main import app
from novapool.fleet import load_fleet
from novapool.plan import Plan, build_plan
from novapool.rules import check
from tests.fleet.files import write
from tests.fleets import CPUS, ROOT, TODAY

SAMPLES = ROOT / "tests" / "fleet" / "mosk"
OSDPL = (SAMPLES / "osdpl.yaml").read_text()
NODES = (SAMPLES / "nodes.yaml").read_text()
HOSTS = "a: {labels: {k: v}}\nb:\n"
FSID = "6f1c0c3e-8f0a-4b57-9d55-0d6c1f2a7b11"
ENCRYPTED = {"backend": "lvm", "lvm": {"volume_group": "big"}, "encryption": {"enabled": True}}


@dataclass
class Imported:
    plan: Plan
    text: str
    report: str

    def settings(self, pool="v"):
        return self.plan.pools[pool].settings

    def errors(self):
        return {each.rule for each in check(self.plan, TODAY) if each.severity == "error"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(osdpl, hosts=HOSTS, *options):
        write(tmp_path, osdpl, "osdpl.yaml")
        write(tmp_path, hosts, "in/hosts.yaml")
        arguments = ["import-mosk", "osdpl.yaml", "--hosts", "in/hosts.yaml", *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run


@pytest.fixture
def imported(run, tmp_path):
    def imported(*arguments):
        result = run(*arguments)
        assert result.exit_code == 0, result.stderr
        saved = write(tmp_path, result.stdout, "some/other/folder/fleet.yaml")
        return Imported(build_plan(load_fleet(saved)), result.stdout, result.stderr)

    return imported


def fragment(nova=None, own=None, raw=None, own_raw=None, **keys):
    """A `spec:` with global and, for the label k=v, own features and raw [libvirt] options."""

    def values(options):
        return {"values": {"conf": {"nova": {"libvirt": options or {}}}}}

    spec = {
        "features": {"nova": {"live_migration_interface": "eth1", **(nova or {})}},
        "services": {"compute": {"nova": values(raw)}},
        "nodes": {
            "k::v": {
                "features": {"nova": own or {}},
                "services": {"compute": {"nova": {"nova_compute": values(own_raw)}}},
            }
        },
    }
    return yaml.safe_dump({"spec": spec | keys})


def test_a_deployment_and_its_nodes_become_the_equivalent_fleet(imported):
    result = imported(OSDPL, NODES)
    assert result.plan.fleet.release.name == "2024.1"
    assert {name: host.pool for name, host in result.plan.hosts.items()} == {
        "cmp-1": "amd-epyc",
        "cmp-2": "scratch-true",
    }
    epyc, scratch = result.settings("amd-epyc"), result.settings("scratch-true")
    assert (epyc.vcpu_type, epyc.cpu_extra_flags) == (("EPYC-Rome",), ("-xsaves",))
    assert (epyc.live_migration_interface, epyc.images.kind) == ("bond1.40", "qcow2")
    assert scratch.vcpu_type == ("Broadwell-noTSX-IBRS", "Cascadelake-Server-noTSX")
    assert scratch.cpu_extra_flags == ("pcid", "-mpx")
    assert (scratch.live_migration_interface, scratch.images.lvm.volume_group) == (
        "eth2",
        "scratch",
    )
    assert scratch.images.encryption.enabled
    assert not result.errors()


def test_what_is_left_out_is_listed_twice_and_without_values(imported):
    result = imported(OSDPL, NODES)
    for name in ("transport_url", "features.ssl"):
        assert name in result.report
    assert "network::dpdk: sets nothing for nova-compute" in result.report
    assert "ctl-1" in result.report
    assert all(f"# {line}\n" in result.text for line in result.report.splitlines())
    assert "CANARY" not in result.text


@pytest.mark.parametrize(
    "form",
    [
        json.dumps({"kind": "List", "items": [yaml.safe_load(OSDPL)]}, indent="\t"),
        f"kind: Secret\nstringData: {{password: CANARY}}\n---\n{OSDPL}---\n",
        OSDPL[OSDPL.index("spec:") :],
        textwrap.dedent(OSDPL.partition("spec:\n")[2]),
        OSDPL.replace("processor::amd-epyc:", "processor::amd-epyc"),
        OSDPL.replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["list", "stream", "fragment", "inside of spec", "missing colon", "utf-16"],
)
def test_each_form_of_a_deployment_gives_the_same_fleet(imported, form):
    result = imported(form)
    assert result.plan.fleet.spec == imported(OSDPL).plan.fleet.spec
    assert "CANARY" not in result.text


@pytest.mark.parametrize(
    ("keys", "options", "release", "said"),
    [
        ({}, [], "2025.1", "2025.1 is assumed"),
        ({}, ["--release", "caracal"], "2024.1", ""),
        ({"openstack_version": "yoga"}, [], "zed", "yoga is older"),
        ({"openstack_version": "yoga"}, ["--release", "2023.1"], "2023.1", "--release stands"),
    ],
)
def test_the_release(imported, keys, options, release, said):
    result = imported(fragment(**keys), HOSTS, *options)
    assert result.plan.fleet.release.name == release
    assert said in result.report


@pytest.mark.parametrize("levels", [1, 2, 3, 4])
def test_raw_values_beat_features_and_a_label_beats_both(imported, levels):
    models = ["Penryn", "Nehalem", "Westmere", "Haswell"]
    layers = {
        "nova": {"vcpu_type": models[0]},
        "raw": {"cpu_models": models[1]},
        "own": {"vcpu_type": models[2]},
        "own_raw": {"cpu_models": [models[3]]},
    }
    result = imported(fragment(**dict(list(layers.items())[:levels])))
    assert result.settings().vcpu_type == (models[levels - 1],)
    assert result.settings("default").vcpu_type == (models[min(levels, 2) - 1],)


def test_raw_options_with_a_setting_are_carried_over(imported):
    raw = {"virt_type": "qemu", "hw_machine_type": "aarch64=virt,x86_64=q35", "images_type": "rbd"}
    own_raw = {"images_rbd_pool": "ssd", "volume_use_multipath": True}
    result = imported(fragment(raw=raw, own_raw=own_raw))
    settings = result.settings()
    assert (settings.virt_type, settings.machine_type) == ("qemu", "q35")
    assert (settings.images.kind, settings.images.ceph.pool) == ("ceph", "ssd")
    assert settings.volumes.multipath
    assert result.settings("default").emulation.machine_types == ("aarch64=virt",)


def test_mode_none_is_qemu64_without_the_flags_that_nova_ignores_there(imported):
    result = imported(fragment(raw={"cpu_model_extra_flags": "pcid"}, own_raw={"cpu_mode": "none"}))
    assert (result.settings().vcpu_type, result.settings().cpu_extra_flags) == (("qemu64",), ())
    assert result.settings("default").cpu_extra_flags == ("pcid",)
    assert "cpu_mode: in pool v it is `none`" in result.report


def test_a_mode_drops_the_models_that_mosk_would_keep(imported):
    result = imported(fragment({"vcpu_type": "Haswell"}, {"vcpu_type": "host-passthrough"}))
    assert result.settings().vcpu_type == ("host-passthrough",)
    assert "Nova refuses at start-up" in result.report


@pytest.mark.parametrize(
    ("own", "expected", "said"),
    [
        ({"lvm": {"volume_group": "x"}}, ("lvm", "big", True), "only beside `backend: lvm`"),
        ({"backend": "lvm"}, ("lvm", "nova-vol", True), "nova-vol instead"),
        ({**ENCRYPTED, "encryption": {"enabled": False}}, ("lvm", "big", True), "cannot turn"),
        ({"backend": "raw"}, ("raw", "nova-vol", False), "leaves the global encryption on"),
    ],
)
def test_an_overrides_images_mean_what_they_mean_in_mosk(imported, own, expected, said):
    result = imported(fragment({"images": ENCRYPTED}, {"images": own}))
    images = result.settings().images
    assert (images.kind, images.lvm.volume_group, images.encryption.enabled) == expected
    assert said in result.report
    assert not result.errors()


def test_overlapping_overrides_stay_and_check_refuses_them(imported):
    own = {"features": {"nova": {"vcpu_type": "Haswell"}}}
    result = imported(fragment(nodes={"a::x": own, "b::y": own}), "h: {labels: {a: x, b: y}}")
    assert "x and y both match h" in result.report
    assert result.errors() == {"pool-overlap"}


@pytest.mark.parametrize("enabled", [None, False, True])
def test_the_transport_is_always_tls_and_the_difference_is_listed(imported, enabled):
    result = imported(fragment({"libvirt": {"tls": {"enabled": enabled}}}))
    assert result.plan.fleet.spec.libvirt.transport == "tls"
    assert ("libvirt TLS is off" in result.report) == (not enabled)


def test_no_ceph_cluster_is_invented(imported):
    osdpl = fragment(own={"images": {"backend": "ceph"}})
    result = imported(osdpl)
    assert result.settings().images.ceph.fsid is None
    assert "--ceph-fsid" in result.report
    assert result.errors() == {"image-backend"}

    result = imported(osdpl, HOSTS, "--ceph-fsid", FSID, "--ceph-monitors", "192.0.2.1,192.0.2.2")
    assert result.settings().images.ceph.monitors == ("192.0.2.1", "192.0.2.2")
    assert "--ceph-fsid" not in result.report
    assert not result.errors()


def test_no_interface_is_invented(imported):
    osdpl = "spec: {features: {nova: {vcpu_type: host-model}}}"
    assert imported(osdpl).errors() == {"migration-interface"}
    assert not imported(osdpl, HOSTS, "--live-migration-interface", "eth9").errors()


def test_pool_names_are_valid_and_distinct(imported):
    long = "x" * 70
    labels = ["a::default", "a::A_b", "a::a.b", "x/b::on", "y/b::on", "c::", "é::é", "d::007"]
    labels += [f"e::{long}1", f"e::{long}2"]
    own = {"features": {"nova": {"vcpu_type": "Haswell"}}}
    pools = imported(fragment(nodes=dict.fromkeys(labels, own))).plan.fleet.spec.pools
    assert sorted("::".join(*pool.match.items()) for pool in pools.values()) == sorted(labels)
    assert "default" not in pools


def test_a_misspelt_key_gets_a_suggestion_and_no_key_can_end_a_comment(imported):
    result = imported(fragment({"vcpu_typ": "Haswell", "x\nname: evil\x1b": "1"}))
    assert "did you mean 'vcpu_type'?" in result.report
    assert result.plan.fleet.name == "novapool"


@pytest.mark.parametrize(
    "hosts",
    [
        "a: {cpu: rome.xml, versions: {qemu: 8.10}}",
        "version: 1\nhosts:\n  a: {cpu: rome.xml, versions: {qemu: 8.10}}",
        "version: 1\nopenstack_release: zed\nhosts: more/hosts.yaml",
    ],
)
def test_our_own_hosts_keep_their_facts_in_any_folder(imported, tmp_path, hosts):
    write(tmp_path, (CPUS / "rome.capabilities.xml").read_text(), "in/rome.xml")
    write(tmp_path, "a: {cpu: ../rome.xml, versions: {qemu: 8.10}}", "in/more/hosts.yaml")
    host = imported(OSDPL, hosts).plan.hosts["a"]
    assert (host.group, host.facts.versions.qemu) == ("amd-23-49-0", "8.10")


ITEMS = yaml.safe_load(NODES)["items"]


@pytest.mark.parametrize(
    "nodes",
    [
        NODES,
        json.dumps({"kind": "List", "note": "\U0001f9ca", "items": ITEMS}, indent="\t"),
        json.dumps(ITEMS),
        "\n".join(json.dumps(item, indent=2) for item in ITEMS),
        yaml.safe_dump_all(ITEMS),
        NODES.replace("kind: Node", "kind: node"),
    ],
    ids=["yaml", "json", "array", "jq", "stream", "lower-case kind"],
)
def test_nodes_bring_their_kernel_and_cpu_labels(imported, nodes):
    hosts = imported(OSDPL, nodes).plan.hosts
    assert list(hosts) == ["cmp-1", "cmp-2"]
    assert hosts["cmp-1"].facts.versions.kernel == "6.8.0-45-generic"
    assert hosts["cmp-1"].cpu.family_model == (23, 49)
    assert "avx2" in hosts["cmp-1"].cpu.features
    assert hosts["cmp-2"].cpu is None


def test_all_nodes_are_hosts_where_none_has_the_compute_label(imported):
    result = imported(OSDPL, NODES.replace("openstack-compute-node", "other"))
    assert len(result.plan.hosts) == 3
    assert "all of them became hosts" in result.report


def test_a_cpu_label_that_selects_a_pool_stays_a_label(imported):
    label = "feature.node.kubernetes.io/cpu-model.vendor_id::AMD"
    result = imported(OSDPL.replace("processor::amd-epyc", label), NODES)
    assert result.plan.hosts["cmp-1"].pool == "amd"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([""], "osdpl.yaml: is empty"),
        (["[DEFAULT]\ndebug = true\n"], "`novapool import` converts a nova.conf"),
        (["conf: {nova: {}}"], "Helm values, which `novapool import` converts"),
        ([NODES], "holds no OpenStackDeployment"),
        ([f"{OSDPL}---\n{OSDPL}"], "one of 2 deployments"),
        (["spec: text"], "osdpl.yaml:1: spec: must be a mapping"),
        ([OSDPL.replace("caracal", "carcal")], "osdpl.yaml:5: spec.openstack_version: unknown"),
        ([OSDPL.replace("backend: local", "backend: nfs")], "osdpl.yaml:15: images.backend: must"),
        ([OSDPL.replace("EPYC-Rome", "EPYC,host-model")], "osdpl.yaml:28: vcpu_type: host-model"),
        ([OSDPL.replace("network::dpdk", "dpdk")], "as `key::value`"),
        ([fragment(raw={"cpu_mode": "custom"})], "needs `cpu_models`"),
        ([OSDPL, ""], "hosts.yaml: is empty"),
        ([OSDPL, "a: {cpu: absent.xml}"], "hosts.yaml:1: hosts.a.cpu"),
        ([OSDPL, "kind: List\nitems: []"], "lists no compute Node"),
        ([OSDPL, NODES.replace("cmp-2", "cmp-1")], "listed twice"),
        ([OSDPL, HOSTS, "--release", "soon"], "unknown OpenStack release"),
        ([fragment({"images": {"backend": "ceph"}}), HOSTS, "--ceph-fsid", "x"], "must be a UUID"),
    ],
)
def test_unusable_input_writes_nothing_and_exits_with_2(run, arguments, cause):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_raw_values_without_a_setting_go_to_nova_conf(imported):
    raw = {
        "disk_prefix": "vd",
        "disk_cachemodes": {"type": "csv", "values": ["file=none", "block=none"]},
        "cpu_mode": "host-passthrough",
        "connection_uri": "qemu:///CANARY",
        "quobyte_client_cfg": "https://u:CANARY@x/",
        "snapshots_directory": "$instances_path/CANARY",
        "volume_clear": "CANARY",
        "disk_prefx": "CANARY",
        "rng_dev_path": {"value_from": "CANARY"},
    }
    result = imported(fragment(raw=raw, own_raw={"disk_prefix": "sd"}))
    kept = {"disk_prefix": "vd", "disk_cachemodes": ("file=none", "block=none")}
    kept["hw_disk_discard"] = "unmap"
    assert result.settings("default").nova_conf["libvirt"] == kept
    assert result.settings().nova_conf["libvirt"] == kept | {"disk_prefix": "sd"}
    assert result.errors() == set()
    assert "CANARY" not in result.text + result.report
    report = " ".join(result.report.split())
    for said in (
        "connection_uri: belongs to the pod",
        "quobyte_client_cfg: is a secret",
        "snapshots_directory: holds `$instances_path`",
        "volume_clear: must be one of",
        "did you mean 'disk_prefix'",
        "rng_dev_path: is neither",
    ):
        assert said in report


def with_values(nova=None, libvirt=None, own=None, **features):
    """Raw values of the two charts, and the label k=v with an interface of its own."""
    spec = {
        "features": {"nova": {"live_migration_interface": "eth1"}, **features},
        "services": {"compute": {"nova": {"values": nova or {}}, "libvirt": {"values": libvirt}}},
        "nodes": {
            "k::v": {
                "features": {"nova": {"live_migration_interface": "eth2"}},
                "services": {"compute": own or {}},
            }
        },
    }
    return yaml.dump({"spec": spec})


def test_consoles_and_cinder_stay_on_the_interfaces_that_mosk_gives_them(imported):
    def interfaces(**nova):
        result = imported(with_values(nova))
        pools = (result.settings(name) for name in ("default", "v"))
        return [(each.console_interface, each.volumes.interface) for each in pools]

    assert interfaces() == [(None, "eth1"), (None, "eth2")]
    assert interfaces(
        conf={"hypervisor": {"host_interface": "storage"}},
        console={"novnc": {"compute": {"vncserver_proxyclient_interface": "admin"}}},
    ) == [("admin", "storage"), ("eth2", "eth2")]
    assert interfaces(conf={"libvirt": {"live_migration_interface": "fast"}})[0] == ("eth1", "eth1")


def test_the_way_to_ovsdb(imported):
    raw = {"conf": {"nova": {"os_vif_ovs": {"ovsdb_connection": "tcp:127.0.0.1:6641"}}}}
    tungsten = with_values(neutron={"backend": "tungstenfabric"})

    assert imported(with_values(raw)).settings().network_agent.ovsdb == "tcp:127.0.0.1:6641"
    assert imported(tungsten).settings().network_agent.ovsdb == "none"


def test_the_kinds_of_queue_are_written_with_the_bus_or_else_reported(imported):
    on = dict.fromkeys(("rabbit_quorum_queue", "rabbit_transient_quorum_queue"), True)
    osdpl = with_values({"conf": {"nova": {"oslo_messaging_rabbit": on}}})

    assert "`queues: all-quorum` and `stream_fanout: false`" in imported(osdpl).report
    bus = imported(osdpl, HOSTS, "--message-bus", "a,b").plan.fleet.spec.control_plane.message_bus
    assert (bus.hosts, bus.queues, bus.stream_fanout) == (("a", "b"), "all-quorum", False)


def test_no_raw_value_contradicts_the_bus_or_the_storage_interface(imported):
    top = {"oslo_messaging_rabbit": {"rabbit_quorum_queue": True}}
    raw = {
        "oslo_messaging_rabbit": {"rabbit_transient_quorum_queue": True},
        "DEFAULT": {"my_block_storage_ip": "192.0.2.7"},
    }
    own = {"nova": {"nova_compute": {"values": {"conf": {"nova": raw}}}}}

    result = imported(with_values({"conf": {"nova": top}}, own=own), HOSTS, "--message-bus", "a")

    assert result.settings().nova_conf == imported(with_values()).settings().nova_conf
    assert "rabbit_transient_quorum_queue: belongs to `control_plane.message_bus`" in result.report
    assert "my_block_storage_ip: belongs to `volumes.interface`" in result.report


def test_libvirts_and_cephs_own_options_are_carried_over_or_named(imported):
    ceph = {"config": {"client": {"rbd cache": False, "key": "CANARY"}}}
    conf = {
        "libvirt": {"max_workers": 80, "listen_addr": "CANARY", "not a name": 1},
        "qemu": {"max_files": "65536", "spice_password": "CANARY"},
        "ceph": ceph,
    }
    own = {"libvirt": {"libvirt_libvirt": {"values": {"conf": {"qemu": {"max_core": 1}}}}}}
    libvirt = {"conf": conf, "pod": {"dns_policy": "Default"}}

    result = imported(with_values({"conf": {"ceph": ceph}}, libvirt, own))

    found = result.plan.fleet.spec.libvirt
    assert (found.libvirtd_conf, found.qemu_conf) == ({"max_workers": 80}, {"max_files": 65536})
    assert found.ceph_conf == result.settings().ceph_conf == {"client": {"rbd_cache": "false"}}
    assert found.pod.dns_policy == "Default"
    for name in ("listen_addr", "spice_password", "client.key", "max_core"):
        assert name in result.report
    assert "CANARY" not in result.text
    assert result.errors() == set()


@pytest.mark.parametrize(
    ("console", "is_open"),
    [
        ({"novnc": {"enabled": True}}, True),
        ({"novnc": {"enabled": False}, "spice": {"enabled": True}}, True),
        ({"novnc": {"enabled": True, "tls": {"enabled": True}}}, False),
    ],
)
def test_the_report_says_why_check_refuses_a_console(imported, console, is_open):
    result = imported(fragment({"console": console}))

    assert ("`console-open`" in result.report) == is_open
    assert result.errors() == ({"console-open"} if is_open else set())
