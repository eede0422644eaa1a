"""A pod template changes exactly when the pod's behaviour does, and a selector never."""

from typing import Any

import pytest

from novapool.plan import Plan
from novapool.render import render_libvirt, render_pool
from tests.render.fleets import EVERYTHING, plan_of

POOLS = {"default", "ceph", "lvm", "raw"}


def daemon_sets(plan: Plan) -> dict[str, dict[str, Any]]:
    workloads = {pool: render_pool(plan, pool) for pool in plan.pools}
    workloads["libvirt"] = render_libvirt(plan)
    return {name: workload.daemon_set["spec"] for name, workload in workloads.items()}


BEFORE = daemon_sets(plan_of(EVERYTHING))


@pytest.mark.parametrize(
    ("path", "value", "restarted"),
    [
        ("hosts/cmp-3", {"labels": {"kind": "lvm"}}, set()),
        ("hosts/cmp-2/labels/kind", "raw", set()),
        ("hosts/cmp-2/service", "other", set()),
        ("pools/new", {"match": {"kind": "new"}}, set()),
        ("pools/ceph/match", {"other": "label"}, set()),
        ("pools/ceph/earlier", {"vcpu_type": "Nehalem"}, set()),
        ("pools/ceph/cell", "cell2", set()),
        ("pools/ceph/isolated", True, set()),
        ("pools/ceph/rollout", {"strategy": "OnDelete"}, set()),
        ("pools/ceph/vcpu_type", ["nehalem", "WESTMERE"], set()),
        ("pools/ceph/images/lvm", {"volume_group": "unused"}, set()),
        ("defaults/images/backend", "qcow2", set()),
        ("zones", {"by": "pool"}, set()),
        ("timeouts/rollout", 5, set()),
        ("pools/ceph/vcpu_type", "Westmere", {"ceph"}),
        ("pools/ceph/images/ceph/monitors", ["192.0.2.11"], {"ceph"}),
        ("pools/ceph/images/ceph/key_secret", "other_key", {"ceph"}),
        ("pools/lvm/live_migration_interface", "vhost0", {"lvm"}),
        ("pools/lvm/volumes/ceph/monitors", ["192.0.2.11"], {"lvm"}),
        ("pools/lvm/images/encryption/cipher", "aes-cbc-essiv:sha256", {"lvm"}),
        ("pools/raw/live_migration_ip_version", 6, {"raw"}),
        ("pools/raw/network_agent/wait_for", "/run/other", {"raw"}),
        ("kubernetes/images/nova_compute", "a:1", POOLS - {"raw"}),
        ("kubernetes/api_server", "https://[2001:db8::1]:6443", {*POOLS, "libvirt"}),
        ("control_plane/message_bus/hosts", ["bus-3"], POOLS),
        ("control_plane/keystone/region", "two", POOLS),
        ("kubernetes/images/libvirt", "a:1", {"libvirt"}),
        ("libvirt/certificates", {"host_path": "/srv/pki"}, {"libvirt"}),
        ("libvirt/transport", "tcp-unauthenticated", POOLS | {"libvirt"}),
        ("kubernetes/images/pull_policy", "Never", POOLS | {"libvirt"}),
    ],
)
def test_an_edit_restarts(path: str, value: Any, restarted: set[str]) -> None:
    after = daemon_sets(plan_of(EVERYTHING, {path: value}))
    assert {n for n in BEFORE if after[n]["template"] != BEFORE[n]["template"]} == restarted
    assert all(after[name]["selector"] == BEFORE[name]["selector"] for name in BEFORE)


def test_each_selector_matches_only_its_own_pods() -> None:
    for name, spec in BEFORE.items():
        wanted = spec["selector"]["matchLabels"].items()
        labels = {n: s["template"]["metadata"]["labels"].items() for n, s in BEFORE.items()}
        assert [other for other in BEFORE if wanted <= labels[other]] == [name]
