"""The sieve must say of every destination what judging that one pair says."""

import random
from functools import partial

import pytest

from bench.diverse import write_diverse
from novapool.cpu import GuestCpu, guest_fits, nova_precheck
from novapool.cpu.sieve import LibvirtSieve, NovaSieve
from tests.cpu.examples import AMD, CPUINFO, INTEL, from_text, text

LIBVIRTS = [None, "8.0.0", "9.0.0", "10.0.0", "11.3.0", "11.6.0", "13.0.0"]
MODELS = ["Westmere", "Haswell", "Skylake-Server", "Icelake-Server-v2", "EPYC-Rome", "FutureLake"]
FLAGS = ["-hle", "+hle", "-rtm", "-mpx", "pcid", "ssbd", "-xsaves", "gds-no", "-nonesuch", "invtsc"]
JUDGES = {
    "libvirt": (LibvirtSieve, guest_fits),
    "Nova 34": (partial(NovaSieve, nova=34), partial(nova_precheck, nova=34)),
    "Nova 26": (partial(NovaSieve, nova=26), partial(nova_precheck, nova=26)),
}


@pytest.fixture(scope="module")
def described(tmp_path_factory):
    """Pairs of capabilities and domcapabilities, some with QEMU's blockers."""
    folder = tmp_path_factory.mktemp("sieve")
    write_diverse(folder, 1, errors=False, cpus=28, pools=1)
    kinds = ("capabilities", "domcapabilities")
    generated = [[(folder / f"cpus/{n}.{k}.xml").read_text() for k in kinds] for n in range(28)]
    return generated + [[text(name, kind) for kind in kinds] for name in (*INTEL, *AMD)]


def random_cpu(chance, described):
    own, kvm = chance.choice(described)
    nameless = kvm.replace("<vendor>Intel</vendor>", "")
    texts = chance.choice([[own, kvm]] * 4 + [[own], [kvm], [nameless], [CPUINFO]])
    return from_text(*texts, libvirt=chance.choice(LIBVIRTS))


def random_guest(chance):
    mode = chance.choice(["custom", "custom", "host-model", "host-model", "host-passthrough"])
    models = chance.sample(MODELS, chance.choice([1, 1, 2])) if mode == "custom" else ()
    return GuestCpu(mode, tuple(models), tuple(chance.sample(FLAGS, chance.choice([0, 0, 1, 3]))))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("sieve_of", "judge"), JUDGES.values(), ids=JUDGES)
def test_the_sieve_agrees_with_judging_each_pair(described, sieve_of, judge, seed):
    chance = random.Random(seed)
    cpus = [random_cpu(chance, described) for _ in range(40)]
    sieve, seen = sieve_of([(cpu, 1 << at) for at, cpu in enumerate(cpus)]), set()
    for source in cpus * 2:
        guest = random_guest(chance)
        fits = [judge(source, cpu, guest) for cpu in cpus]
        seen.update(fit.verdict for fit in fits)

        blocked, clear = sieve.split(source, guest, -1)
        assert blocked == sum(1 << at for at, fit in enumerate(fits) if fit.verdict == "blocked")
        assert clear == sum(1 << at for at, fit in enumerate(fits) if fit.verdict == "clear")

        asked = set(chance.sample(range(len(cpus)), 30))
        wanted = {fits[at]: sum(1 << n for n in asked if fits[n] == fits[at]) for at in asked}
        assert sieve.fits(source, guest, asked) == wanted
    assert seen == {"clear", "unknown", "blocked"}
