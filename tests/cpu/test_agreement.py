"""Our verdicts against those of libvirt's and Nova's own code. `pytest -s` prints the shares."""

from collections import Counter

import pytest

from novapool.cpu import (
    Catalogues,
    GuestCpu,
    Verdict,
    advise_baseline,
    check_startup,
    guest_fits,
    model_for_traits,
    nova_precheck,
    reported_traits,
    usable_models,
)
from novapool.cpu.flags import names
from scripts.generate_catalogue import DATA, catalogue_text
from tests.cpu.recorded import (
    CPUS,
    SHARED,
    expected,
    from_files,
    host,
    measured,
    needs_recordings,
    setting,
)

pytestmark = needs_recordings

HOST_MODEL = GuestCpu("host-model")
THIN = ("host-cpu", "guest-cpu", "nova-cpu-info-derived", "nfd-labels-derived")


def verdict(ok):
    return Verdict.clear if ok else Verdict.blocked


@pytest.mark.parametrize("version", ["9.0.0", "12.9.0"])
def test_the_catalogues_are_what_the_script_writes(version):
    written = catalogue_text(version, SHARED / "cpu_map" / version)
    assert written == (DATA / f"libvirt-{version}.json").read_text()


def test_models_expand_as_in_libvirt():
    ours = {m.name: list(names(m.features)) for m in Catalogues.builtin().newest.models.values()}
    assert ours == {name: sorted(m["features"]) for name, m in expected()["models"].items()}


def test_usable_models():
    for name in measured():
        truth = expected()["hosts"][name]["hypervisor"]
        models = usable_models(host(name, "best"))
        assert (set(models.usable), models.unknown) == (set(truth["compatible_models"]), ()), name
        assert host(name, "best").features == set(truth["features"]), name


def test_nova_26_compares_with_the_hosts_own_cpu():
    for name, truth in expected()["hosts"].items():
        cpu = host(name, "host-cpu")
        assert set(usable_models(cpu, nova=26).usable) == set(truth["host"]["compatible_models"])
        assert cpu.signature._asdict() == truth["signature"]


def test_libvirt_9():
    for name, sides in expected()["libvirt_9_0"].items():
        for side, truth in sides.items():
            cpu = from_files(truth["file"], libvirt="9.0.0")
            models = usable_models(cpu, nova=26 if side == "host" else 34)
            assert cpu.features == set(truth["features"]), name
            assert set(models.usable) == set(truth["compatible_models"]), name


def test_startup():
    for case in expected()["nova_startup"]:
        result = check_startup(host(case["host"], "best"), setting(case), nova=34)
        assert result.verdict is verdict(case["starts"]), case
        assert list(result.missing) == case.get("missing", []), case
        assert result.model == case.get("model", result.model), case


def test_host_model_guests():
    for case in expected()["host_model_migration"]:
        fit = guest_fits(
            host(case["source"], "best"), host(case["destination"], "best"), HOST_MODEL
        )
        assert fit.verdict is verdict(case["guest_fits"]["ok"]), case
        assert list(fit.missing) == case["guest_fits"].get("missing", []), case


@pytest.mark.parametrize("own", ["host-cpu", "nova-cpu-info-derived"])
def test_novas_precheck(own):
    for case in expected()["host_model_migration"]:
        pair = (host(case[end], "best", own) for end in ("source", "destination"))
        fit = nova_precheck(*pair, HOST_MODEL, nova=34)
        assert fit.verdict is verdict(case["nova_precheck"]["ok"]), case
        assert list(fit.missing) == case["nova_precheck"].get("missing", []), case


def test_traits():
    for case in expected()["nova_traits"]:
        traits = reported_traits(host(case["host"], "best", "host-cpu"), setting(case))
        assert (list(traits.reported), traits.unknown) == (sorted(case["traits"]), ()), case
    for case in expected()["nova_model_for_traits"]:
        chosen = model_for_traits(setting(case), case["required_traits"], Catalogues.builtin())
        assert chosen == case["model"], case


def test_single_files():
    for file, truth in expected()["files"].items():
        cpu = from_files(file)
        assert cpu.vendor == truth["vendor"], file
        assert cpu.features == set(truth.get("features", cpu.features)), file
        assert set(truth.get("features_at_least", ())) - cpu.features == set(), file
        if "features_at_least" in truth:
            assert cpu.signature._asdict() == truth["signature"], file


@pytest.mark.parametrize("folder", THIN)
def test_thin_facts_bound_the_true_flags(folder):
    for name in measured():
        if any((CPUS / folder).glob(f"{name}.*")):
            truth, cpu = expected()["hosts"][name], host(name, folder)
            for bounds, side in ((cpu.own, "host"), (cpu.offered, "hypervisor")):
                flags = set(truth[side]["features"])
                host(name, "best", "host-cpu")  # Gives every true flag a bit.
                # One recording has NX turned off, which labels cannot show.
                assert set(names(bounds.sure)) - flags <= {"nx"}, (name, side)
                assert flags - set(names(bounds.possible)) == set(), (name, side)


def as_cpuinfo(name, folder):
    """A /proc/cpuinfo for a recorded CPU, with the flags that the real samples can show."""
    printed = set()
    for file in (CPUS / "proc-cpuinfo").iterdir():
        printed |= from_files(f"proc-cpuinfo/{file.name}").features
    truth = expected()["hosts"][name]["host"]
    kernel = {"spec-ctrl": "ibrs", "amd-stibp": "stibp"}
    flags = [kernel.get(f, f.replace("-", "_").replace(".", "_")) for f in truth["features"]]
    shown = [word for word, f in zip(flags, truth["features"], strict=True) if f in printed]
    path = folder / f"{name}.txt"
    path.write_text(f"vendor_id : {truth['vendor']}\nflags : {' '.join(shown)}\n")
    return from_files(str(path))


@pytest.mark.parametrize("folder", [*THIN, "cpuinfo"])
def test_thin_facts_never_contradict(folder, tmp_path):
    if folder == "cpuinfo":
        thin = {name: as_cpuinfo(name, tmp_path) for name in measured()}
    else:
        thin = {n: host(n, folder) for n in measured() if any((CPUS / folder).glob(f"{n}.*"))}
    tally = Counter()

    def record(kind, result, ok, truth, case):
        tally[kind, result.verdict is Verdict.unknown] += 1
        assert result.verdict in (verdict(ok), Verdict.unknown), (result, case)
        assert set(result.missing) <= set(truth.get("missing", result.missing)), (result, case)

    for name, cpu in thin.items():
        compatible = expected()["hosts"][name]["hypervisor"]["compatible_models"]
        for model in expected()["models"]:
            result = check_startup(cpu, GuestCpu("custom", (model,)), nova=34)
            record("models", result, model in compatible, {}, (name, model))
    for case in expected()["nova_startup"]:
        if case["host"] in thin:
            result = check_startup(thin[case["host"]], setting(case), nova=34)
            same_model = result.model == case.get("model")
            record("startup", result, case["starts"], case if same_model else {}, case)
    for case in expected()["host_model_migration"]:
        ends = case["source"], case["destination"]
        if not thin.keys() >= set(ends):
            continue
        source, destination = (thin[end] for end in ends)
        full_source, full_destination = (host(end, "best", "host-cpu") for end in ends)
        for kind, pair in (
            ("", (source, destination)),
            (", one end thin", (source, full_destination)),
            (", one end thin", (full_source, destination)),
        ):
            for key, fit in (
                ("guest_fits", guest_fits(*pair, HOST_MODEL)),
                ("nova_precheck", nova_precheck(*pair, HOST_MODEL, nova=34)),
            ):
                record(key + kind, fit, case[key]["ok"], case[key], ends)
    for kind in dict.fromkeys(kind for kind, _ in tally):
        total = tally[kind, True] + tally[kind, False]
        print(f"{folder}: {kind}: {tally[kind, True] / total:.0%} of {total} unknown")
    assert tally["models", True] < tally["models", False]


def test_a_bare_hypervisor_cpu_gets_the_flag_test():
    differing = total = 0
    for name in measured():
        truth = expected()["hosts"][name]["hypervisor"]
        usable = set(usable_models(host(name, "hypervisor-cpu")).usable)
        assert usable == set(truth["compatible_models_by_flags"]), name
        if "qemu_usable_models" in truth:
            differing += len(usable ^ set(truth["compatible_models"]))
            total += len(expected()["models"])
    print(f"hypervisor-cpu: {differing} of {total} differ from the answer with QEMU's list")


def test_baselines_give_up_nothing_silently():
    for case in expected()["baselines"]:
        hosts = {name: host(name, "best") for name in case["hosts"] if name in measured()}
        if len(hosts) < len(case["hosts"]):
            continue
        advice = advise_baseline(hosts)
        assert set(advice.usable) == set(case["models_compatible_with_every_hypervisor"])
        common = frozenset.intersection(*(cpu.features for cpu in hosts.values()))
        explained = {flag for each in advice.left_out for flag in each.flags}
        assert common - set(advice.profile.features) == explained, case["hosts"]
        named = {flag for flag in explained if not flag.startswith("vmx-")}
        assert named <= {"hypervisor", "pdcm", "xsaves"}
        for cpu in hosts.values():
            assert check_startup(cpu, advice.recommended, nova=34).verdict is Verdict.clear


@pytest.mark.parametrize(
    ("hosts", "model"),
    [
        (["Xeon-Gold-6530", "Xeon-6788P"], "SapphireRapids"),
        (["Xeon-Silver-4214R", "Xeon-w7-3465X", "Xeon-6788P"], "Cascadelake-Server-noTSX"),
        (["EPYC-7502-32-Core", "EPYC-9334-32-Core"], "EPYC-Rome"),
        (["Atom-P5362", "Atom-P5362-2"], "Snowridge"),
    ],
)
def test_baselines_name_the_model_a_person_expects(hosts, model):
    assert advise_baseline({n: host(n, "best") for n in hosts}).recommended.models == (model,)


@pytest.mark.parametrize("folder", THIN)
def test_a_baseline_from_thin_facts_starts_on_the_real_hosts(folder):
    for case in expected()["baselines"]:
        known = [
            n for n in case["hosts"] if n in measured() and any((CPUS / folder).glob(f"{n}.*"))
        ]
        if known:
            best = advise_baseline({name: host(name, folder) for name in known}).recommended
            for name in known:
                assert check_startup(host(name, "best"), best, nova=34).verdict is Verdict.clear
