"""`import` of the values of OpenStack-Helm's nova chart."""

import json

import pytest
import yaml

from tests.cli.run import novapool
from tests.importers.imports import CEPH, VALUES, Imported, run

HOSTS = """
cmp-1:
cmp-2: {labels: {processor: rome}}
cmp-3: {labels: {processor: milan, gpu: a10}}
cmp-4: {labels: {gpu: a10}}
cmp-5: {labels: {processor: rome, gpu: other}}
"""
# What the chart makes of VALUES for the hosts without an override, but for its `endpoints`.
CHARTS_CONF = """
[DEFAULT]
cpu_allocation_ratio = 3
default_ephemeral_format = ext4
disk_allocation_ratio = 1
instance_usage_audit_period = hour
log_config_append = /etc/nova/logging.conf
ram_allocation_ratio = 1
reserved_host_memory_mb = 8192
resume_guests_state_on_host_boot = true
compute_driver = libvirt.LibvirtDriver
state_path = /var/lib/nova
[cinder]
catalog_info = volumev3::internalURL
[glance]
num_retries = 3
[libvirt]
cpu_mode = custom
cpu_models = Broadwell-noTSX-IBRS,Cascadelake-Server-noTSX
disk_cachemodes = network=writeback
hw_disk_discard = unmap
images_type = qcow2
[neutron]
metadata_proxy_shared_secret = CANARY
[notifications]
notify_on_state_change = vm_and_task_state
[oslo_messaging_notifications]
driver = messagingv2
[upgrade_levels]
compute = auto
[vnc]
enabled = true
novncproxy_base_url = https://console.example.net/vnc_auto.html
"""


def values(**nova):
    return yaml.safe_dump({"conf": {"nova": nova}})


def test_the_charts_nova_conf_is_rendered_or_the_report_names_the_difference(tmp_path):
    result = Imported(tmp_path, VALUES, HOSTS)

    differing = result.differing(CHARTS_CONF)
    assert result.unnamed(differing) == set()
    assert differing & result.effective(CHARTS_CONF).keys() == {
        ("DEFAULT", "log_config_append"),
        ("neutron", "metadata_proxy_shared_secret"),
    }
    for said in ("endpoints, images", "conf.rootwrap", "hostname --fqdn", "`volumes.ceph`"):
        assert said in result.report
    rendered = novapool("render", result.path)
    assert rendered.exit_code == 0, rendered.stderr
    assert "CANARY" not in result.text + result.report + rendered.stdout


def test_a_hosts_override_beats_the_labels_of_which_the_last_wins_and_none_are_merged(tmp_path):
    result = Imported(tmp_path, VALUES, HOSTS)

    def summary(host):
        own = result.settings(host)
        return own.vcpu_type[0][:4], own.allocation_ratios.cpu, len(own.pci.aliases)

    assert [summary(host) for host in result.pools] == [
        ("Broa", 3, 0),
        ("EPYC", 3, 0),
        ("Broa", 3, 2),
        ("Broa", 3, 2),
        ("Broa", 1, 0),
    ]
    assert result.data["pools"]["a10"]["match"] == {"gpu": "a10"}
    assert result.errors() == set()


def test_an_override_without_hosts_stays_if_one_label_picks_them(tmp_path):
    result = Imported(tmp_path, VALUES)
    assert result.data["pools"].keys() == {"a10"}
    assert result.report.count("it applies to no host") == 2


def test_interfaces_come_from_the_values_and_the_option_replaces_the_global_one(tmp_path):
    result = Imported(tmp_path, VALUES, HOSTS, "--live-migration-interface", "eth9")

    own = result.settings()
    assert (own.live_migration_interface, own.console_interface) == ("eth9", "bond0")
    assert (own.volumes.interface, own.volumes.iscsi) == ("192.0.2.0/24", True)
    assert result.settings("cmp-4").live_migration_interface == "bond2"
    assert "the option stands in its place" in result.report


def test_ceph_has_the_charts_pool_user_and_secret_and_nothing_is_mosks(tmp_path):
    files = {"values.yaml": values(libvirt={"images_type": "rbd"}), "ceph.conf": CEPH}
    result = Imported(tmp_path, files)

    ceph = result.settings().images.ceph
    assert (ceph.pool, ceph.user, ceph.fsid[:8]) == ("vms", "cinder", "6f1c0c3e")
    assert ceph.secret_uuid == "457eb676-33da-42ec-9a8c-9293d545c337"
    assert "initial_" not in result.text
    assert "auto_converge" not in result.text


def test_later_files_win_and_the_libvirt_charts_values_come_along(tmp_path):
    files = {
        "a.yaml": values(DEFAULT={"cpu_allocation_ratio": 8, "reserved_host_cpus": 2}),
        "b.yaml": values(DEFAULT={"cpu_allocation_ratio": None}),
        "libvirt.yaml": "conf: {libvirt: {listen_addr: 0.0.0.0}, qemu: {max_files: 65536}}",
    }
    result = Imported(tmp_path, files)

    assert (result.settings().allocation_ratios.cpu, result.settings().reserved.cpus) == (None, 2)
    assert result.data["libvirt"] == {"qemu_conf": {"max_files": 65536}}
    assert "in libvirtd.conf, listen_addr: " in result.report


def test_spice_turns_vnc_off(tmp_path):
    text = values(spice={"html5proxy_base_url": "https://a/"}) + "console: {console_kind: spice}"
    result = Imported(tmp_path, text)
    assert (result.settings().vnc.enabled, result.settings().spice.enabled) == (False, True)
    assert "`console-open`" in result.report


@pytest.mark.parametrize(
    "saved",
    [
        "USER-SUPPLIED VALUES:\n" + VALUES,
        json.dumps(yaml.safe_load(VALUES)),
        yaml.safe_dump({"kind": "HelmRelease", "spec": {"values": yaml.safe_load(VALUES)}}),
        f"---\n{VALUES}...\n".replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["helm get values", "json", "flux", "utf-16"],
)
def test_each_saved_form_gives_the_same_fleet(tmp_path, saved):
    assert Imported(tmp_path, saved, HOSTS).data == Imported(tmp_path, VALUES, HOSTS).data


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("conf:\n  nova:\n    libvirt: CANARY\n", ":3: conf.nova.libvirt: must be a mapping"),
        (values(pci={"alias": {"name": "CANARY"}}), "put JSON in quotes"),
        (VALUES.replace("key: gpu, ", ""), "labels.1: needs a `label` with `key` and `values`"),
        ("conf: {overrides: {nova_compute: {hosts: {a: b}}}}", "hosts: must be a list"),
    ],
)
def test_values_of_the_wrong_shape_are_refused_at_their_key(tmp_path, text, cause):
    result = run(tmp_path, text)
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
    assert "CANARY" not in result.stderr
