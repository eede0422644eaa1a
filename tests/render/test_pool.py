"""Each setting reaches the pool's nova.conf, steps or pod."""

import json
from typing import Any

import pytest

from novapool.render import render_pool
from tests.render.fleets import CINDER_FSID, EVERYTHING, FSID, SMALL, plan_of, pod_spec, sections

PLAN = plan_of(EVERYTHING)


def conf(pool: str) -> dict[str, dict[str, str]]:
    return sections(render_pool(PLAN, pool).config_map["data"]["nova.conf"])


def steps(pool: str, phase: str) -> dict[str, dict[str, Any]]:
    listed = json.loads(render_pool(PLAN, pool).config_map["data"]["steps.json"])[phase]
    return {step.pop("step"): step for step in listed}


@pytest.mark.parametrize(
    ("pool", "section", "option", "expected"),
    [
        ("default", "libvirt", "cpu_mode", "host-model"),
        ("default", "libvirt", "cpu_models", None),
        ("default", "libvirt", "images_type", "qcow2"),
        ("default", "libvirt", "live_migration_with_native_tls", "true"),
        ("default", "neutron", "username", "neutron"),
        ("default", "glance", "cafile", "/novapool-ca/ca.crt"),
        ("default", "oslo_messaging_rabbit", "ssl_ca_file", "/novapool-ca/ca.crt"),
        ("default", "oslo_messaging_rabbit", "rabbit_quorum_queue", "true"),
        ("ceph", "libvirt", "cpu_mode", "custom"),
        ("ceph", "libvirt", "cpu_models", "Nehalem,Westmere"),
        ("ceph", "libvirt", "cpu_model_extra_flags", "+pcid,-hle"),
        ("ceph", "libvirt", "hw_machine_type", "x86_64=q35"),
        ("ceph", "libvirt", "images_type", "rbd"),
        ("lvm", "libvirt", "cpu_mode", "host-passthrough"),
        ("lvm", "libvirt", "images_volume_group", "nova-vol"),
        ("lvm", "libvirt", "rbd_secret_uuid", None),
        ("lvm", "libvirt", "volume_use_multipath", "true"),
        ("lvm", "ephemeral_storage_encryption", "key_size", "256"),
        ("raw", "DEFAULT", "use_cow_images", "false"),
        ("raw", "libvirt", "virt_type", "qemu"),
        ("raw", "workarounds", "skip_cpu_compare_on_dest", "false"),
    ],
)
def test_option(pool: str, section: str, option: str, expected: str | None) -> None:
    assert conf(pool)[section].get(option) == expected


def test_ceph_conf_names_the_cluster_and_the_keyring_that_the_pod_writes() -> None:
    name = conf("ceph")["libvirt"]["images_rbd_ceph_conf"].rpartition("/")[2]
    assert sections(render_pool(PLAN, "ceph").config_map["data"][name])["global"] == {
        "fsid": FSID,
        "mon_host": "192.0.2.10:6789,[2001:db8::10]",
        "keyring": steps("ceph", "start")["ceph"]["keyring"],
    }


def test_volumes_do_not_depend_on_the_backend() -> None:
    start = steps("lvm", "start")
    assert start["ceph"]["uuid"] == CINDER_FSID
    assert start["host_tools"]["tools"] == ["iscsiadm", "multipath", "multipathd"]
    volumes = pod_spec(render_pool(PLAN, "lvm"))["volumes"]
    assert {"/etc/lvm", "/etc/iscsi"} <= {v["hostPath"]["path"] for v in volumes if "hostPath" in v}


def test_the_lock_comes_first_and_libvirt_before_its_secrets() -> None:
    order = list(steps("ceph", "start"))
    assert (order[0], order[-1]) == ("host_lock", "launch")
    assert order.index("hypervisor") < order.index("ceph")


@pytest.mark.parametrize(("release", "has_it"), [("2023.2", False), ("2024.1", True)])
def test_the_cold_migration_address_is_set_where_nova_has_it(release: str, has_it: bool) -> None:
    workload = render_pool(plan_of(SMALL, {"openstack_release": release}), "default")
    assert ('"migration_inbound_addr"' in workload.config_map["data"]["steps.json"]) == has_it


@pytest.mark.parametrize(
    ("pool", "replaced_by"), [("default", "up"), ("lvm", "up"), ("raw", "rollout")]
)
def test_kubernetes_replaces_no_pod_and_the_strategy_says_what_does(
    pool: str, replaced_by: str
) -> None:
    daemon_set = render_pool(PLAN, pool).daemon_set
    assert daemon_set["spec"]["updateStrategy"] == {"type": "OnDelete"}
    assert daemon_set["metadata"]["annotations"]["novapool/replaced-by"] == replaced_by


@pytest.mark.parametrize(
    ("changes", "image"),
    [
        ({}, "quay.io/openstack.kolla/nova-compute:2025.1-ubuntu-noble"),
        ({"openstack_release": "zed"}, "quay.io/openstack.kolla/nova-compute:zed-ubuntu-jammy"),
        ({"kubernetes/images/nova_compute": "a/b:1"}, "a/b:1"),
        ({"kubernetes/images/nova_compute": "a/b:1", "defaults/nova_compute_image": "c:2"}, "c:2"),
    ],
)
def test_every_container_but_ssh_runs_the_chosen_image(changes: dict[str, Any], image: str) -> None:
    spec = pod_spec(render_pool(plan_of(SMALL, changes), "default"))
    containers = spec["initContainers"] + spec["containers"]
    assert {each["image"] for each in containers if each["name"] != "ssh"} == {image}


def test_anti_affinity_covers_every_pool() -> None:
    affinity = pod_spec(render_pool(PLAN, "ceph"))["affinity"]["podAntiAffinity"]
    (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"]
    for pool in PLAN.pools:
        labels = render_pool(PLAN, pool).daemon_set["spec"]["template"]["metadata"]["labels"]
        assert term["labelSelector"]["matchLabels"].items() <= labels.items()


def test_nova_gets_no_api_token_and_time_to_shut_down() -> None:
    spec = pod_spec(render_pool(PLAN, "default"))
    assert spec["automountServiceAccountToken"] is False
    assert "api-access" not in {mount["name"] for mount in spec["containers"][0]["volumeMounts"]}
    assert spec["terminationGracePeriodSeconds"] > 180


def test_a_pool_can_shorten_the_wait_for_a_stopping_nova() -> None:
    plan = plan_of(SMALL, {"defaults/rollout/grace_seconds": 30})
    assert pod_spec(render_pool(plan, "default"))["terminationGracePeriodSeconds"] == 30
