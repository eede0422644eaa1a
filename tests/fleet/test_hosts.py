import pytest

from tests.fleet.files import HEAD, load, problems, write
from tests.fleets import CPUS

NAMING = HEAD + "hosts: facts/hosts.yaml\n"
ROME = (CPUS / "rome.capabilities.xml").read_text()


def with_hosts(folder, text):
    write(folder, text, "facts/hosts.yaml")
    return NAMING


def test_cpu_paths_are_relative_to_the_hosts_file_and_equal_cpus_are_one_object(tmp_path):
    write(tmp_path, ROME, "facts/a.xml")
    write(tmp_path, ROME, "b.xml")
    fleet = load(tmp_path, with_hosts(tmp_path, "a: {cpu: a.xml}\nb: {cpu: [../b.xml]}\nc:\n"))
    assert fleet.cpus["a"].vendor == "AMD"
    assert fleet.cpus["a"] is fleet.cpus["b"]
    assert "c" not in fleet.cpus
    assert str(fleet.locate("hosts", "b")).endswith("hosts.yaml:2")


def test_problems_of_both_files_come_together(tmp_path):
    found = problems(tmp_path, with_hosts(tmp_path, "a:\n  cpus: x\na:\n  nod: b\n") + "pol: 1\n")
    assert [each.split(": ")[0] for each in found] == [
        "facts/hosts.yaml:3",
        "facts/hosts.yaml:4",
        "fleet.yaml:4",
    ]


def test_a_missing_hosts_file_says_where_it_was_named(tmp_path):
    (problem,) = problems(tmp_path, NAMING)
    assert problem.startswith("facts/hosts.yaml: cannot be read")
    assert problem.endswith("(named at fleet.yaml:3)")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing\n", "is empty"),
        ("hosts:\n", "is empty"),
        ("- a\n", "must be a mapping"),
        ("kind: List\nitems: []\n", "novapool import-mosk"),
        ("a: {cpu: absent.xml}\nb: {cpu: absent.xml}\n", "hosts.a.cpu: facts/absent.xml: cannot"),
        ("a: {nfd: {family: 6}}\n", "hosts.a.nfd: there is no"),
    ],
)
def test_an_unusable_hosts_file_is_refused(tmp_path, text, cause):
    (problem,) = problems(tmp_path, with_hosts(tmp_path, text))
    assert cause in problem


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("{}", []),
        ("hosts:\n  a:\n", ["a"]),
        ("x-base: &base {labels: {a: b}}\nx-01: *base\n", ["x-01"]),
        ("x-parts:\n  labels: &labels {a: b}\na: {labels: *labels}\n", ["a"]),
        ("a: &base {labels: {a: b}}\nb: *base\n", ["a", "b"]),
    ],
)
def test_which_keys_of_a_hosts_file_are_hosts(tmp_path, text, names):
    assert list(load(tmp_path, with_hosts(tmp_path, text)).hosts) == names


def test_inline_nfd_facts_read_like_a_file_of_the_same_labels(tmp_path):
    labels = ("cpuid.AVX2=true", "cpuid.SHA=true", "model.vendor_id=AMD")
    write(tmp_path, "".join(f"feature.node.kubernetes.io/cpu-{x}\n" for x in labels), "nfd.txt")
    hosts = "hosts:\n  a: {cpu: nfd.txt}\n  b: {nfd: {vendor: AMD, cpuid: AVX2 SHA}}\n"
    cpus = load(tmp_path, HEAD + hosts).cpus
    assert cpus["a"] is cpus["b"]
    assert "sha-ni" in cpus["b"].features


def test_a_misspelt_key_does_not_hide_a_bad_cpu_path(tmp_path):
    found = problems(tmp_path, f"{HEAD}zonez: {{}}\nhosts:\n  a: {{cpu: gone.xml, lables: {{}}}}\n")
    assert len(found) == 3
    assert any("gone.xml: cannot be read" in problem for problem in found)
