import pytest

from novapool.fleet import FleetError, load_fleet
from tests.fleet.files import HEAD, problems

START = HEAD + "hosts: {}\n"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("pols: {}", 4, "pols: unknown key; did you mean 'pools'?"),
        ("pools:\n  a:\n    vcpu_typ: x", 6, "did you mean 'vcpu_type'?"),
        ("defaults:\n  volumes:\n    ceph:\n      fsid: x", 7, "must be a UUID"),
        ("defaults:\n  images: {backend: cehp}", 5, "did you mean 'ceph'?"),
        ("defaults:\n  images: {backend:ceph}", 5, "needs a space after its colon"),
        ("defaults:\n  images: ceph", 5, "must be a mapping"),
        ("defaults:\n  rollout: {strategy: ondelete}", 5, "did you mean 'OnDelete'?"),
        ("defaults:\n  vcpu_type: host-model,Haswell", 5, "host-model stands alone"),
        ("defaults:\n  live_migration_interface: 192.0.2.1", 5, "is one host's address"),
        ("defaults:\n  images: {backend: raw, encryption: {enabled: on}}", 5, "only with"),
        ("pools:\n  Big_One: {}", 5, "lower-case letters"),
        ("pools:\n  a:\n    match: {processor:amd}", 6, "a space after the colon"),
        ("pools:\n  a:\n    match: {processor=amd}", 6, "`key: value`"),
        ("groups:\n  a: {}", 5, "give `cpus`, `match` or `hosts`"),
        ("zones: {by: label}", 4, "go together"),
        ("flavors:\n  a: {vcpus: 1, ram_mb: 1}", 5, "tie the flavor"),
        ("waivers: {rule: a, hosts: a, reason: a, expires: 1/2/2027}", 4, "a date such as"),
        ("waivers: {rule: a, hosts: a b, reason: a, expires: 2027-01-02}", 4, "a host name"),
        ("name: a\nname: b", 5, "duplicate key 'name', first given on line 4"),
        ("defaults:\n\tcell: a", 5, "indent with spaces"),
        ("defaults:\n  images\n    backend: raw", 6, "has its colon"),
        ("defaults: {cell: a\nzones: {}", 5, "starts on line 4"),
        ("defaults: &a {images: *a}", 4, "no complete anchor"),
        ("defaults: {<<: text}", 4, "takes a mapping"),
        ("name: !!python/name:os.getcwd ''", 4, "tag is not supported"),
        ("[a]: b", 4, "a key must be plain text"),
        ("name: a\x07", 4, "control characters"),
        ("cpu_map: absent", 4, "cpu_map: "),
    ],
)
def test_a_fault_is_named_once_with_its_line(tmp_path, text, line, cause):
    (problem,) = problems(tmp_path, f"{START}{text}\n")
    assert problem.startswith(f"fleet.yaml:{line}: ")
    assert cause in problem


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("- a\n", "is not a mapping"),
        (START + "---\n" + START, "holds 2 YAML documents"),
        (START.replace("version: 1", "version: 2"), "needs a later novapool"),
        (START.replace("2025.1", "2025.10"), "unknown OpenStack release '2025.10'"),
        (HEAD, "hosts: is required"),
        (HEAD + "hosts:\n", "for no hosts, write `{}`"),
        ("kind: OpenStackDeployment\nspec: {}\n", "novapool import-mosk"),
        (START.encode() + b"# caf\xe9\n", "line 4 is not valid UTF-8"),
    ],
)
def test_a_file_that_is_no_fleet_says_what_it_is(tmp_path, content, cause):
    (problem,) = problems(tmp_path, content)
    assert cause in problem


@pytest.mark.parametrize("name", ["absent.yaml", "."])
def test_an_unreadable_path_is_a_problem(tmp_path, name):
    with pytest.raises(FleetError, match="cannot be read"):
        load_fleet(tmp_path / name)


def test_all_problems_come_at_once(tmp_path):
    text = HEAD + "name: a\nname: b\nzones: {by: rack}\nhosts:\n  a: {lables: {}}\ntimeout: 1\n"
    assert [each.split(":")[1] for each in problems(tmp_path, text)] == ["4", "5", "7", "8"]


def test_a_fault_of_every_host_does_not_hide_the_others(tmp_path):
    hosts = "".join(f"  h{number}: {{lables: {{}}}}\n" for number in range(500))
    found = problems(tmp_path, f"{HEAD}hosts:\n{hosts}timeouts: {{rollout: soon}}\n")
    assert len(found) == 12
    assert "timeouts.rollout: must be a whole number" in found[-2]
    assert found[-1].endswith("and 490 more like these")


@pytest.mark.parametrize(
    "entry",
    [
        "password: CANARY",
        "password:CANARY",
        "password=CANARY",
        "password CANARY",
        "password:CANARY, password:CANARY",
        "password: *CANARY",
        "password: !CANARY x",
        'password: "CANARY',
        "password: @CANARY",
        "transport_url: 'rabbit://nova:CANARY@rabbit/'",
        "hosts: 'nova:CANARY@rabbit'",
        "password_secret: CANARY/+=",
        "tls: CANARY",
    ],
)
def test_a_misplaced_secret_is_not_echoed(tmp_path, entry):
    found = problems(tmp_path, f"{START}control_plane:\n  message_bus: {{{entry}}}\n")
    assert "canary" not in "\n".join(found).lower()
