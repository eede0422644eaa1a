"""The libvirt workload keeps guests alive and its port closed to strangers."""

import re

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
    assert not {"certificates", "config-map"} & {m["name"] for m in container["volumeMounts"]}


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
