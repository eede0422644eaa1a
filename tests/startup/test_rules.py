import pytest

from novapool.plan import build_plan
from novapool.plan.migration import migration
from novapool.rules import check
from novapool.rules.change import impact_of
from tests.fleet.files import load
from tests.fleets import CONTROL_PLANE, TODAY, findings_of, host, plan_of
from tests.startup import cases
from tests.startup.cases import BOOT, BY_THE_SOURCE, IN_THE_LAB, START, Case, raw
from tests.startup.hosts import Hypervisor

CASES = IN_THE_LAB | BY_THE_SOURCE
NO_START = (START, cases.FEATURE, "cpu-startup")
ERRORS = (*NO_START, BOOT, "nova-conf-value", "nova-conf-unknown", "nova-conf-override")
SKIP = raw("workarounds.skip_cpu_compare_at_startup", True)


def reported(plan):
    return [f for f in check(plan, TODAY) if f.rule in (*ERRORS, cases.DOUBT, cases.FUTILE)]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_refusal_is_one_finding_and_no_guest_goes_where_nova_does_not_start(tmp_path, case):
    plan = case.plan(tmp_path)
    found = reported(plan)
    assert [each.rule for each in found] == ([case.rule] if case.rule else [])
    for each in found:
        assert case.words in each.message
        assert each.hosts == ("a", "b")
        assert each.severity == ("error" if case.rule in ERRORS else "warning")
    blockers = [reason.kind for reason in migration(plan, "a", "b").blockers]
    assert ("service" in blockers) == (case.rule in NO_START)


def test_a_finding_points_to_the_option_or_to_the_first_host_at_fault(tmp_path):
    text = (
        "version: 1\nopenstack_release: epoxy\ndefaults:\n  live_migration_interface: eth1\n"
        "  nova_conf:\n    compute:\n      max_disk_devices_to_attach: 0\n"
        "pools:\n  p: {match: {k: p}}\nhosts:\n  a: {versions: {qemu: 8.2.2}}\n"
        "  b: {versions: {qemu: 4.2.1}}\n  c: {labels: {k: p}, versions: {qemu: 6.1.0}}\n  d:\n"
    )
    found = findings_of(build_plan(load(tmp_path, text)), START)
    assert {each.location.line: each.hosts for each in found} == {
        7: ("a", "b", "c", "d"),
        12: ("b", "c"),
    }


def test_facts_that_are_silent_refuse_nothing():
    settings = cases.SPICE | cases.VTPM | {"machine_type": "pc-q35-rhel9.4.0"}
    assert reported(plan_of({"a": host(), "b": host(None)}, settings)) == []


def test_secure_spice_boots_once_qemu_serves_it(tmp_path):
    libvirt = {"qemu_conf": {"spice_tls": True}}
    assert reported(CASES["secure SPICE"].plan(tmp_path, libvirt=libvirt)) == []


@pytest.mark.parametrize(
    ("name", "refused"), [("a#b", True), ("a?b", True), ("a%41", True), ("cell/1 a", False)]
)
def test_a_virtual_host_must_survive_being_put_into_a_url(name, refused):
    bus = CONTROL_PLANE["message_bus"] | {"virtual_host": name}
    plan = plan_of({"a": host()}, control_plane=CONTROL_PLANE | {"message_bus": bus})
    assert bool(findings_of(plan, START)) == refused


def lscpu(folder, vendor, family, flags):
    common = (
        "fpu vme de pse tsc msr pae mce cx8 apic sep mtrr pge mca cmov pat pse36 clflush mmx fxsr "
        "sse sse2 syscall nx mmxext fxsr_opt pdpe1gb rdtscp lm pni ssse3 fma cx16 sse4_1 sse4_2 "
        "movbe popcnt xsave avx f16c rdrand lahf_lm cr8_legacy abm sse4a misalignsse "
        "3dnowprefetch osvw fsgsbase bmi1 avx2 smep bmi2 rdseed adx smap clflushopt xsaveopt "
        "xsavec xgetbv1 arat"
    )
    (file := folder / f"{vendor}.txt").write_text(
        f"Architecture: x86_64\nVendor ID: {vendor}\nCPU family: {family}\nModel: 1\nStepping: 2\n"
        f"Flags: {common} {flags}\n"
    )
    return {"cpu": str(file)}


def test_a_kernel_without_svm_or_vmx_has_no_kvm(tmp_path):
    hosts = {"off": lscpu(tmp_path, "AuthenticAMD", 23, ""), "on": host("rome")}
    (finding,) = findings_of(plan_of(hosts), "cpu-startup")
    assert finding.hosts == ("off",)
    assert not findings_of(plan_of(hosts, {"virt_type": "qemu"}), "cpu-startup")


@pytest.mark.parametrize("others", [{}, {"rome": host("rome")}], ids=["alone", "beside Rome"])
def test_the_remedy_for_a_cpu_without_aes_keeps_avx2(tmp_path, others):
    hosts = {"hygon": lscpu(tmp_path, "HygonGenuine", 24, "svm"), **others}
    (finding,) = findings_of(plan_of(hosts, {"vcpu_type": "EPYC"}), "cpu-startup")
    assert "vcpu_type: Dhyana\n" in finding.remedy


@pytest.mark.parametrize("release", ["zed", "2025.1"])
def test_without_novas_cpu_check_the_failure_moves_to_the_boot(release):
    def found(model, **more):
        hosts = {"a": host("cascadelake"), "b": host("cascadelake")}
        plan = plan_of(hosts, {"vcpu_type": model, **more}, openstack_release=release)
        return {each.rule: each.missing for each in reported(plan)}

    assert found("Skylake-Server") == {"cpu-startup": ("hle", "rtm")}
    assert found("Skylake-Server", **SKIP) == {BOOT: ("hle", "rtm")}
    assert found("Skylake-Server", cpu_extra_flags="-hle,-rtm") == {}
    assert found("Nehalem", cpu_extra_flags="invtsc", **SKIP) == {}
    assert found("Nehalme", **SKIP) == {"cpu-startup": ()}


def test_thin_facts_leave_the_boot_in_doubt_where_nova_skips_its_check():
    settings = {"vcpu_type": "Nehalem", "cpu_extra_flags": "vmx", **SKIP}
    plan = plan_of({"a": host(formats=["capabilities"])}, settings)
    assert [(each.rule, each.severity) for each in reported(plan)] == [(BOOT, "warning")]


@pytest.mark.parametrize(
    ("mode", "formats", "level"),
    [
        ("host-model", ("capabilities", "domcapabilities"), "error"),
        ("host-model", ("domcapabilities",), "warning"),
        ("host-passthrough", ("capabilities", "domcapabilities"), "warning"),
    ],
)
def test_libvirt_refuses_a_flag_that_the_host_lacks_under_host_model(mode, formats, level):
    plan = plan_of({"a": host("rome", formats)}, {"vcpu_type": mode, "cpu_extra_flags": "avx512f"})
    assert [each.severity for each in findings_of(plan, "cpu-flag-unavailable")] == [level]


@pytest.mark.parametrize(
    ("vcpus", "machine", "warned"), [(256, None, True), (255, None, False), (256, "q35", False)]
)
def test_a_flavor_has_no_more_vcpus_than_the_described_machine_takes(
    tmp_path, vcpus, machine, warned
):
    flavors = {"wide": {"pool": "default", "vcpus": vcpus, "ram_mb": 1024}}
    plan = Case({"machine_type": machine}).plan(tmp_path, flavors=flavors)
    assert bool(findings_of(plan, "flavor-features")) == warned


_RED_HAT = "pc=pc-i440fx-rhel7.6.0 q35=pc-q35-rhel9.4.0"
PUBLIC_REPORTS = {
    "github.com/conjure-up/spells/issues/229": Case({}, "cpu-startup", host=Hypervisor(kvm=False)),
    "github.com/openstack-k8s-operators/nova-operator/pull/597": Case(
        raw("libvirt.cpu_power_management", True), cases.FUTILE, release="2023.1"
    ),
    "github.com/stefanberger/swtpm/issues/836": Case(
        cases.VTPM, cases.FUTILE, host=Hypervisor(tpm="passthrough"), release="2023.1"
    ),
    "github.com/openshift/installer/pull/5622": Case(
        cases.SPICE, BOOT, host=Hypervisor(machines=_RED_HAT, graphics="vnc egl-headless")
    ),
    "github.com/cockpit-project/cockpit-machines/pull/643": Case(
        cases.SPICE, BOOT, host=Hypervisor(video="vga virtio"), release="2024.2"
    ),
    "github.com/subuk/vmango/issues/15": Case({"machine_type": "pc-i440fx-rhel7.6.0"}, BOOT),
    "github.com/harvester/harvester/issues/5437": Case({"machine_type": "pc-q35"}, BOOT),
}


@pytest.mark.parametrize("case", PUBLIC_REPORTS.values(), ids=PUBLIC_REPORTS)
def test_a_publicly_reported_failure_is_foreseen(tmp_path, case):
    assert [each.rule for each in reported(case.plan(tmp_path))] == [case.rule]


def test_a_machine_type_is_not_newer_than_its_qemu():
    """As in github.com/dmacvicar/terraform-provider-libvirt/issues/10."""
    hosts = {qemu: host() | {"versions": {"qemu": qemu}} for qemu in ("8.1.5", "8.2.0")}
    (finding,) = findings_of(plan_of(hosts, {"machine_type": "pc-i440fx-8.2"}), BOOT)
    assert finding.hosts == ("8.1.5",)


def errors_between(old, new):
    return {f.rule: f.hosts for f in impact_of(old, new, TODAY).findings if f.severity == "error"}


@pytest.mark.parametrize(
    ("old", "new", "settings", "refused"),
    [
        ("2024.2", "2025.1", {}, False),
        ("2024.1", "2025.1", {}, False),
        ("2024.2", "2025.2", {}, True),
        ("2024.1", "2026.1", {}, True),
        ("2024.1", "2026.1", raw("workarounds.disable_compute_service_check_for_ffu", 1), False),
    ],
)
def test_an_upgrade_skips_only_what_nova_lets_it(old, new, settings, refused):
    plans = (plan_of({"a": host()}, settings, openstack_release=each) for each in (old, new))
    assert errors_between(*plans) == ({"release-skip": ("a",)} if refused else {})


@pytest.mark.parametrize(("old", "refused"), [("zed", True), ("2023.1", False)])
def test_no_host_is_renamed_on_the_way_from_zed(old, refused):
    before = plan_of({"a": host(), "b": host()}, openstack_release=old)
    after = plan_of({"a": host(), "b": host() | {"service": "c"}}, openstack_release="2023.1")
    assert errors_between(before, after) == ({"release-rename": ("b",)} if refused else {})


def test_a_host_does_not_change_its_cell_although_a_cell_may_change_its_name():
    def fleet(cell):
        cells = {"two": {"hosts": ["bus-2.example.net"]}}
        return plan_of(
            {"a": host()}, {"cell": cell}, control_plane=CONTROL_PLANE | {"cells": cells}
        )

    assert errors_between(fleet("one"), fleet("two")) == {"cell-change": ("a",)}
    assert errors_between(fleet(None), fleet("one")) == {}


@pytest.mark.parametrize(("kind", "refused"), [("ClusterIssuer", True), ("Issuer", False)])
def test_no_issuer_of_the_whole_cluster_signs_for_the_hosts(kind, refused):
    certificates = {"cert_manager": {"issuer": {"name": "ca", "kind": kind}}}
    plan = plan_of({"a": host()}, libvirt={"certificates": certificates})
    assert bool(findings_of(plan, "cluster-issuer")) == refused


@pytest.mark.parametrize(("name", "warned"), [("trusted", True), ("proxy", False)])
def test_the_proxys_ca_is_not_one_that_libvirt_trusts(name, warned):
    libvirt = {"certificates": {"cert_manager": {"ca_config_map": "trusted"}}, "vnc_tls": True}
    plan = plan_of({"a": host()}, libvirt=libvirt | {"vnc_ca_config_map": name})
    assert bool(findings_of(plan, "console-ca")) == warned


@pytest.mark.parametrize(
    ("tag", "apparmor", "hosts"),
    [("rocky-9", True, [("a",)]), ("rocky-9", False, []), ("ubuntu-noble", True, [])],
)
def test_a_red_hat_image_cannot_confine_guests_with_apparmor(tag, apparmor, hosts):
    plan = plan_of(
        {"a": host() | {"security_driver": "apparmor"}, "b": host()},
        kubernetes={"images": {"libvirt": f"registry.example.net/libvirt:2025.1-{tag}"}},
        libvirt={"apparmor": apparmor},
    )
    assert [each.hosts for each in findings_of(plan, "apparmor-image")] == hosts
