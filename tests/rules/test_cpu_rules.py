import pytest

from novapool.rules import check
from tests.fleets import CPUS, TODAY, findings_of, host, plan_of
from tests.plan.hardware import running, without

BROADWELL = "Broadwell-noTSX-IBRS"
CASCADELAKE = "Cascadelake-Server-noTSX"
TWO = {"a": host(), "b": host()}


def cpu(vcpu_type, *flags):
    return {"vcpu_type": vcpu_type, "cpu_extra_flags": list(flags)}


SETTINGS = {
    "kernel's spelling": (cpu(BROADWELL, "md_clear"), "cpu-startup", "error", "mean md-clear?"),
    "unchecked flag": (cpu("host-model", "md_clear"), "cpu-flag-unknown", "error", "md-clear"),
    "unchecked removal": (cpu(BROADWELL, "-sse4_2"), "cpu-flag-unknown", "error", "-sse4.2"),
    "flag lacked": (cpu("host-model", "sse4a"), "cpu-flag-unavailable", "error", "sse4a"),
    "both signs": (cpu("host-model", "pcid", "-pcid"), "cpu-flag-conflict", "warning", "pcid"),
    "invtsc": (cpu(BROADWELL, "invtsc"), "cpu-flag-unmigratable", "warning", "invtsc"),
    "richest first": (cpu([CASCADELAKE, BROADWELL]), "cpu-model-order", "warning", BROADWELL),
    "other vendor": (cpu("Opteron_G1"), "cpu-model-vendor", "warning", "Intel hosts"),
    "no md-clear": (cpu(CASCADELAKE), "cpu-mitigations", "info", "Add md-clear"),
}


@pytest.mark.parametrize(("settings", "rule", "severity", "words"), SETTINGS.values(), ids=SETTINGS)
def test_a_faulty_setting_is_one_finding(settings, rule, severity, words):
    plan = plan_of(TWO, settings)
    (finding,) = findings_of(plan, rule)
    assert (finding.severity, finding.hosts) == (severity, ("a", "b"))
    assert words in str(finding)
    assert [each for each in check(plan, TODAY) if each.severity == "error"] in ([], [finding])


def test_a_sound_fleet_has_no_finding():
    assert check(plan_of(TWO, cpu(BROADWELL, "ssbd", "md-clear")), TODAY) == []


def test_hosts_share_a_startup_finding_when_they_lack_the_same_flags():
    hosts = {"a": host("icelake"), "b": host("sapphirerapids"), "c": host("broadwell")}
    found = findings_of(plan_of(hosts, cpu("Skylake-Server")), "cpu-startup")
    lacked = {each.hosts: each.missing for each in found}
    assert lacked.keys() == {("a", "b"), ("c",)}
    assert lacked["a", "b"] == ("hle", "rtm")


def test_later_models_that_fail_are_named_too():
    settings = cpu([BROADWELL, CASCADELAKE, "Icelake-Server-noTSX"])
    (finding,) = findings_of(plan_of({"a": host("broadwell")}, settings), "cpu-startup")
    assert f"with {CASCADELAKE}" in finding.message
    assert "Icelake-Server-noTSX would fail too" in finding.message


def test_thin_facts_give_a_warning_and_no_error():
    plan = plan_of({"a": host(formats=["capabilities"])}, cpu(BROADWELL, "md-clear", "vmx"))
    assert not findings_of(plan, "cpu-startup")
    (finding,) = findings_of(plan, "cpu-startup-unknown")
    assert finding.severity == "warning"
    assert "virsh domcapabilities" in finding.message


@pytest.mark.parametrize("settings", [cpu("Skylake-Sever"), cpu(BROADWELL, "sse4_2")])
def test_a_misspelling_is_an_error_without_facts(settings):
    (finding,) = findings_of(plan_of({"a": host(None)}, settings), "cpu-startup")
    assert finding.hosts == ("a",)
    assert "did you mean" in finding.message


def test_a_model_outside_the_catalogues_is_no_error_where_it_can_exist(tmp_path):
    text = (CPUS / "icelake.domcapabilities.xml").read_text()
    (tmp_path / "own.xml").write_text(text.replace(">Westmere<", ">House-Model<"))
    (tmp_path / "arm.xml").write_text("<cpu><arch>aarch64</arch><model>Neoverse-N1</model></cpu>")
    for file, model in (("own.xml", "House-Model"), ("arm.xml", "cortex-a72")):
        plan = plan_of({"a": {"cpu": str(tmp_path / file)}}, cpu(model))
        assert not findings_of(plan, "cpu-startup")


@pytest.mark.parametrize(
    ("trait", "flags", "severity", "words"),
    [
        ("AVX2", [], "info", f"select {BROADWELL}"),
        ("AVX512F", [], "info", f"select {CASCADELAKE}"),
        ("SHA", [], "warning", "no host reports"),
        ("SHA", ["sha-ni"], "warning", "the boot fails"),
        ("AVX2", ["-avx2"], "warning", "removes such a flag"),
    ],
)
def test_a_flavors_traits_select_a_model(trait, flags, severity, words):
    specs = {f"trait:HW_CPU_X86_{trait}": "required"}
    flavors = {"f": {"pool": "default", "vcpus": 1, "ram_mb": 512, "extra_specs": specs}}
    plan = plan_of(TWO, cpu([BROADWELL, CASCADELAKE], *flags), flavors=flavors)
    finding = findings_of(plan, "flavor-traits")[0]
    assert finding.severity == severity
    assert words in finding.message


def test_a_group_pinned_over_unlike_cpus():
    groups = {"xeon": {"hosts": ["a", "b"]}}
    assert not findings_of(plan_of(TWO, groups=groups), "group-mixed")
    plan = plan_of({"a": host(), "b": host("skylake")}, groups=groups)
    (finding,) = findings_of(plan, "group-mixed")
    assert "intel-6-106-6, intel-6-85-4" in finding.message


@pytest.mark.parametrize("formats", [("capabilities", "domcapabilities"), ("domcapabilities",)])
def test_the_one_host_that_lacks_a_flag(tmp_path, formats):
    hosts = {f"h{number}": host(formats=formats) for number in range(39)}
    hosts["odd"] = without(tmp_path, "icelake", "md-clear", formats=formats)
    hosts["other"] = host("broadwell", formats)
    (finding,) = findings_of(plan_of(hosts), "host-differs")
    assert (finding.hosts, finding.missing) == (("odd",), ("md-clear",))


def test_one_old_kernel_is_odd_and_a_half_patched_fleet_is_not():
    def with_old(number):
        hosts = {f"h{n}": running(kernel="6.8.1" if n < number else "6.8.2") for n in range(10)}
        return findings_of(plan_of(hosts), "host-differs")

    (finding,) = with_old(1)
    assert finding.hosts == ("h0",)
    assert "kernel 6.8.1 instead of 6.8.2" in finding.message
    assert not with_old(4)


def test_undrainable_hosts_are_grouped_by_cause_and_kept_apart_from_unknown_ones():
    hosts = {
        "lvm-1": host(disk="lvm", room="a"),
        "lvm-2": host("rome", disk="lvm", room="a"),
        "alone": host(room="b"),
        "thin-1": host(formats=["capabilities"], room="c"),
        "thin-2": host(formats=["capabilities"], room="c"),
    }
    pools = {"lvm": {"match": {"disk": "lvm"}, "images": {"backend": "lvm"}}}
    plan = plan_of(hosts, pools=pools, zones={"by": "label", "label": "room"})
    found = findings_of(plan, "host-undrainable")
    assert {each.hosts for each in found} == {("lvm-1", "lvm-2"), ("alone",)}
    assert {each.severity for each in found} == {"warning"}
    assert [each.hosts for each in findings_of(plan, "host-drain-unknown")] == [
        ("thin-1", "thin-2")
    ]
