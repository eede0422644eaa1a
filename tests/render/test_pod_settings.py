import re
from pathlib import PurePosixPath

import pytest
import yaml

from novapool.fleet import FleetError
from novapool.fleet.pod import RESERVED_PATHS, Amounts
from novapool.render import render_libvirt, render_pool
from novapool.rules.change import impact_of
from tests.fleets import ROOT, TODAY, findings_of
from tests.render.fleets import EVERYTHING, SMALL, plan_of, pod_spec

MANUAL = (ROOT / "docs/pods.md").read_text().partition("## Kubernetes settings")[2]
EXAMPLE = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
FLEET = SMALL | EXAMPLE | {"hosts": {"a": {}, "b": {"labels": {"storage": "nfs"}}}}


def pod_with(**settings):
    return pod_spec(render_pool(plan_of(SMALL, {"defaults/pod": settings}), "default"))


def extra_mounts(pod):
    volumes = {each.pop("name"): each for each in map(dict, pod["volumes"])}
    mounts = (m for m in pod["containers"][0]["volumeMounts"] if m["name"].startswith("extra"))
    return {m["mountPath"]: (volumes[m["name"]], m.get("readOnly", False)) for m in mounts}


def test_a_pool_merges_its_settings_into_the_defaults():
    pod = pod_spec(render_pool(plan_of(FLEET), "nfs"))
    assert pod["containers"][0]["resources"] == {
        "requests": {"cpu": "100m", "memory": "1Gi"},
        "limits": {"cpu": "4"},
    }
    assert pod["imagePullSecrets"] == [{"name": "registry"}]
    assert pod["priorityClassName"] == "compute"
    assert pod["tolerations"] == [
        {"key": "example.net/compute", "operator": "Exists", "effect": "NoSchedule"}
    ]
    assert extra_mounts(pod) == {
        "/etc/nfsmount.conf": ({"hostPath": {"path": "/etc/nfsmount.conf", "type": "File"}}, True),
        "/etc/vault": ({"secret": {"secretName": "vault-ca"}}, True),
    }


def test_libvirt_takes_only_its_own_settings():
    pod = pod_spec(render_libvirt(plan_of(FLEET)))
    assert pod["containers"][0]["resources"] == {"requests": {"cpu": "10m", "memory": "32Mi"}}
    assert pod["tolerations"] == [{"operator": "Exists"}]
    assert pod["imagePullSecrets"] == [{"name": "registry"}]
    assert list(extra_mounts(pod)) == ["/etc/libvirt/hooks"]


@pytest.mark.parametrize(
    ("change", "nova_compute", "libvirt"),
    [
        ({"pools/nfs/pod/priority_class": "other"}, ["b"], []),
        ({"defaults/pod/pull_secrets": "other"}, ["a", "b"], []),
        ({"libvirt/pod/tolerations": []}, [], ["a", "b"]),
        ({"pools/nfs/pod/mounts": EXAMPLE["pools"]["nfs"]["pod"]["mounts"][::-1]}, [], []),
        ({"defaults/pod/resources/requests/memory": "1024Mi"}, [], []),
    ],
)
def test_a_change_restarts_only_what_it_names(change, nova_compute, libvirt):
    impact = impact_of(plan_of(FLEET), plan_of(FLEET, change), TODAY)
    assert impact.change.restarts == {"nova-compute": nova_compute, "libvirt": libvirt}


def test_an_empty_list_tolerates_nothing_and_null_everything():
    assert "tolerations" not in pod_with(tolerations=[])
    assert pod_with(tolerations=None) == pod_with()
    assert "imagePullSecrets" not in pod_with()


@pytest.mark.parametrize(
    ("key", "written", "stored"),
    [
        ("cpu", "0.5", "500m"),
        ("cpu", "2000m", "2"),
        ("cpu", "0.0", "0"),
        ("memory", "1.5Gi", "1536Mi"),
        ("memory", "0.5Ki", "512"),
        ("memory", "2000M", "2G"),
    ],
)
def test_amounts_are_spelt_as_the_api_server_stores_them(key, written, stored):
    assert getattr(Amounts(**{key: written}), key) == stored


def test_a_limit_lowers_the_usual_request_but_not_a_stated_one():
    small = {"limits": {"memory": "200M"}}
    assert pod_with(resources=small)["containers"][0]["resources"]["requests"]["memory"] == "200M"
    changes = {"pools/nfs/pod/resources": small}
    changes["libvirt/pod/resources"] = {"requests": {"cpu": 2}, "limits": {"cpu": "1500m"}}
    found = findings_of(plan_of(FLEET, changes), "pod-resources")
    assert [(each.message, each.hosts) for each in found] == [
        ("libvirt requests 2 of cpu, above its limit of 1500m", ("a", "b")),
        ("nova-compute of pool nfs requests 1Gi of memory, above its limit of 200M", ("b",)),
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"resources": {"limits": {"memory": "256m"}}}, "a size such as 512Mi"),
        ({"resources": {"limits": {"cpu": "0.5m"}}}, "too many decimals"),
        ({"resources": {"limit": {}}}, "did you mean 'limits'"),
        ({"tolerations": {"value": "x"}}, "give the `key`"),
        ({"tolerations": {"key": "k", "operator": "Exists", "value": "x"}}, "takes no `value`"),
        ({"mounts": {"path": "/a"}}, "give one of"),
        ({"mounts": {"path": "/a", "secret": "s", "read_only": False}}, "need a `host_path`"),
        ({"mounts": [{"path": p, "secret": "s"} for p in ("/a", "/a/.")]}, "mounted twice"),
        ({"mounts": {"path": "/a/../run", "secret": "s"}}, "must not hold `..`"),
        ({"mounts": {"path": "/etc", "secret": "s"}}, "overlaps /etc/"),
        ({"mounts": {"path": "/./novapool/node", "secret": "s"}}, "overlaps /novapool,"),
        ({"mounts": {"path": "/etc/novapool/nova.conf.d", "secret": "s"}}, "overlaps /etc/nova"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(FleetError, match=message):
        pod_with(**settings)


def test_every_mount_of_the_pods_is_reserved():
    plan = plan_of(EVERYTHING)
    for workload in (render_libvirt(plan), *(render_pool(plan, pool) for pool in plan.pools)):
        for mount in pod_spec(workload)["containers"][0]["volumeMounts"]:
            path = PurePosixPath(mount["mountPath"])
            assert str(path).startswith(("/novapool", "/etc/nvme")) or any(
                map(path.is_relative_to, RESERVED_PATHS)
            )
