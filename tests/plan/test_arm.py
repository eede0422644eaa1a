"""Arm hosts: their defaults, their paths and their images."""

import pytest
import yaml

from novapool.plan.migration import migration
from novapool.render import render_fleet, render_pool
from novapool.rules import check
from novapool.rules.change import impact_of
from tests.fleets import CONTROL_PLANE, TODAY, findings_of, host, plan_of
from tests.plan.hardware import arm, kinds, written

LABEL = {"kubernetes.io/arch": "arm64"}
POOL = {"arm": {"match": LABEL}}
KOLLA = "quay.io/openstack.kolla"
DIGEST = f"sha256:{'4' * 64}"


def grave(plan):
    return {found.rule for found in check(plan, TODAY) if found.severity == "error"}


def cpuinfo(folder, revision):
    text = (
        "processor\t: 0\nFeatures\t: fp asimd aes\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
        f"CPU variant\t: 0x3\nCPU part\t: 0xd0c\nCPU revision\t: {revision}\n"
    )
    return {"cpu": written(folder, text)}


@pytest.fixture
def mixed(tmp_path):
    def plan(defaults=None, **keys):
        hosts = {"x": host(), "a": arm(tmp_path, labels=LABEL)}
        return plan_of(hosts, defaults, **{"pools": POOL} | keys)

    return plan


@pytest.mark.parametrize(
    ("defaults", "options"),
    [
        ({}, {"cpu_mode": ["host-passthrough"]}),
        ({"virt_type": "qemu"}, {"cpu_mode": ["custom"], "cpu_models": ["max"]}),
        ({"machine_type": "q35"}, {"hw_machine_type": []}),
        ({"machine_type": "virt-8.2"}, {"hw_machine_type": ["aarch64=virt-8.2"]}),
    ],
)
def test_the_defaults_boot_a_guest(tmp_path, defaults, options):
    plan = plan_of({"a": arm(tmp_path), "b": arm(tmp_path)}, defaults)
    conf = render_pool(plan, "default").nova_conf
    assert {key: list(conf.get(("libvirt", key), ())) for key in options} == options
    assert check(plan, TODAY) == []


@pytest.mark.parametrize(
    "defaults",
    [
        {"vcpu_type": "host-model"},
        {"vcpu_type": "Westmere"},
        {"cpu_extra_flags": ["-hle"]},
        {"vcpu_type": "host-passthrough", "virt_type": "qemu"},
    ],
)
def test_what_is_inherited_from_x86_is_an_error_that_its_remedy_mends(mixed, defaults):
    (found,) = findings_of(mixed(defaults), "cpu-architecture")
    assert (found.severity, found.hosts) == ("error", ("a",))
    mended = POOL["arm"] | yaml.safe_load(found.remedy.partition("\n")[2])
    errors = (f for f in check(mixed(defaults, pools={"arm": mended}), TODAY) if "a" in f.hosts)
    assert "error" not in {each.severity for each in errors}


def test_kvm_runs_no_named_arm_model(tmp_path):
    named = {"vcpu_type": "neoverse-n1"}
    assert grave(plan_of({"a": arm(tmp_path)}, named)) == {"cpu-architecture"}
    assert not grave(plan_of({"a": arm(tmp_path)}, named | {"virt_type": "qemu"}))


def test_a_pool_of_two_architectures_is_an_error_that_its_remedy_mends(mixed):
    plan = mixed({"vcpu_type": "Westmere"}, pools={})
    (found,) = findings_of(plan, "pool-architecture")
    assert (found.hosts, plan.pools["default"].arch) == (("a",), "x86_64")
    pools = yaml.safe_load(found.remedy.partition("\n")[2])
    assert not grave(mixed({"vcpu_type": "Westmere"}, pools=pools))


def test_a_host_without_facts_is_not_taken_for_arm_unless_the_file_says_so(tmp_path):
    hosts = {"a": arm(tmp_path), "b": host(None)}
    (found,) = findings_of(plan_of(hosts), "pool-architecture")
    assert "`arch: aarch64`" in found.remedy
    assert plan_of(hosts).architectures == ["x86_64"]
    for plan in (plan_of(hosts, {"arch": "aarch64"}), plan_of(hosts | {"b": host(None, **LABEL)})):
        assert (plan.architectures, grave(plan)) == (["aarch64"], set())
    assert "pool-architecture" in grave(plan_of({"x": host()}, {"arch": "aarch64"}))


def test_paths(tmp_path):
    def verdict(source, destination):
        found = migration(plan_of({"a": source, "b": destination}, {"vcpu_type": "max"}), "a", "b")
        return found.verdict, *kinds(found.blockers or found.unknowns)

    plain, richer = arm(tmp_path), arm(tmp_path, flags="fp asimd aes atomics sve")
    old, new = (arm(tmp_path, kernel=kernel) for kernel in ("6.8.0-45", "6.8.0-47"))
    bare = "<domainCapabilities><arch>aarch64</arch><cpu/></domainCapabilities>"
    nameless = {"cpu": written(tmp_path, bare)}

    assert verdict(plain, plain) == verdict(old, old) == ("clear",)
    assert verdict(cpuinfo(tmp_path, 1), cpuinfo(tmp_path, 1)) == ("clear",)
    assert verdict(cpuinfo(tmp_path, 1), cpuinfo(tmp_path, 0)) == ("blocked", "cpu")
    assert verdict(plain, arm(tmp_path, "Neoverse-N2")) == ("blocked", "cpu")
    assert verdict(richer, plain) == ("blocked", "cpu")
    assert verdict(plain, richer) == verdict(nameless, nameless) == ("unknown", "cpu")
    assert verdict(old, new) == ("unknown", "arm-kernel")


def images_on(plan, node):
    """Of the pods that Kubernetes would place there."""
    objects = list(render_fleet(plan))
    (marks,) = (
        o["metadata"] for o in objects if (o["kind"], o["metadata"]["name"]) == ("Node", node)
    )
    pods = (o["spec"]["template"]["spec"] for o in objects if o["kind"] == "DaemonSet")
    placed = [pod for pod in pods if pod["nodeSelector"].items() <= marks["labels"].items()]
    assert [pod["containers"][0]["name"] for pod in placed] == ["libvirt", "nova-compute"]
    return {
        each["image"] for pod in placed for each in (*pod["initContainers"], *pod["containers"])
    }


@pytest.mark.parametrize(
    ("release", "x86", "on_arm"),
    [
        ("zed", "ubuntu-jammy", "debian-bullseye-aarch64"),
        ("2025.1", "ubuntu-noble", "debian-bookworm-aarch64"),
        ("2026.1", "ubuntu-noble", "ubuntu-noble-aarch64"),
    ],
)
def test_each_host_gets_the_images_of_its_architecture(mixed, release, x86, on_arm):
    plan = mixed(openstack_release=release)
    for node, tag in (("x", x86), ("a", on_arm)):
        names = ("compute", "libvirt", "ssh")
        assert images_on(plan, node) == {f"{KOLLA}/nova-{n}:{release}-{tag}" for n in names}


def test_the_first_arm_host_changes_no_object_of_the_others(mixed):
    before, after = plan_of({"x": host()}), mixed()
    now = list(render_fleet(after))
    assert all(each in now for each in render_fleet(before))
    assert impact_of(before, after, TODAY).change.restarts == {"nova-compute": [], "libvirt": []}


def test_an_arm_fleet_has_no_x86_libvirt(tmp_path):
    objects = render_fleet(plan_of({"a": arm(tmp_path)}))
    names = [o["metadata"]["name"] for o in objects if o["kind"] == "DaemonSet"]
    assert names == ["novapool-libvirt-aarch64", "novapool-nova-compute-default"]


def test_a_pinned_or_mirrored_x86_image_of_kolla_stays_off_arm_hosts(mixed):
    name = "mirror.example.net/openstack.kolla/nova-libvirt:2025.1"
    plan = mixed(kubernetes={"images": {"libvirt": f"{name}-ubuntu-noble@{DIGEST}"}})
    assert f"{name}-debian-bookworm-aarch64" in images_on(plan, "a")
    assert not findings_of(plan, "image-architecture")


@pytest.mark.parametrize(
    ("images", "wanted"),
    [
        ({"libvirt": "own/libvirt:1"}, [("warning", ("a",))]),
        ({"libvirt": "own/libvirt:1", "aarch64": {"libvirt": "own/libvirt:1"}}, []),
        ({"libvirt": "own/libvirt:1-amd64"}, [("error", ("a",))]),
        ({"libvirt": "own/libvirt:1-arm64"}, [("error", ("x",))]),
        ({"libvirt": "own/libvirt:1-amd64", "aarch64": {"libvirt": "own/libvirt:1-arm64"}}, []),
    ],
)
def test_named_images(mixed, images, wanted):
    found = findings_of(mixed(kubernetes={"images": images}), "image-architecture")
    assert [(each.severity, each.hosts) for each in found] == wanted


def test_arms_nova_image_beats_the_one_in_defaults_but_not_the_pools(mixed):
    keys = {"kubernetes": {"images": {"aarch64": {"nova_compute": "own/arm:1"}}}}
    defaults, own = {"nova_compute_image": "own/x86:1"}, {"nova_compute_image": "own/arm:2"}
    assert "own/arm:1" in images_on(mixed(defaults, **keys), "a")
    assert "own/x86:1" in images_on(mixed(defaults, **keys), "x")
    assert "own/arm:2" in images_on(mixed(defaults, pools={"arm": POOL["arm"] | own}, **keys), "a")


def test_a_new_arm_image_outdates_only_arm_hosts(mixed):
    changed = mixed(kubernetes={"images": {"aarch64": {"libvirt": "own/libvirt:2"}}})
    impact = impact_of(mixed(), changed, TODAY)
    assert impact.change.restarts == {"nova-compute": [], "libvirt": ["a"]}
    assert [f.hosts for f in impact.findings if f.rule == "libvirt-image"] == [("a",)]


def test_the_line_that_pins_the_images_pins_both_architectures(tmp_path, mixed):
    hosts = {"x": host(), "a": arm(tmp_path, labels=LABEL)}
    for name, facts in hosts.items():
        facts["images"] = dict.fromkeys(images_on(mixed(), name), DIGEST)
    keys = {"pools": POOL, "control_plane": CONTROL_PLANE}
    (found,) = findings_of(plan_of(hosts, **keys), "image-unpinned")
    pinned = plan_of(hosts, **keys, **yaml.safe_load(found.remedy.partition(": ")[2]))
    assert not findings_of(pinned, "image-unpinned")
    for name, facts in hosts.items():
        assert images_on(pinned, name) == {f"{tag}@{DIGEST}" for tag in facts["images"]}
