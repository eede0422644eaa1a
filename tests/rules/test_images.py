import pytest
import yaml

from novapool.fleet.images import all_images
from tests.fleets import CONTROL_PLANE, findings_of, host, plan_of

A, B, C = (f"sha256:{digit * 64}" for digit in "abc")
LIBVIRT, COMPUTE, SSH = (
    f"quay.io/openstack.kolla/nova-{name}:2025.1-ubuntu-noble"
    for name in ("libvirt", "compute", "ssh")
)
RUNNING = {LIBVIRT: A, COMPUTE: B, SSH: C}


def running(images=RUNNING, qemu="8.2.2", **labels):
    return host(**labels) | {"images": images, "versions": {"qemu": qemu}}


def unpinned(hosts, **keys):
    return findings_of(plan_of(hosts, **{"control_plane": CONTROL_PLANE, **keys}), "image-unpinned")


def pasted(finding):
    return yaml.safe_load(finding.remedy.partition(": ")[2])


@pytest.mark.parametrize(
    ("release", "frozen"), [("zed", True), ("2024.2", True), ("2025.1", False)]
)
def test_the_default_images_are_a_warning_that_says_what_they_are(release, frozen):
    (finding,) = unpinned({"a": running({})}, openstack_release=release)
    assert (finding.severity, finding.hosts) == ("warning", ("a",))
    assert "for tests" in finding.message
    assert ("frozen" in finding.message) is frozen


@pytest.mark.parametrize("keys", [{"control_plane": {}}, {"manage_pods": "none"}])
def test_a_fleet_that_deploys_no_pods_hears_nothing_of_images(keys):
    assert unpinned({"a": running({})}, **keys) == []


def test_a_recorded_digest_is_an_error_until_its_line_is_pasted():
    hosts = {"a": running(), "new": host()}
    (finding,) = unpinned(hosts)
    assert (finding.severity, finding.hosts) == ("error", ("a", "new"))
    assert unpinned(hosts, **pasted(finding)) == []
    pins = {f"{tag}@{digest}" for tag, digest in RUNNING.items()}
    assert all_images(plan_of(hosts, **pasted(finding)).fleet) == pins


def test_the_line_keeps_what_the_file_says_and_the_image_with_sshd():
    hosts, images = {"a": running({COMPUTE: B})}, {"libvirt": f"own@{A}", "pull_policy": "Always"}
    finding, _ = unpinned(hosts, kubernetes={"images": images})
    assert pasted(finding) == {
        "images": images | {"nova_compute": f"{COMPUTE}@{B}", "nova_ssh": SSH}
    }


def test_a_pools_own_image_gets_its_own_line():
    pool = {"match": {"x": "1"}, "nova_compute_image": "example.net:5000/nova:1"}
    hosts = {"a": running({pool["nova_compute_image"]: B}, x="1"), "b": host()}
    finding, _ = unpinned(hosts, pools={"p": pool})
    assert finding.hosts == ("a",)
    assert pasted(finding) == {"nova_compute_image": f"example.net:5000/nova:1@{B}"}


def test_of_two_builds_the_line_takes_the_newer_qemu_and_names_the_other_hosts():
    hosts = {"a": running(), "b": running(), "c": running(RUNNING | {LIBVIRT: C}, "8.2.7")}
    (finding,) = unpinned(hosts)
    assert pasted(finding)["kubernetes"]["images"]["libvirt"] == f"{LIBVIRT}@{C}"
    assert "On a, b, " in finding.message


@pytest.mark.parametrize(
    "keys",
    [
        {"kubernetes": {"images": {"libvirt": f"{LIBVIRT}@{C}"}}},
        {"kubernetes": {"images": {"libvirt": f"{LIBVIRT}-2"}}},
        {"openstack_release": "2025.2"},
    ],
)
def test_a_deliberate_change_is_no_error(keys):
    assert [each.severity for each in unpinned({"a": running({LIBVIRT: A})}, **keys)] == ["warning"]


@pytest.mark.parametrize(("release", "warned"), [("2025.1", False), ("2025.2", True)])
def test_a_pinned_image_that_the_release_has_left_behind_is_a_warning(release, warned):
    images = {"images": {"nova_compute": f"{COMPUTE}@{B}"}}
    plan = plan_of({"a": host()}, openstack_release=release, kubernetes=images)
    assert bool(findings_of(plan, "image-release")) is warned
