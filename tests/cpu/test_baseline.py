from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from novapool.cpu import Verdict, advise_baseline, check_startup, guest_fits, nova_precheck
from novapool.cpu.flags import names
from tests.cpu import recorded
from tests.cpu.examples import AMD, ARM, CPUINFO, INTEL, cpu, edited, from_text

PATCHABLE = ["-md-clear", "-ssbd", "-spec-ctrl", "-pku", "-aes", "-vmx", "-svm", "-avx2", "+avx99"]

made_up = st.builds(
    lambda name, flags, libvirt: edited(name, *flags, libvirt=libvirt),
    st.sampled_from([*INTEL, *INTEL, *AMD]),
    st.lists(st.sampled_from(PATCHABLE), max_size=2, unique=True),
    st.sampled_from([None, "9.0.0", "10.0.0", "11.3.0"]),
)
thin = st.sampled_from(INTEL + AMD).map(lambda name: cpu(name, kinds=("capabilities",)))
any_cpu = made_up | thin
if recorded.CPUS.exists():
    any_cpu |= st.sampled_from(recorded.measured()).map(lambda name: recorded.host(name, "best"))
fleets = st.lists(any_cpu, min_size=1, max_size=4)
seeded = settings(max_examples=50, derandomize=True, deadline=None, database=None)


def advise(hosts, **options):
    return advise_baseline({f"h{index}": host for index, host in enumerate(hosts)}, **options)


def named(*hosts):
    return advise_baseline({name: cpu(name) for name in hosts})


@seeded
@given(fleets)
def test_a_baseline_starts_everywhere_and_migrates_every_way(hosts):
    best = advise(hosts).recommended
    for source, destination in product(hosts, hosts):
        assert check_startup(source, best, nova=34).verdict is Verdict.clear
        assert guest_fits(source, destination, best).verdict is Verdict.clear
        assert nova_precheck(source, destination, best, nova=34).verdict is Verdict.clear


@seeded
@given(fleets, st.randoms(use_true_random=False))
def test_the_order_of_hosts_changes_nothing(hosts, random):
    pairs = [(f"h{index}", host) for index, host in enumerate(hosts)]
    assert advise_baseline(dict(random.sample(pairs, len(pairs)))) == advise(hosts)
    assert advise(hosts[::-1]).recommended == advise(hosts).recommended


@seeded
@given(fleets, any_cpu)
def test_adding_a_host_never_improves_a_baseline(hosts, extra):
    before, after = advise(hosts), advise([*hosts, extra])
    assert set(after.usable) <= set(before.usable)
    assert set(after.profile.features) - set(before.profile.features) == set()
    assert after.profile.level <= before.profile.level


@seeded
@given(fleets)
def test_no_common_flag_is_lost_without_a_reason(hosts):
    advice = advise(hosts)
    explained = {flag for each in advice.left_out for flag in each.flags}
    if all(host.host_model for host in hosts):
        common = frozenset.intersection(*(host.features for host in hosts))
        assert common - set(advice.profile.features) == explained
    for tier in advice.generations:
        for name in tier.hosts:
            assert check_startup(hosts[int(name[1:])], tier.setting, nova=34).verdict == "clear"


def test_the_server_line_with_its_mitigations():
    advice = named(*INTEL[1:])
    assert advice.recommended.models == ("Skylake-Server-noTSX-IBRS",)
    assert {"+md-clear", "+ssbd"} <= set(advice.recommended.extra_flags)
    assert (advice.profile.level, advice.profile.exposed_to) == (4, ())
    assert "invtsc" in advice.left_out[0].flags


def test_who_holds_it_down_and_who_pays():
    old = {f"old{n}": cpu("broadwell") for n in range(6)}
    advice = advise_baseline(old | {"new": cpu("skylake")})
    (limit,) = advice.limits
    assert (limit.hosts, limit.level) == (tuple(old), 4)
    assert "AVX-512" in limit.headlines
    assert [(loss.hosts, "avx512f" in loss.flags) for loss in advice.losses] == [
        (tuple(old), False),
        (("new",), True),
    ]


def test_generations_share_their_first_model_and_move_upward():
    tiers = named(*INTEL).generations
    assert [tier.hosts for tier in tiers] == [(name,) for name in INTEL]
    assert [len(tier.setting.models) for tier in tiers] == [1, 2, 3, 4, 5]
    assert len({tier.setting.models[0] for tier in tiers}) == 1
    for index, tier in enumerate(tiers):
        for richer in INTEL[index:]:
            assert guest_fits(cpu(INTEL[index]), cpu(richer), tier.setting).verdict == "clear"


def test_mixed_vendors_get_a_pool_each():
    advice = named("rome", "milan", "icelake")
    assert [(tier.name, tier.setting.models) for tier in advice.by_vendor] == [
        ("AMD", ("EPYC-Rome",)),
        ("Intel", ("Icelake-Server-noTSX",)),
    ]
    assert "-xsaves" in advice.by_vendor[0].setting.extra_flags
    assert "several vendors" in advice.notes[0]


def test_nova_26_keeps_a_model_by_disabling_flags():
    best = advise([cpu("sapphirerapids")], nova=26).recommended
    assert best.models == ("SapphireRapids",)
    assert best.disabled
    assert check_startup(cpu("sapphirerapids"), best, nova=26).verdict is Verdict.clear


def test_a_64_bit_host_never_gets_a_32_bit_model():
    host = edited("rome", "-nx")
    (model,) = advise([host]).recommended.models
    assert "lm" in names(host.model_flags(model).sure)


def test_thin_facts_are_flagged():
    advice = advise([from_text(CPUINFO)])
    assert advice.recommended.models == ("Broadwell-noTSX",)
    assert "virsh domcapabilities" in advice.notes[0]
    assert any("spec-ctrl" in each.flags for each in advice.left_out)


def test_other_architectures_get_no_recommendation():
    advice = advise([from_text(ARM), cpu("rome")])
    assert (advice.recommended, advice.usable) == (None, ())
    assert "aarch64" in advice.notes[0]


def test_pdcm_is_not_advised():
    advice = advise_baseline({"a": cpu("icelake")})
    assert "pdcm" in cpu("icelake").features
    assert "pdcm" not in advice.profile.features
    assert ("pdcm",) in [each.flags for each in advice.left_out]
