import pytest

from novapool.plan import build_plan
from novapool.rules import check
from tests.features.cases import ALIAS, AT_STARTUP, FUTILE, IDS, LATER, STARTUP, pci, pinning, vgpu
from tests.fleet.files import HEAD, load, problems
from tests.fleets import CONTROL_PLANE, TODAY, findings_of, host, plan_of

CASES = AT_STARTUP | LATER


def pools(**settings):
    return {name: {"match": {"pool": name}, **each} for name, each in settings.items()}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_conflict_is_one_finding(case):
    hosts = {"a": host() | {"versions": case.versions}}
    plan = plan_of(hosts, case.settings, openstack_release=case.release)
    found = [each for each in check(plan, TODAY) if each.rule.startswith("feature-")]
    assert [each.rule for each in found] == ([case.rule] if case.rule else [])
    for each in found:
        assert case.words in each.message
        assert each.hosts == ("a",)
        assert each.severity == ("error" if case.rule == STARTUP else "warning")


def test_only_the_hosts_with_the_old_version_or_other_vendor_are_named():
    hosts = {
        "old": host() | {"versions": {"qemu": "10.0.2"}},
        "new": host("milan") | {"versions": {"qemu": "10.1.0"}},
        "unread": host(None),
    }
    settings = CASES["parallel"].settings | {"sev": {"available": True}}
    plan = plan_of(hosts, settings, openstack_release="2026.1")
    for rule in (STARTUP, FUTILE):
        assert [each.hosts for each in findings_of(plan, rule)] == [("old",)]


def test_an_inherited_conflict_is_reported_once_at_its_line(tmp_path):
    text = (
        "version: 1\nopenstack_release: zed\ndefaults:\n  live_migration_interface: eth1\n"
        "  cpu_pinning:\n    dedicated: 2-7\n    shared: 0-2\n"
        "pools:\n  p: {match: {k: p}}\n  q: {match: {k: q}, cpu_pinning: {shared: 0-1}}\n"
        "hosts: {a: , b: {labels: {k: p}}, c: {labels: {k: q}}}\n"
    )
    (finding,) = findings_of(build_plan(load(tmp_path, text)), STARTUP)
    assert (finding.location.line, finding.hosts) == (7, ("a", "b"))


@pytest.mark.parametrize(
    ("settings", "lacking", "having", "words"),
    [
        ({"live_migration": {"parallel_connections": 2}}, "2025.2", "2026.1", "came with 2026.1"),
        ({"vtpm": {"secret_security": "host"}}, "2025.2", "2026.1", "`vtpm.secret_security`"),
        ({"sev": {"max_guests": 0}}, "2026.2", "2026.1", "is gone after 2026.1"),
        (pci(schedule_in_placement=False), "zed", "2023.1", "the fleet runs zed"),
        (pci([IDS | {"managed": False}]), "2024.2", "2025.1", "`pci.devices.managed`"),
        (pci([IDS | {"one_time_use": False}]), "2025.1", "2025.2", "one_time_use"),
        (pci([], [ALIAS | {"traits": "a"}]), "zed", "2023.1", "`pci.aliases.traits`"),
        (vgpu(None, max_instances=1), "2023.2", "2024.1", "max_instances"),
    ],
)
def test_a_setting_that_the_release_lacks_is_an_error(settings, lacking, having, words):
    def found(release):
        plan = plan_of({"a": host()}, settings, openstack_release=release)
        return findings_of(plan, "feature-release")

    (finding,) = found(lacking)
    assert finding.severity == "error"
    assert words in finding.message
    assert not found(having)


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ("cpu_pinning: {dedicated: 7-2}", "rising ranges"),
        ("cpu_pinning: {shared: '2,^2'}", "leaves no CPU"),
        ("cpu_pinning: {dedicatd: 2}", "did you mean 'dedicated'"),
        ("allocation_ratios: {cpu: many}", "must be a number"),
        ("allocation_ratios: {cpu: inf}", "finite"),
        ("allocation_ratios: {initial_ram: 0}", "greater than 0"),
        ("live_migration: {downtime_ms: 50}", "100"),
        ("huge_pages: {sizes: 2M}", "a page size"),
        ("pci: {devices: {vendor_id: '0x10de'}}", "four hexadecimal"),
        ("pci: {devices: {address: '0000:41:20.0'}}", "a PCI address"),
        ("pci: {devices: {address_pattern: {bus: '('}}}", "regular expression"),
        ("pci: {devices: {address: '*', address_pattern: {}}}", "not both"),
        ("pci: {devices: [{adress: a}]}", "did you mean 'address'"),
        ("vgpu: {types: {name: a, addresses: '84:00.0'}}", "a PCI address"),
        ("vgpu: {types: {name: 'a]'}}", "letters, digits"),
        ("virtio: {rx_queue_size: 128}", "256, 512 or 1024"),
        ("provider: {traits: HW_CPU_X86_AVX}", "CUSTOM_"),
        ("provider: {traits: CUSTOM_NOVAPOOL_POOL_A}", "pools and groups"),
        ("serial_console: {port_range: '20:10'}", "must rise"),
        ("vnc: {proxy_url: 'https://a:b@c/'}", "without credentials"),
        ("vendordata: {static: '{a'}", "must be JSON"),
    ],
)
def test_a_malformed_value_is_refused_with_the_file(tmp_path, block, words):
    assert words in str(problems(tmp_path, f"{HEAD}hosts: {{}}\ndefaults:\n  {block}\n"))


@pytest.mark.parametrize(
    ("specs", "lacking", "offering"),
    [
        ({"hw:cpu_policy": "dedicated"}, {}, pinning("2-7")),
        ({"hw:cpu_policy": "mixed"}, pinning("2-7"), pinning("2-7", "0-1")),
        (
            {"hw:cpu_realtime": "yes", "hw:emulator_threads_policy": "share"},
            pinning("2-7"),
            pinning("2-7", "1"),
        ),
        ({"hw:mem_page_size": "1GB"}, *({"huge_pages": {"sizes": s}} for s in ("2MB", "1048576"))),
        ({"hw:mem_page_size": "large"}, {"file_backed_memory": {"size_mb": 1}}, {}),
        ({"pci_passthrough:alias": "gpu:1"}, pci([IDS]), pci([IDS], [ALIAS])),
        ({"pci_passthrough:alias": "gpu:1"}, pci([], [ALIAS]), pci([IDS], [ALIAS])),
        ({"resources:VGPU": "1"}, vgpu(None, resource_class="CUSTOM_A"), vgpu(None)),
        ({"hw:pmem": "big"}, {}, {"vpmem": {"namespaces": {"label": "BIG", "names": "n"}}}),
        ({"hw:tpm_version": "2.0"}, {}, {"vtpm": {"enabled": True}}),
        (
            {"hw:tpm_version": "2.0", "hw:tpm_secret_security": "host"},
            {"vtpm": {"enabled": True, "secret_security": "user"}},
            {"vtpm": {"enabled": True}},
        ),
        ({"hw:mem_encryption": "true"}, {}, {"sev": {"available": True}}),
        ({"os:secure_boot": "required"}, {}, {"machine_type": "pc-q35-8.2"}),
    ],
)
def test_a_flavor_needs_one_pool_that_offers_what_it_asks_for(specs, lacking, offering):
    size = {"vcpus": 2, "ram_mb": 512, "extra_specs": specs}
    flavors = {name: size | {"pool": name} for name in ("lacking", "offering")}
    plan = plan_of(
        {"a": host(pool="lacking"), "b": host(pool="offering")},
        pools=pools(lacking=lacking, offering=offering),
        groups={"both": {"hosts": ["a", "b"]}},
        flavors=flavors | {"either": size | {"group": "both"}},
    )
    (finding,) = findings_of(plan, "flavor-features")
    assert finding.message.startswith("flavor lacking in pool lacking: ")


def test_cells_cannot_share_a_message_bus():
    def found(**keys):
        cells = pools(p={"cell": "one"}, q={"cell": "two"})
        plan = plan_of({"a": host(pool="p")}, pools=cells, control_plane=CONTROL_PLANE | keys)
        return findings_of(plan, "cell-bus")

    assert "the cells one and two" in found()[0].message
    assert not found(cells={"two": CONTROL_PLANE["message_bus"] | {"virtual_host": "two"}})
