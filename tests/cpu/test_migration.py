import pytest

from novapool.cpu import GuestCpu, guest_fits, known_hazards, nova_precheck
from tests.cpu.examples import (
    AMD,
    ARM,
    HOST_MODEL,
    INTEL,
    PASSTHROUGH,
    cpu,
    custom,
    edited,
    from_text,
    text,
)


def fits(source, destination, guest=HOST_MODEL, **options):
    fit = guest_fits(source, destination, guest, **options)
    return fit.verdict.value, *fit.missing


@pytest.mark.parametrize("libvirt", ["9.0.0", "10.0.0", None])
@pytest.mark.parametrize("guest", [HOST_MODEL, PASSTHROUGH])
def test_identical_hosts_fit_and_yet_nova_refuses(guest, libvirt):
    for name in (*INTEL, *AMD):
        host = cpu(name, libvirt)
        assert fits(host, host, guest) == ("clear",)
        assert "monitor" in nova_precheck(host, host, guest, nova=34).missing
        assert nova_precheck(host, host, guest, nova=26).verdict == "clear"


def test_host_model_moves_can_be_one_way():
    unpatched = edited("broadwell", "-ssbd")
    assert fits(unpatched, cpu("broadwell")) == ("clear",)
    assert fits(cpu("broadwell"), unpatched) == ("blocked", "ssbd")
    assert fits(cpu("broadwell"), unpatched, GuestCpu("host-model", (), ("-ssbd",))) == ("clear",)


def test_newer_is_not_richer():
    assert fits(cpu("skylake"), cpu("cascadelake")) == ("blocked", "hle", "rtm")
    assert fits(cpu("cascadelake"), cpu("icelake")) == ("blocked", "mpx")


def test_a_flag_that_no_catalogue_has_is_compared_by_name():
    future = edited("milan", "+avx99")
    assert fits(future, future) == ("clear",)
    assert fits(future, cpu("milan")) == ("blocked", "avx99")


def test_a_models_name_is_read_with_the_sources_catalogue():
    implied = text("cascadelake").replace("<feature policy='require' name='mpx'/>", "")
    assert fits(from_text(implied, libvirt="9.0.0"), cpu("icelake")) == ("blocked", "mpx")
    assert fits(from_text(implied), cpu("icelake", "9.0.0")) == ("clear",)
    guest = custom("Cascadelake-Server-noTSX")
    assert fits(cpu("cascadelake", "9.0.0"), cpu("icelake"), guest) == ("unknown",)


def test_every_model_in_the_list_counts():
    guest = custom("Nehalem,Broadwell,Icelake-Server-noTSX", "+sha-ni")
    fit = guest_fits(cpu("icelake"), cpu("cascadelake"), guest)
    assert "a guest with Nehalem:" in fit.reason
    assert {"sha-ni", "hle", "gfni"} <= set(fit.missing)
    assert nova_precheck(cpu("icelake"), cpu("cascadelake"), guest, nova=34).missing == fit.missing


def test_invtsc_stays_only_when_asked_for():
    assert fits(cpu("rome"), edited("rome", "-invtsc")) == ("clear",)
    assert fits(cpu("rome"), cpu("rome"), custom("EPYC", "+invtsc")) == ("blocked",)


def test_passthrough_needs_identical_cpus():
    poorer = edited("rome", "-ibrs")
    assert fits(cpu("rome"), poorer, PASSTHROUGH) == ("blocked", "ibrs")
    assert fits(poorer, cpu("rome"), PASSTHROUGH) == ("blocked",)
    stepped = text("rome", "capabilities").replace("stepping='0'", "stepping='1'")
    assert (
        "stepping 1"
        in guest_fits(cpu("rome"), from_text(text("rome"), stepped), PASSTHROUGH).reason
    )


def test_vendors_and_architectures():
    assert "vendors differ" in guest_fits(cpu("rome"), cpu("icelake"), HOST_MODEL).reason
    assert fits(cpu("rome"), cpu("icelake"), custom("Westmere")) == ("clear",)
    assert fits(from_text(ARM), cpu("rome")) == ("blocked",)
    assert fits(from_text(ARM), from_text(ARM), PASSTHROUGH) == ("clear",)


def test_without_kvm_the_host_does_not_matter():
    assert fits(cpu("icelake"), cpu("rome"), virt_type="qemu") == ("clear",)


def test_thin_facts():
    thin = cpu("skylake", kinds=("capabilities",))
    for guest in (HOST_MODEL, PASSTHROUGH):
        fit = guest_fits(thin, thin, guest)
        assert fit.verdict == "unknown"
        assert "virsh domcapabilities" in fit.reason
    assert "avx512f" in fits(thin, cpu("broadwell", kinds=("capabilities",)))
    offered = from_text(text("skylake"))
    precheck = nova_precheck(offered, offered, HOST_MODEL, nova=34)
    assert precheck.verdict == "unknown"
    assert "virsh capabilities" in precheck.reason


@pytest.mark.parametrize(
    ("source", "destination", "flags", "kernels", "found"),
    [
        ("skylake", "broadwell", (), ("5.15.0-91", None), [("pkru-leak", True)]),
        ("skylake", "broadwell", (), (None, None), [("pkru-leak", False)]),
        ("skylake", "broadwell", (), ("6.8.0", None), []),
        ("broadwell", "skylake", (), ("5.15", "6.2"), []),
        ("skylake", "skylake", (), ("5.15", "6.2"), [("pkru-kernel-skew", True)]),
        ("skylake", "skylake", ("+pku",), ("5.15", "6.2"), []),
        ("rome", "icelake", (), (None, None), [("cross-vendor", True)]),
    ],
)
def test_hazards_that_flags_cannot_show(source, destination, flags, kernels, found):
    hazards = known_hazards(
        cpu(source),
        cpu(destination),
        custom("Westmere", *flags),
        source_kernel=kernels[0],
        destination_kernel=kernels[1],
    )
    assert [(each.id, each.confirmed) for each in hazards] == found


def test_xsaves_on_rome_is_a_hazard():
    rome = edited("rome", "+xsaves")
    assert [each.id for each in known_hazards(rome, rome, HOST_MODEL)] == ["zen-xsaves"]
