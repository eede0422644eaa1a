"""What `impact` says when an upgrade crosses a release that takes something away."""

import pytest

from novapool.rules.change import impact_of
from tests.fleets import TODAY, host, plan_of

HOSTS = {"a": host(), "b": host(rack="2")}
BRIDGE, THREADS, QXL = "release-linux-bridge", "release-threading", "release-qxl"


def fleet(release, hosts=HOSTS, libvirt=None, **keys):
    if libvirt:
        keys["kubernetes"] = {"images": {"libvirt": libvirt}}
    return plan_of(hosts, openstack_release=release, **keys)


def named(old, new):
    findings = [f for f in impact_of(old, new, TODAY).findings if f.rule in (BRIDGE, THREADS, QXL)]
    assert all(finding.severity == "warning" for finding in findings)
    return {finding.rule: finding.hosts for finding in findings}


@pytest.mark.parametrize(
    ("old", "new", "rules"),
    [
        ("2023.2", "2024.1", []),
        ("2024.1", "2024.2", [QXL]),
        ("2024.1", "2025.1", [QXL]),
        ("2024.2", "2026.1", []),
        ("2026.1", "hibiscus", [BRIDGE, THREADS]),
        ("zed", "2026.2", [BRIDGE, THREADS, QXL]),
        ("2026.2", "2026.2", []),
        ("2026.2", "zed", []),
    ],
)
def test_each_is_named_only_on_the_way_up_across_its_release(old, new, rules):
    assert named(fleet(old), fleet(new)) == dict.fromkeys(rules, ("a", "b"))


def test_a_new_host_and_one_that_runs_other_pods_are_left_out():
    old = fleet("2024.1", manage_pods=["a"])
    new = fleet("2026.2", HOSTS | {"c": host()}, manage_pods=["a", "c"])
    assert named(old, new) == dict.fromkeys((BRIDGE, THREADS, QXL), ("a",))


@pytest.mark.parametrize(
    ("backend", "hosts"), [("eventlet", ("a",)), ("threading", ("a",)), ("auto", ("a", "b"))]
)
def test_a_pool_that_has_chosen_its_threads_is_not_warned(backend, hosts):
    pool = {"match": {"rack": "2"}, "nova_conf": {"DEFAULT": {"concurrency_backend": backend}}}
    old, new = fleet("2026.1"), fleet("2026.2", pools={"two": pool})
    assert named(old, new)[THREADS] == hosts
    assert [f for f in impact_of(old, new, TODAY).findings if f.severity == "error"] == []


def test_qxl_is_named_when_a_named_image_changes_and_not_when_the_release_does():
    jammy = f"mirror.example.net:5000/nova-libvirt:2024.1-ubuntu-jammy@sha256:{'1' * 64}"
    noble = f"mirror.example.net:5000/nova-libvirt:2024.2-ubuntu-noble@sha256:{'2' * 64}"
    upgraded = fleet("2024.2", libvirt=jammy)
    assert named(fleet("2024.1", libvirt=jammy), upgraded) == {}
    assert named(upgraded, fleet("2024.2", libvirt=noble)) == {QXL: ("a", "b")}
    assert named(upgraded, fleet("2024.2", libvirt="example.net/libvirt:2")) == {}
