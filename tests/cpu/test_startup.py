import pytest

from novapool.cpu import (
    Catalogues,
    GuestCpu,
    Verdict,
    check_startup,
    conflicting_flags,
    foreign_models,
    guest_profile,
    model_for_traits,
    nearest_setting,
    poorest_first,
    rejected_flags,
    reported_traits,
    shadowed_models,
    usable_models,
)
from tests.cpu.examples import (
    AMD,
    ARM,
    CPUINFO,
    HOST_MODEL,
    INTEL,
    cpu,
    custom,
    edited,
    from_text,
    text,
)

BUILTIN = Catalogues.builtin()


def start(host, guest, nova=34, **options):
    result = check_startup(host, guest, nova=nova, **options)
    return result.verdict.value, *result.missing


def with_qemu(models, name="cascadelake", libvirt=None):
    mode = "<mode name='custom' supported='yes'>"
    return from_text(text(name).replace(mode, mode + models), libvirt=libvirt)


@pytest.mark.parametrize("libvirt", ["10.0.0", None])
def test_the_examples_run_their_natural_models(libvirt):
    for hosts, guest in (
        (INTEL, custom("Broadwell-noTSX-IBRS")),
        (INTEL[2:], custom("Cascadelake-Server-noTSX", "-mpx")),
        (AMD, custom("EPYC-Rome", "-xsaves")),
    ):
        assert {start(cpu(name, libvirt), guest) for name in hosts} == {("clear",)}


def test_mpx_depends_on_the_libvirt_release():
    guest = custom("Cascadelake-Server-noTSX")
    assert start(cpu("icelake", "9.0.0"), guest) == ("blocked", "mpx")
    assert start(cpu("icelake", "11.3.0"), guest) == ("clear",)
    between = check_startup(cpu("icelake", "10.0.0"), guest, nova=34)
    assert (between.verdict, between.hidden) == (Verdict.unknown, ("mpx",))
    assert "cpu_map" in between.reason
    for version in ("9.0.0", "10.0.0"):
        assert nearest_setting([cpu("icelake", version)], guest, nova=34).extra_flags == ("-mpx",)


def test_between_catalogues_domcapabilities_decides_the_names():
    host = cpu("sapphirerapids", "10.0.0")
    assert start(host, custom("SapphireRapids", "-hle", "-rtm", "-taa-no")) == ("clear",)
    assert start(host, custom("Nehalem-v1")) == ("blocked",)
    thin = cpu("sapphirerapids", "10.0.0", ("capabilities",))
    assert start(thin, custom("Nehalem-v1")) == ("unknown",)
    assert start(cpu("sapphirerapids", "9.0.0"), custom("Nehalem-v1")) == ("blocked",)


def test_the_first_failing_model_is_named():
    guest = custom("nehalem,skylake-server,Icelake-Server")
    result = check_startup(cpu("cascadelake"), guest, nova=34)
    assert (result.model, result.missing) == ("skylake-server", ("hle", "rtm"))


def test_qemus_answer_outranks_the_flags():
    assert start(cpu("skylake"), custom("qemu64")) == ("clear",)
    assert start(cpu("skylake"), custom("qemu64", "+aes")) == ("blocked", "svm")
    assert start(cpu("skylake", "9.0.0"), custom("qemu64")) == ("blocked", "svm")
    host = with_qemu(
        "<model usable='no'>Nehalem-v1</model>"
        "<blockers model='Nehalem-v1'><feature name='odd'/></blockers>"
        "<model usable='yes'>FutureLake</model><model usable='no'>Westmere-v1</model>"
    )
    assert start(host, custom("Nehalem-v1", "+la57")) == ("blocked", "la57", "odd")
    assert start(host, custom("Nehalem-v1", "-odd")) == ("clear",)
    assert start(host, custom("Westmere-v1")) == ("blocked",)
    assert start(host, custom("Westmere-v1", "-aes")) == ("unknown",)
    assert "FutureLake" in usable_models(host).usable


def test_a_flag_that_no_catalogue_has_is_compared_by_name():
    guest = custom("Nehalem", "+avx99")
    assert start(edited("skylake", "+avx99"), guest) == ("clear",)
    assert start(cpu("skylake"), guest) == ("blocked",)


def test_nova_26_compares_a_model_and_its_flags_with_the_hosts_own_cpu():
    guest = custom("Skylake-Server", "-hle", "-rtm")
    assert start(cpu("cascadelake"), guest, nova=26) == ("clear",)
    bare = custom("Skylake-Server")
    assert start(cpu("cascadelake"), bare, nova=26) == ("blocked", "hle", "rtm")
    assert start(cpu("cascadelake"), custom("Nehalem", "umip"), nova=27) == ("clear",)
    assert start(cpu("cascadelake"), custom("Nehalem", "umip"), nova=26) == ("blocked", "umip")
    assert nearest_setting([cpu("cascadelake")], bare, nova=26) == guest


def test_settings_that_need_no_comparison():
    host = cpu("rome")
    assert start(host, GuestCpu("host-model", ("EPYC",))) == ("blocked",)
    assert start(host, GuestCpu("custom")) == ("blocked",)
    assert start(host, GuestCpu("host-model", (), ("nosuchflag",))) == ("clear",)
    assert start(host, custom("SapphireRapids"), virt_type="qemu") == ("clear",)
    assert start(host, custom("Nonsense"), virt_type="qemu") == ("blocked",)


def test_thin_facts_name_what_would_settle_it():
    host = from_text(CPUINFO)
    assert start(host, custom("Broadwell-noTSX")) == ("clear",)
    assert start(host, custom("Broadwell")) == ("blocked", "hle", "rtm")
    result = check_startup(host, custom("Broadwell-noTSX", "+vmx"), nova=34)
    assert (result.verdict, result.hidden) == (Verdict.unknown, ("vmx",))
    assert "vmx" in result.reason
    assert "virsh domcapabilities" in result.reason


def test_other_architectures():
    assert start(from_text(ARM.replace("aarch64", "ppc64le")), custom("POWER9")) == ("unknown",)
    assert start(from_text(ARM), custom("cortex-a57")) == ("clear",)
    assert start(from_text(ARM), GuestCpu("host-passthrough")) == ("clear",)


def test_a_flag_with_both_signs():
    guest = custom("Nehalem", "+hle", "-HLE")
    assert conflicting_flags(guest) == ("hle",)
    assert start(cpu("icelake"), guest) == ("unknown",)


@pytest.mark.parametrize(
    ("hosts", "given", "nearest"),
    [
        (["icelake"], custom("Skylake-Server"), custom("Skylake-Server", "-hle", "-rtm")),
        (["broadwell"], custom("Skylake-Server-IBRS", "pcid"), custom("Broadwell-IBRS", "pcid")),
        (["rome"], custom("EPYC-Rome,EPYC-Milan"), custom("EPYC-Rome")),
        (["skylake"], custom("Nehalm", "md_clear", "la57"), custom("Nehalem", "md-clear")),
        (["skylake"], custom("zzzz"), None),
    ],
)
def test_the_nearest_setting(hosts, given, nearest):
    assert nearest_setting(map(cpu, hosts), given, nova=34) == nearest


def test_faults_in_a_setting():
    guest = custom("Skylake-Server,Haswell-noTSX-IBRS,EPYC", "-sse4_2", "PCID", "qq")
    assert [(f.written, f.suggestion) for f in rejected_flags(guest, BUILTIN)] == [
        ("-sse4_2", "-sse4.2"),
        ("qq", None),
    ]
    assert shadowed_models(guest, BUILTIN) == [("Skylake-Server", "Haswell-noTSX-IBRS")]
    assert poorest_first(guest.models[:2], BUILTIN) == ("Haswell-noTSX-IBRS", "Skylake-Server")
    assert foreign_models(guest, "Intel", BUILTIN) == ("EPYC",)


def test_traits():
    guest = custom("sandybridge,Skylake-Server", "+vmx", "-avx2")
    assert model_for_traits(guest, ["CUSTOM_X"], BUILTIN) == "SandyBridge"
    assert model_for_traits(guest, ["HW_CPU_X86_AVX2"], BUILTIN) == "Skylake-Server"
    assert model_for_traits(guest, ["HW_CPU_X86_VMX"], BUILTIN) is None
    assert {"HW_CPU_X86_AVX2", "HW_CPU_X86_VMX"} <= {
        *reported_traits(cpu("skylake"), guest).reported
    }
    amx = "HW_CPU_X86_AMXTILE"
    assert amx in reported_traits(cpu("sapphirerapids"), HOST_MODEL, nova=33).reported
    assert amx not in reported_traits(cpu("sapphirerapids"), HOST_MODEL, nova=32).reported
    assert amx in reported_traits(from_text(text("sapphirerapids")), HOST_MODEL).unknown


@pytest.mark.parametrize(
    ("guest", "level", "exposed"),
    [
        (GuestCpu("none"), 1, 3),
        (custom("kvm64"), 1, 3),
        (custom("Nehalem-IBRS"), 2, 2),
        (custom("Haswell-noTSX-IBRS", "ssbd", "md-clear"), 3, 0),
        (custom("Skylake-Server-IBRS", "-avx512vl"), 3, 2),
        (custom("EPYC-Genoa"), 4, 0),
        (HOST_MODEL, None, 0),
    ],
)
def test_levels_and_mitigations(guest, level, exposed):
    profile = guest_profile(guest, BUILTIN)
    assert (profile.level, len(profile.exposed_to)) == (level, exposed)
