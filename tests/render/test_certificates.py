"""The objects and containers behind certificates and ssh."""

import json

import pytest

from novapool.fleet import FleetError
from novapool.render import render_base, render_fleet, render_libvirt, render_pool
from tests.render.fleets import EVERYTHING, SMALL, plan_of, pod_spec

ISSUED = {"libvirt/certificates": {"cert_manager": None}}
EXTERNAL = {"libvirt/certificates": {"cert_manager": {"issuer": {"name": "vault"}}}}


def containers(changes=None):
    spec = pod_spec(render_pool(plan_of(SMALL, changes), "default"))
    return {each["name"]: each for each in spec["containers"]}


@pytest.mark.parametrize(
    ("changes", "kinds"),
    [
        ({}, []),
        (EXTERNAL, ["Role", "RoleBinding"]),
        (ISSUED, ["Role", "RoleBinding", "Issuer", "Certificate", "Issuer"]),
    ],
)
def test_only_what_the_source_needs_is_made(changes, kinds):
    usual = render_base(plan_of(SMALL))
    assert [o["kind"] for o in render_base(plan_of(SMALL, changes)) if o not in usual] == kinds


def test_no_pod_can_reach_the_cas_key():
    objects = list(render_fleet(plan_of(EVERYTHING, ISSUED)))
    (secret,) = (o["spec"]["secretName"] for o in objects if o["kind"] == "Certificate")
    assert secret not in json.dumps([o for o in objects if o["kind"] == "DaemonSet"])
    granted = {name for o in objects for rule in o.get("rules", ()) for name in rule["resources"]}
    assert granted == {"nodes", "certificaterequests"}


@pytest.mark.parametrize(
    "edit",
    [
        {"hosts/cmp-3": {}},
        {"pools/ceph/live_migration_interface": "eth2"},
        {"kubernetes/images/nova_compute": "a:1"},
        {"ssh/port": 2022},
        {"libvirt/certificates": {"cert_manager": {"lifetime_hours": 24, "ca_config_map": "a"}}},
        EXTERNAL,
    ],
)
def test_libvirt_knows_nothing_of_hosts_pools_or_issuers(edit):
    before, after = plan_of(EVERYTHING, ISSUED), plan_of(EVERYTHING, ISSUED | edit)
    assert render_libvirt(after) == render_libvirt(before)


def test_adding_a_host_changes_nothing_but_its_node_and_its_pools_list():
    before = list(render_fleet(plan := plan_of(EVERYTHING, ISSUED)))
    after = render_fleet(plan_of(EVERYTHING, ISSUED | {"hosts/cmp-3": {}}))
    changed = [(each["kind"], each["metadata"]["name"]) for each in after if each not in before]
    assert changed == [("ConfigMap", f"{plan.fleet.name}-hosts-default"), ("Node", "cmp-3")]


def test_the_sidecars_are_unprivileged_and_ssh_sees_no_credentials():
    found = containers(ISSUED)
    assert list(found) == ["nova-compute", "renew-certificate", "ssh"]
    for name in ("renew-certificate", "ssh"):
        assert found[name]["securityContext"]["allowPrivilegeEscalation"] is False
    mounts = {m["mountPath"]: m.get("readOnly", False) for m in found["ssh"]["volumeMounts"]}
    assert mounts == {
        "/novapool": True,
        "/var/lib/nova/instances": False,
        "/run/novapool/pki": True,
    }


@pytest.mark.parametrize(
    ("images", "image", "required"),
    [
        ({}, "quay.io/openstack.kolla/nova-ssh:2025.1-ubuntu-noble", True),
        ({"nova_compute": "a:1"}, "a:1", False),
        ({"nova_compute": "a:1", "nova_ssh": "b:1"}, "b:1", True),
    ],
)
def test_only_an_image_chosen_for_ssh_must_have_sshd(images, image, required):
    changes = {"kubernetes/images": images}
    assert containers(changes)["ssh"]["image"] == image
    steps = render_pool(plan_of(SMALL, changes), "default").config_map["data"]["steps.json"]
    assert json.loads(steps)["ssh"][0]["required"] is required


def test_ssh_can_be_left_out():
    assert list(containers({"ssh/enabled": False})) == ["nova-compute"]


def test_two_sources_are_refused():
    with pytest.raises(FleetError, match="give `cert_manager` or `secret`, not both"):
        plan_of(EVERYTHING, {"libvirt/certificates/cert_manager": {}})


@pytest.mark.parametrize("source", [{}, ISSUED], ids=["supplied", "issued"])
def test_the_proxys_ca_reaches_only_the_containers_that_keep_the_vnc_files(source):
    before = plan_of(EVERYTHING, source | {"libvirt/vnc_tls": True})
    own_ca = {"libvirt/vnc_tls": True, "libvirt/vnc_ca_config_map": "proxy-ca"}
    after = plan_of(EVERYTHING, source | own_ca)
    assert render_pool(after, "default").daemon_set == render_pool(before, "default").daemon_set
    spec = pod_spec(render_libvirt(after))
    assert {"name": "vnc-ca", "configMap": {"name": "proxy-ca", "optional": True}} in spec[
        "volumes"
    ]
    assert [
        each["name"]
        for each in spec["initContainers"] + spec["containers"]
        if "vnc-ca" in (mount["name"] for mount in each["volumeMounts"])
    ] == ["certificates", "watch-certificate"]


def test_the_proxys_ca_needs_vnc_tls():
    with pytest.raises(FleetError, match="no use with `vnc_tls: false`"):
        plan_of(SMALL, {"libvirt": {"vnc_ca_config_map": "proxy-ca", "vnc_tls": False}})
