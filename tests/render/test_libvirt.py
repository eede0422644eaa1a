"""The libvirt workload keeps guests alive and its port closed to strangers."""

import re

import pytest

from novapool.fleet import FleetError
from novapool.render import render_fleet, render_libvirt
from tests.render.fleets import EVERYTHING, SMALL, plan_of, pod_spec


def test_tls_with_client_verification_is_the_default() -> None:
    lines = render_libvirt(plan_of(SMALL)).config_map["data"]["libvirtd.conf"].splitlines()
    assert {"listen_tls = 1", "listen_tcp = 0", "tls_no_verify_certificate = 0"} <= set(lines)
    assert not [line for line in lines if line.startswith(("auth_tcp", "listen_addr"))]


def test_plain_tcp_still_gives_qemu_the_certificates() -> None:
    tls = render_libvirt(plan_of(SMALL))
    tcp = render_libvirt(plan_of(SMALL, {"libvirt/transport": "tcp-unauthenticated"}))
    assert "listen_tls = 0\nlisten_tcp = 1\n" in tcp.config_map["data"]["libvirtd.conf"]
    assert tcp.config_map["data"]["qemu.conf"] == tls.config_map["data"]["qemu.conf"]
    assert pod_spec(tcp)["volumes"] == pod_spec(tls)["volumes"]


def test_libvirtd_sees_neither_other_nodes_keys_nor_the_changing_config_map() -> None:
    container = pod_spec(render_libvirt(plan_of(EVERYTHING)))["containers"][0]
    hidden = {"certificates", "guest-ca", "config-map"}
    assert not hidden & {m["name"] for m in container["volumeMounts"]}


def test_every_volume_has_a_name_that_kubernetes_takes() -> None:
    daemon_sets = [
        each for each in render_fleet(plan_of(EVERYTHING)) if each["kind"] == "DaemonSet"
    ]
    names = {v["name"] for each in daemon_sets for v in each["spec"]["template"]["spec"]["volumes"]}
    assert "etc-mdevctl-d" in names
    assert [name for name in names if not re.fullmatch("[a-z0-9-]{1,63}", name)] == []


def test_guests_can_outlive_the_pod() -> None:
    workload = render_libvirt(plan_of(SMALL))
    spec = pod_spec(workload)
    assert workload.daemon_set["spec"]["updateStrategy"] == {"type": "OnDelete"}
    assert spec["nodeSelector"] == {"novapool/fleet": "novapool"}
    assert spec["hostPID"]
    on_node = {volume["hostPath"]["path"] for volume in spec["volumes"] if "hostPath" in volume}
    assert {"/sys/fs/cgroup", "/run", "/var/lib/libvirt", "/etc/libvirt/qemu"} <= on_node


def lines_of(name, **settings):
    data = render_libvirt(plan_of(SMALL, {"libvirt": settings})).config_map["data"]
    return set(data[name].splitlines())


def test_the_defaults_are_safe() -> None:
    assert lines_of("qemu.conf") >= {
        'user = "+42427"',
        'group = "+42427"',
        'swtpm_user = "novapool-swtpm"',
        'stdio_handler = "logd"',
        'default_tls_x509_cert_dir = "/run/novapool/qemu-pki"',
        "default_tls_x509_verify = 1",
        "vnc_tls = 1",
        "vnc_tls_x509_verify = 1",
        "migration_port_min = 61152",
        "migration_port_max = 61215",
        "max_files = 32768",
        "max_processes = 131072",
    }
    assert lines_of("libvirtd.conf") >= {"max_client_requests = 20", "max_workers = 50"}


@pytest.mark.parametrize(("choice", "shown"), [("own", "own"), ("node", None)])
def test_the_pod_says_whose_certificate_qemu_has(choice, shown) -> None:
    workload = render_libvirt(plan_of(SMALL, {"libvirt/qemu_certificate": choice}))
    annotations = workload.daemon_set["spec"]["template"]["metadata"]["annotations"]
    assert annotations.get("novapool/qemu-certificate") == shown


def test_the_ca_for_guests_is_shown_without_values_before_the_pods_that_mount_it() -> None:
    objects = {(o["kind"], o["metadata"]["name"]): o for o in render_fleet(plan_of(SMALL))}
    secret, daemon_set = ("Secret", "novapool-guest-ca"), ("DaemonSet", "novapool-libvirt")
    assert list(objects).index(secret) < list(objects).index(daemon_set)
    assert not objects[secret].keys() & {"data", "stringData"}


def test_raw_options_are_typed_and_replace_presets() -> None:
    raw = {"max_files": "65536", "set_process_name": True, "hugetlbfs_mount": ["/a", "/b"]}
    lines = lines_of("qemu.conf", qemu_conf=raw | {"max_processes": None})
    assert lines ^ lines_of("qemu.conf") == {
        "max_files = 32768",
        "max_files = 65536",
        "set_process_name = 1",
        'hugetlbfs_mount = ["/a", "/b"]',
    }
    assert lines_of("libvirtd.conf", libvirtd_conf={"log_filters": "1:qemu", "max_workers": 9}) >= {
        'log_filters = "1:qemu"',
        "max_workers = 9",
    }


@pytest.mark.parametrize(
    ("key", "options", "reason"),
    [
        ("qemu_conf", {"user": "root"}, "user: belongs to novapool"),
        ("qemu_conf", {"security_driver": "none"}, "set `libvirt.apparmor`"),
        ("qemu_conf", {"vnc_tls_x509_verify": 0}, "set `libvirt.vnc_tls`"),
        ("qemu_conf", {"migrate_tls_x509_verify": 0}, "set `libvirt.qemu_certificate`"),
        ("qemu_conf", {"stdio_handler": "file"}, "filling the node"),
        ("qemu_conf", {"vnc_password": "hush"}, "holds no secrets"),
        ("qemu_conf", {"spice_pasword": "hush"}, "is no option of qemu.conf"),
        ("qemu_conf", {"max_file": 1}, "did you mean 'max_files'"),
        ("qemu_conf", {"max_files": "1\nuser = 0"}, "must be a whole number"),
        ("qemu_conf", {"max_files": 0}, "must be a whole number from 1"),
        ("qemu_conf", {"nvram": ["hush\nuser = 0"]}, "must be one line"),
        ("qemu_conf", {"mac_filter": "maybe"}, "must be true or false"),
        ("qemu_conf", {"migration_port_max": 49215}, "leaves no port"),
        ("libvirtd_conf", {"log_filters": 'hush" listen_tcp = 1'}, "without double quotes"),
        ("libvirtd_conf", {"auth_tls": "none"}, "set `libvirt.transport`"),
        ("libvirtd_conf", {"listen_addr": "::"}, "`live_migration_interface`"),
        ("libvirtd_conf", {"unix_sock_rw_perms": "0777"}, "only root and Nova"),
        ("ceph_conf", {"client": {"key": "hush"}}, "`key_secret`"),
    ],
)
def test_a_raw_option_that_would_do_harm_is_refused_and_not_shown(key, options, reason) -> None:
    with pytest.raises(FleetError) as refusal:
        plan_of(SMALL, {f"libvirt/{key}": options})
    assert reason in str(refusal.value)
    assert "hush" not in str(refusal.value)


def test_qemus_ceph_conf_is_mounted_from_the_node_unless_the_site_has_its_own() -> None:
    settings = {"ceph_conf": {"client": {"rbd_cache": True}}}
    volumes = pod_spec(render_libvirt(plan_of(SMALL, {"libvirt": settings})))["volumes"]
    assert "/run/novapool/ceph" in (each.get("hostPath", {}).get("path") for each in volumes)
    own = {"pod": {"mounts": [{"path": "/etc/ceph", "config_map": "ceph"}]}}
    with pytest.raises(FleetError, match="/etc/ceph"):
        plan_of(SMALL, {"libvirt": settings | own})
