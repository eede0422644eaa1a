import pytest

from novapool.cpu import CpuInputError
from tests.cpu.examples import AMD, ARM, CPUINFO, INTEL, cpu, edited, from_text, text

BARE = (
    "<cpu mode='custom'><model>Westmere</model><vendor>{}</vendor>"
    "<feature policy='require' name='hypervisor'/></cpu>"
)


def test_group_names_never_change():
    """Aggregates and zones in running clouds carry these names."""
    assert [cpu(name).group_name for name in (*INTEL, *AMD)] == [
        "intel-6-79-1",
        "intel-6-85-4",
        "intel-6-85-7",
        "intel-6-106-6",
        "intel-6-143-8",
        "amd-23-49-0",
        "amd-25-1-1",
    ]
    assert from_text(BARE.format("Intel")).group_name == "intel-f31b4ce46"
    assert from_text(BARE.format("Hygon")).group_name == "hygon-f31b4ce46"
    assert from_text(ARM).group_name == "aarch64-f14257c8b"


def test_the_group_comes_from_the_hardware_alone():
    same = [cpu("broadwell", "9.0.0"), edited("broadwell", "-md-clear"), from_text(CPUINFO)]
    assert {(each.group_name, each.grouped_by_features) for each in same} == {
        ("intel-6-79-1", False)
    }


def test_without_a_signature_the_flags_make_the_group():
    skylake = text("skylake").replace("<feature policy='require' name='mpx'/>", "")
    groups = {from_text(skylake, libvirt=v).group_name for v in ("9.0.0", "10.0.0", None)}
    assert len(groups) == 1
    assert from_text(skylake).grouped_by_features
    assert from_text(text("cascadelake")).group_name not in groups


def test_equal_cpus_are_equal():
    one, other = text("rome"), text("rome", "capabilities")
    assert len({from_text(one, other), from_text(other, one, one, libvirt="12.9.0")}) == 1
    assert cpu("rome") != cpu("rome", "9.0.0")


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ([text("rome"), text("skylake", "capabilities")], "vendor"),
        ([CPUINFO, text("skylake", "capabilities")], "family and model"),
        ([text("rome"), text("milan")], "two domcapabilities"),
        ([ARM, CPUINFO], "architecture"),
        ([], "no description"),
    ],
)
def test_contradictions(texts, cause):
    with pytest.raises(CpuInputError, match=cause):
        from_text(*texts)


def test_domcapabilities_without_kvm_says_nothing_of_the_host():
    emulated = text("rome").replace(">kvm<", ">qemu<")
    host = from_text(emulated, text("skylake", "capabilities"))
    assert (host.vendor, host.host_model) == ("Intel", None)
