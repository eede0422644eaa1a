"""Which hosts a guest may go to, and whether its CPU is the one that a new guest would get."""

from types import SimpleNamespace

import pytest

from novapool.cpu import CpuInputError
from novapool.cpu.flags import names
from novapool.plan.migration import kind_of
from novapool.plan.migration.aspects import DOUBTS
from novapool.rules.status import staleness
from novapool.schedule.routes import Needs, live_objection, verdict
from novapool.snapshot import Profile, domains
from tests.cloud.hosts import MACHINE, domain
from tests.cpu import examples
from tests.fleets import host, plan_of
from tests.plan.hardware import arm, kinds, running


def guest(*arguments, **options):
    return domains.parse(domain("1", *arguments, **options))["1"]


def host_model_guest(cpu, *more):
    frozen = examples.cpu(cpu).host_model
    flags = [f"+{flag}" for flag in names(frozen.present) if flag != "invtsc"]
    flags += [f"-{flag}" for flag in names(frozen.disabled)]
    return guest(frozen.model, *flags, *more, vendor=frozen.vendor)


def profile(cpu="icelake", settings=None, machines=(MACHINE,), **versions):
    versions = {"qemu": "8.2.2", "kernel": "6.8.0"} | versions
    plan = plan_of({"a": running(cpu, **versions)}, {"vcpu_type": "Nehalem", **(settings or {})})
    return Profile(kind_of(plan, "a"), frozenset(machines))


def route(carried, profiles, accepted=(), uses=()):
    """The hosts that may take a guest of the source, and the objections of the others."""
    needs = Needs(carried, frozenset(), frozenset(), frozenset(uses), None, False)
    source, others = profiles["source"], (name for name in profiles if name != "source")
    said = {name: live_objection(source, profiles[name], needs, accepted) for name in others}
    return SimpleNamespace(
        destinations=[name for name in said if not said[name]],
        why_not=" ".join(filter(None, said.values())),
    )


def test_the_guests_own_cpu_counts_and_not_the_pools_setting():
    profiles = {"source": profile(), "old": profile("broadwell"), "same": profile()}

    assert list(route(guest("Nehalem"), profiles).destinations) == ["old", "same"]
    assert list(route(host_model_guest("icelake"), profiles).destinations) == ["same"]


def test_a_host_model_guest_can_return_to_the_older_host_on_which_it_started():
    source, older = profile(settings={"vcpu_type": "host-model"}), profile("broadwell")

    assert verdict(source, older, None).verdict == "blocked"
    assert verdict(source, older, host_model_guest("broadwell")).verdict == "clear"


def test_flags_that_qemu_added_count_unless_they_are_topology():
    source, older = profile(), profile("broadwell")

    assert verdict(source, older, guest("Nehalem", added=["+ht", "+topoext"])).verdict == "clear"
    (blocker,) = verdict(source, older, guest("Nehalem", added=["+avx512f"])).blockers
    assert blocker.missing == ("avx512f",)


def test_a_running_guest_settles_for_its_hosts_twin_what_the_catalogues_leave_open():
    source, carried = profile(libvirt="10.0.0"), guest("Skylake-Server-noTSX-IBRS")

    assert verdict(source, profile(libvirt="10.0.0"), carried).verdict == "clear"
    assert verdict(source, profile(libvirt="10.1.0"), carried).verdict == "unknown"


def test_novas_precheck_is_asked_about_the_source_host_for_a_host_model_guest():
    checking = profile("broadwell", {"skip_cpu_compare_on_dest": False})

    assert verdict(profile(), checking, guest("Nehalem")).verdict == "clear"
    found = verdict(profile(), checking, host_model_guest("broadwell"))
    assert kinds(found.blockers) == ["nova-precheck"]


@pytest.mark.parametrize(
    ("carried", "destination", "words"),
    [
        (guest("Nehalem"), profile(qemu="7.2.0"), "to the older 7.2.0"),
        (guest("Nehalem"), profile(machines=["pc-q35-9.0"]), f"no machine type {MACHINE}"),
        (guest("Nehalem"), profile(None), "unknown: CPU facts are lacking"),
        (guest("Nehalem"), profile(settings={"images": {"backend": "raw"}}), "converts no disk"),
        (guest(None), profile(), "unknown: `virsh dumpxml` shows no CPU"),
        (guest("host-passthrough"), profile(kernel="6.8.1"), "needs the same kernel"),
    ],
)
def test_only_a_clear_verdict_will_do(carried, destination, words):
    found = route(carried, {"source": profile(), "other": destination})

    assert not found.destinations
    assert words in found.why_not


def test_a_doubt_is_accepted_by_its_kind():
    profiles = {"source": profile(), "unread": profile(None), "poorer": profile("broadwell")}
    alone = {name: profiles[name] for name in ("source", "unread")}

    assert "`--accept cpu`" in route(guest("Nehalem"), alone, accepted=["version"]).why_not
    found = route(guest("Nehalem"), profiles, accepted=["cpu"])
    assert list(found.destinations) == ["unread", "poorer"]


@pytest.mark.parametrize("carried", [guest("Nehalem"), guest(None), None])
def test_no_accepted_doubt_opens_a_blocked_path(carried):
    profiles = {"source": profile(), "other": profile(None, {"images": {"backend": "raw"}})}

    assert "blocked: The source keeps" in route(carried, profiles, accepted=DOUBTS).why_not


def test_an_arm_guest_moves_to_a_patched_twin_once_that_is_accepted(tmp_path):
    plan = plan_of({"a": arm(tmp_path, kernel="6.8.0-45"), "b": arm(tmp_path, kernel="6.8.0-47")})
    old, new = (Profile(kind_of(plan, name), frozenset(["virt-8.2"])) for name in "ab")
    carried = guest("host-passthrough", machine="virt-8.2")
    profiles = {"source": old, "patched": new, "twin": old}

    assert list(route(carried, profiles).destinations) == ["twin"]
    accepted = route(carried, profiles, accepted=["arm-kernel"])
    assert list(accepted.destinations) == ["patched", "twin"]


def test_only_a_guest_with_pdcm_is_kept_from_a_qemu_that_withholds_it():
    faulty = profile(qemu="10.1.0")

    assert kinds(verdict(faulty, faulty, host_model_guest("icelake")).unknowns) == ["pdcm"]
    assert verdict(faulty, faulty, guest("Nehalem")).verdict == "clear"


def test_a_distributions_machine_type_is_clear_where_the_destination_lists_it():
    both = profile(machines=["pc-q35-noble"])
    assert verdict(both, both, guest("Nehalem", machine="pc-q35-noble")).verdict == "clear"


@pytest.mark.parametrize(
    ("hazard", "source", "other"),
    [
        ("cross-vendor", profile(), profile("milan")),
        ("pkru-leak", profile(kernel="5.4.0"), profile("broadwell", kernel="5.4.0")),
    ],
)
def test_a_grave_hazard_needs_a_persons_word(hazard, source, other):
    profiles = {"source": source, "other": other}
    assert verdict(source, other, guest("Nehalem")).verdict == "clear"

    assert f"`--accept {hazard}`" in route(guest("Nehalem"), profiles).why_not
    accepted = route(guest("Nehalem"), profiles, accepted=[hazard])
    assert accepted.destinations == ["other"]


def test_no_word_moves_a_guest_whose_cpu_names_its_vendor():
    profiles = {"source": profile(), "other": profile("milan")}
    found = route(guest("Nehalem", vendor="Intel"), profiles, accepted=["cross-vendor"])
    assert "names the vendor Intel" in found.why_not


def test_a_guest_with_volumes_avoids_a_host_that_cannot_attach_them():
    profiles = {"source": profile(settings={"volumes": {"iscsi": True}}), "other": profile()}

    assert route(guest("Nehalem"), profiles).destinations
    assert "iSCSI" in route(guest("Nehalem"), profiles, uses=["storage"]).why_not


def test_output_that_is_cut_short_is_no_list_of_guests():
    assert domains.parse("") == {}
    for end in (-5, -40, domain("1").index("-->") + 4):
        with pytest.raises(CpuInputError, match="cut short"):
            domains.parse(domain("1")[:end])


@pytest.mark.parametrize(
    ("carried", "setting", "expected"),
    [
        (guest("Nehalem", added=["+hypervisor"]), examples.custom("nehalem"), None),
        (guest("Westmere"), examples.custom("Nehalem,Westmere"), None),
        (guest("Nehalem"), examples.custom("Westmere"), "Nehalem instead of Westmere"),
        (guest("Nehalem"), examples.custom("Nehalem", "pcid"), "Nehalem without pcid"),
        (guest("Nehalem", "+pcid"), examples.custom("Nehalem"), "Nehalem with pcid"),
        (guest("Haswell"), examples.custom("Haswell", "-hle"), "Haswell with hle"),
        (guest("host-passthrough"), examples.PASSTHROUGH, None),
        (guest("Nehalem"), examples.HOST_MODEL, "Nehalem instead of host-model"),
        (host_model_guest("icelake"), examples.HOST_MODEL, None),
    ],
)
def test_what_a_hard_reboot_would_change(carried, setting, expected):
    assert domains.difference(carried, setting, examples.cpu("icelake")) == expected


def test_host_model_guests_from_before_a_baseline_or_from_an_older_host_are_found():
    cpu, arrived = examples.cpu("icelake"), host_model_guest("broadwell")

    assert " without AVX-512" in domains.difference(arrived, examples.HOST_MODEL, cpu)
    named = examples.custom(arrived.cpu.models[0])
    assert domains.difference(arrived, named, cpu).startswith("host-model (Broadwell")


def test_stale_facts_name_what_a_patch_or_an_image_changed():
    recorded = profile(qemu="8.2.2+ds-0ubuntu1").kind
    assert staleness(recorded, profile().kind) == []

    patched = profile(qemu="10.0.0").kind._replace(cpu=examples.edited("icelake", "-pku"))
    assert staleness(recorded, patched) == [
        "the CPU has lost pku",
        "QEMU 8.2.2+ds-0ubuntu1 -> 10.0.0",
    ]
    assert staleness(recorded, profile("rome").kind)[0].startswith("CPU intel-6-106-")
    thin = kind_of(plan_of({"a": host(formats=["capabilities"])}), "a")
    assert "what KVM offers is not recorded" in staleness(thin, recorded)
