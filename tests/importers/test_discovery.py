import os

import pytest
import yaml

from novapool.cloud.connections import CloudError
from novapool.cpu import CpuInputError
from novapool.fleet import FleetError, load_fleet
from novapool.importers.discovery.images import digests_in, parse_cpu_map
from novapool.importers.discovery.merge import service_names
from novapool.importers.discovery.scan import NovaHosts, scan
from novapool.importers.discovery.store import Store
from novapool.plan import build_plan
from tests.cloud.hosts import Pods, node, virsh
from tests.cpu import examples
from tests.fleets import findings_of, fleet_data
from tests.rules.test_images import LIBVIRT, A, B

CPU_INFO = {"arch": "x86_64", "vendor": "AMD", "model": "EPYC-Rome", "features": ["fpu", "avx2"]}


class Project:
    def __init__(self, folder):
        self.folder, self.fleet, self.hosts = folder, folder / "fleet.yaml", folder / "hosts.yaml"
        self.declare()

    def declare(self, hosts="hosts.yaml", **keys):
        keys.setdefault("discovery", {"selector": {"role": "compute"}})
        self.fleet.write_text(yaml.dump(fleet_data(hosts, **keys)))

    def discover(self, answers, nodes=None, nova=None, output=None, **options):
        nodes = {each.name: each for each in nodes or map(node, answers)}
        store = Store.open(self.fleet, output)
        nova = nova or NovaHosts()
        found = scan(store.fleet, nodes, Pods(answers), nova, store.folder.name, **options)
        store.save(found.hosts, found.files)
        return found

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def plan(self):
        return build_plan(load_fleet(self.fleet))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def nova_with(*names):
    hypervisor = {"cpu_info": CPU_INFO, "hypervisor_type": "QEMU", "hypervisor_version": 8002002}
    return NovaHosts(frozenset(names), {n: hypervisor | {"hypervisor_hostname": n} for n in names})


def hosts_under(found, rule):
    return [host for each in found.findings if each.rule == rule for host in each.hosts]


def test_equal_machines_share_their_files_and_lose_nothing_of_their_cpu(project):
    answers = {"c": virsh("rome"), "b": virsh(serial="2"), "a": virsh(serial="3")}
    project.discover(answers, [*map(node, answers), node("control", role="control")])

    fleet = load_fleet(project.fleet)
    assert list(yaml.safe_load(project.hosts.read_text())) == ["a", "b", "c"]
    assert fleet.hosts["a"] == fleet.hosts["b"]
    assert len(list((project.folder / "hosts.cpus").iterdir())) == 4
    found, original = fleet.cpus["c"], examples.cpu("rome", "10.0.0")
    assert (found.views, found.signature) == (original.views, original.signature)
    assert found.qemu_models == original.qemu_models
    assert fleet.hosts["c"].versions.model_dump() == {
        "libvirt": "10.0.0",
        "qemu": "8.2.2",
        "kernel": "6.8.0-45",
        "microcode": "0x830107a",
    }


def test_an_upgrade_of_one_host_is_one_line_and_keeps_what_a_person_wrote(project):
    project.discover({"a": virsh(), "b": virsh()})
    edited = project.hosts.read_text().replace("\nb:\n", "\n# On loan.\nb:  # Until May.\n")
    project.hosts.write_text(edited + "  maintenance: true\n")
    before = project.hosts.read_text()

    project.discover({"a": virsh(qemu="9.0.0"), "b": virsh()})

    assert project.hosts.read_text() == before.replace("8.2.2", "9.0.0", 1)


def test_comments_survive_in_every_position(project):
    project.hosts.write_text(
        "# Our racks.\n\n"
        "b:\n  # Set by hand.\n  labels:  # Ask Kim.\n    # Since May.\n    note: 'no # comment'\n"
        "  maintenance: false  # Repaired.\n"
        "# The oldest.\na: {}  # On loan.\n"
    )

    project.discover({"c": virsh()})

    assert project.hosts.read_text().startswith(
        "# Our racks.\n\n"
        "# The oldest.\na: {}  # On loan.\n"
        "# Repaired.\nb:\n"
        '  # Set by hand.\n  # Since May.\n  labels:  # Ask Kim.\n    note: "no # comment"\n'
        "c:\n  cpu:\n    - hosts.cpus/"
    )


@pytest.mark.parametrize(
    "answer", [CloudError("no answer within 60 s"), virsh()[:900], virsh()[:-200], ""]
)
def test_an_unreachable_host_keeps_its_facts_although_nova_has_others(project, answer):
    project.discover({"a": virsh(), "b": virsh("rome")})
    before = project.files()

    found = project.discover({"a": answer, "b": virsh("rome")}, nova=nova_with("a", "b"))

    assert project.files() == before
    assert (found.sources["a"], hosts_under(found, "host-unread")) == ("kept", ["a"])


def test_a_host_that_is_missing_from_a_scan_stays(project):
    project.discover({"a": virsh(), "b": virsh(), "c": virsh()})
    before = project.files()

    found = project.discover({"a": virsh(), "c": virsh()}, [node("a"), node("c", role="spare")])

    assert project.files() == before
    assert hosts_under(found, "host-unread") == ["b"]
    assert hosts_under(found, "host-unselected") == ["c"]


def test_without_libvirt_it_falls_back_and_improves_later(project):
    labelled = node("b", **{"feature.node.kubernetes.io/cpu-cpuid.AVX2": "true"})
    nodes = [node("a"), labelled, node("c")]

    found = project.discover({}, nodes, nova_with("a.example.net"))

    assert found.sources == {"a": "nova", "b": "nfd", "c": "none"}
    fleet = load_fleet(project.fleet)
    assert (fleet.service_name("a"), fleet.hosts["a"].versions.qemu) == ("a.example.net", "8.2.2")
    assert "avx2" in fleet.cpus["a"].features & fleet.cpus["b"].features

    project.discover(dict.fromkeys("abc", virsh("rome")), nodes, nova_with("a.example.net"))

    assert len(set(load_fleet(project.fleet).cpus.values())) == 1
    assert not list(project.folder.rglob("*.json"))


def test_no_zone_is_named_after_thin_facts_unless_asked(project):
    project.declare(zones={"by": "cpu"})

    project.discover({}, [node("a")], nova_with("a"))
    assert not project.plan().hosts["a"].runs_compute

    project.discover({}, [node("a")], nova_with("a"), thin_zones=True)
    assert project.plan().hosts["a"].zone


def test_only_labels_that_matter_are_recorded(project):
    discovery = {"selector": {"role": "compute"}, "labels": ["site/*"]}
    project.declare(pools={"gpu": {"match": {"gpu": "yes"}}}, discovery=discovery)
    project.hosts.write_text("a: {labels: {owner: research, site/row: '1'}}\n")

    project.discover({"a": virsh()}, [node("a", gpu="yes", noise="1", **{"site/rack": "007"})])

    labels = load_fleet(project.fleet).hosts["a"].labels
    assert labels == {"gpu": "yes", "owner": "research", "site/rack": "007"}


def test_another_fleets_node_is_not_taken(project):
    found = project.discover({}, [node("a"), node("b", **{"novapool/fleet": "other"})])

    assert (list(found.hosts), hosts_under(found, "node-not-added")) == (["a"], ["b"])


@pytest.mark.parametrize(
    ("hosts", "services", "expected"),
    [
        (["a"], ["a.one.net"], {"a": "a.one.net"}),
        (["a.one.net"], ["A"], {"a.one.net": "A"}),
        (["a"], ["a.one.net", "a.two.net"], {}),
        (["a.one.net"], ["a.two.net"], {}),
        (["a.one.net", "a.two.net"], ["a"], {}),
    ],
)
def test_a_service_is_matched_only_where_no_other_could_be(hosts, services, expected):
    assert service_names({host: host for host in hosts}, services, {}) == expected


def test_a_write_that_fails_leaves_the_old_facts_usable(project, monkeypatch):
    project.discover({"a": virsh()})
    before, replace = project.plan().hosts["a"].cpu, os.replace

    def full_disk(source, target):
        if str(target).endswith("hosts.yaml"):
            raise OSError(28, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", full_disk)
    with pytest.raises(OSError, match="No space"):
        project.discover({"a": virsh("rome")})

    assert project.plan().hosts["a"].cpu == before
    assert not list(project.folder.rglob(".*"))


def test_an_edit_during_the_scan_is_not_overwritten(project):
    project.discover({"a": virsh()})

    with pytest.raises(FleetError, match="changed during the scan"):
        project.discover({"b": virsh()}, progress=lambda *_: project.hosts.write_text("z: {}\n"))

    assert project.hosts.read_text() == "z: {}\n"


def test_hosts_in_the_fleet_file_move_to_a_file_of_their_own(project):
    (project.folder / "rome.xml").write_text(examples.text("rome"))
    project.declare({"old": {"cpu": "rome.xml"}})
    with pytest.raises(FleetError, match="--output"):
        project.discover({"a": virsh()})

    project.discover({"a": virsh()}, output=project.folder / "facts" / "hosts.yaml")

    project.declare("facts/hosts.yaml")
    vendors = {name: host.cpu.vendor for name, host in project.plan().hosts.items()}
    assert vendors == {"a": "Intel", "old": "AMD"}


@pytest.mark.parametrize("rounds", [["rome"], ["icelake", "rome"]])
def test_another_output_takes_no_description_from_the_fleets_own_hosts(project, rounds):
    project.discover({"a": virsh()})
    other = project.folder / "hosts.new"

    for cpu in rounds:
        project.discover({"a": virsh(cpu)}, output=other)
    assert project.plan().hosts["a"].cpu.vendor == "Intel"

    project.discover({"a": virsh()})
    project.declare(other.name)
    assert project.plan().hosts["a"].cpu.vendor == "AMD"


def test_a_description_stays_while_a_host_names_it_by_any_path(project, monkeypatch):
    path = project.folder / project.discover({"a": virsh()}).hosts["a"].cpu[0]
    project.hosts.write_text(f"{project.hosts.read_text()}b: {{cpu: {path}}}\n")
    monkeypatch.chdir(project.folder)
    project.fleet = project.fleet.relative_to(project.folder)

    project.discover({"a": virsh("rome")})

    assert project.plan().hosts["b"].cpu.vendor == "Intel"


def test_a_cpu_map_needs_its_index():
    listing = "\n--novapool-- index.xml\n<cpus/>\n--novapool-- x86_486.xml\n<cpus/>"
    assert list(parse_cpu_map(listing).files) == ["index.xml", "x86_486.xml"]
    with pytest.raises(CpuInputError, match=r"no index\.xml"):
        parse_cpu_map(listing.replace("index", "other"))


def pod(host, image, image_id):
    status = {"name": "main", "image": "another:tag", "imageID": image_id}
    spec = {"nodeName": host, "containers": [{"name": "main", "image": image}]}
    return {"spec": spec, "status": {"containerStatuses": [status]}}


@pytest.mark.parametrize(
    ("image", "image_id", "tag"),
    [
        ("r.example:5000/a:1", f"r.example:5000/a@{A}", "r.example:5000/a:1"),
        ("r.example/a:1", f"docker-pullable://r.example/a@{A}", "r.example/a:1"),
        ("a:1", f"docker.io/library/a@{A}", "a:1"),
        ("docker.io/a", f"docker.io/library/a@{A}", "docker.io/a"),
        (f"r.example/a:1@{A}", f"r.example/a@{B}", "r.example/a:1"),
        (f"r.example/a@{A}", f"r.example/a@{A}", None),
        ("r.example/a:1", A, None),
        ("r.example/a:1", f"docker.io/library/import-2026-01-01@{A}", None),
        ("r.example/a:1", "", None),
    ],
)
def test_only_a_digest_that_the_repository_serves_is_recorded(image, image_id, tag):
    assert digests_in([pod("a", image, image_id)]) == {"a": {tag: A} if tag else {}}


def test_a_digest_fails_check_and_lasts_for_as_long_as_the_fleet_names_its_tag(project):
    project.discover({"a": virsh()}, digests={"a": {LIBVIRT: A}})
    assert [each.severity for each in findings_of(project.plan(), "image-unpinned")] == ["error"]
    before = project.files()

    project.discover({}, [node("a")], digests={})
    assert project.files() == before

    project.declare(kubernetes={"images": {"libvirt": "r.example/libvirt:2"}})
    assert findings_of(project.plan(), "image-unpinned") == []
    project.discover({"a": virsh()}, digests={"a": {"r.example/libvirt:2": B}})
    assert project.plan().hosts["a"].facts.images == {"r.example/libvirt:2": B}
