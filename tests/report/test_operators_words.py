"""Hardware by generation, hosts by what they share, flags by family, and each thing once."""

import json
import random
import re

import pytest
import yaml

from novapool.cpu.flags import listing
from novapool.cpu.generation import generation
from novapool.plan.words import counted_hosts, some_hosts
from tests.cli.run import novapool
from tests.cpu.examples import AMD, ARM, CPUINFO, INTEL, cpu, from_text
from tests.fleets import fleet_data, host, plan_of
from tests.plan.hardware import without

BY_ZONE = {"by": "label", "label": "zone"}
BROADWELL = {"vcpu_type": "Broadwell-noTSX-IBRS", "cpu_extra_flags": ["ssbd", "md-clear"]}


def rack(name, size, hardware, zone="az1", **labels):
    facts = host(hardware, rack=name, zone=zone, **labels)
    return {f"cmp-{name}-{number:02}": facts for number in range(size)}


def written(file, hosts, defaults=None, **keys):
    file.write_text(yaml.safe_dump(fleet_data(hosts, defaults, **keys)))
    return file


def impact(folder, old, new, *options, **keys):
    files = (written(folder / f"{n}.yaml", *side, **keys) for n, side in enumerate((old, new)))
    return novapool("impact", *files, *options).stdout


def test_each_example_is_named_by_its_generation():
    assert [generation(cpu(name)) for name in (*INTEL, *AMD)] == [
        *("Broadwell", "Skylake", "Cascade Lake", "Ice Lake", "Sapphire Rapids"),
        *("Rome", "Milan"),
    ]


def test_a_generation_is_claimed_only_where_the_facts_show_it():
    assert generation(cpu("cascadelake", kinds=("domcapabilities",))) == "Cascade Lake-class"
    assert generation(from_text(CPUINFO.replace(": 79", ": 250"))) == "Intel"
    assert generation(from_text(ARM)) == "Neoverse-N1"


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ("rtm hle", "hle, rtm"),
        ("avx512f avx512bw avx512vnni avx512vl clwb", "AVX-512, clwb"),
        ("avx512vbmi avx512ifma avx512bitalg amx-tile amx-int8", "AMX, parts of AVX-512"),
        ("vmx vmx-ept vmx-vpid ssbd", "nested virtualisation, ssbd"),
        ("md-clear ssbd stibp spec-ctrl", "md-clear, spec-ctrl, ssbd, stibp"),
        ("md-clear ssbd stibp spec-ctrl a b c", "4 mitigation flags, a, b, c"),
        ("a b c d e f", "a, b, c, d, e, f"),
        ("a b c d e f g", "a, b, c, d, e and 2 more flags"),
    ],
)
def test_a_few_flags_are_named_and_more_go_by_family(flags, text):
    assert listing(flags.split()) == text


def test_hosts_are_named_by_what_they_share():
    old, other, new = rack("r1", 36, "broadwell"), rack("r2", 4, "broadwell"), rack("r3", 5, "rome")
    gpus = {f"gpu-{number}": host("icelake", zone="az2", gpu="a100") for number in range(3)}
    plain = {f"ice-{number}": host("icelake", zone="az2") for number in range(3)}
    plan = plan_of(old | other | new | gpus | plain, zones=BY_ZONE)
    assert counted_hosts(plan, old) == "36 Broadwell hosts in rack r1"
    assert counted_hosts(plan, old | other) == "40 Broadwell hosts in zone az1"
    assert counted_hosts(plan, other | new) == "9 Broadwell and Rome hosts in racks r2 and r3"
    assert counted_hosts(plan, gpus) == "3 Ice Lake hosts with gpu=a100"
    assert some_hosts(plan, ["cmp-r3-00"]) == "cmp-r3-00 (Rome)"
    assert some_hosts(plan, list(old)[4:9]) == (
        "5 of the 36 Broadwell hosts in rack r1 (such as cmp-r1-04)"
    )


def test_hosts_that_share_only_a_version_are_named_by_it():
    hosts = {
        f"h{n}": host() | {"versions": {"qemu": "8.2.2" if n < 3 else "7.2.0"}} for n in range(6)
    }
    assert counted_hosts(plan_of(hosts), ["h0", "h1", "h2"]) == "3 Ice Lake hosts with QEMU 8.2.2"


FLEET = rack("r1", 36, "broadwell") | rack("r2", 20, "cascadelake") | rack("r3", 20, "icelake")
NEW_RACK = rack("r16", 20, "sapphirerapids", batch="new")


@pytest.mark.parametrize(
    ("pools", "words"),
    [
        (
            {},
            "guests get `Broadwell-noTSX-IBRS ssbd md-clear` (x86-64-v3), and give up AMX, AVX-512",
        ),
        (
            {"amx": {"match": {"batch": "new"}, "vcpu_type": "host-model"}},
            "36 Broadwell hosts in rack r1 lack AMX, AVX-512",
        ),
    ],
)
def test_the_comment_for_a_new_rack_fits_one_screen(tmp_path, pools, words):
    sides = (FLEET, BROADWELL), (FLEET | NEW_RACK, BROADWELL)
    comment = impact(tmp_path, *sides, "--markdown", zones=BY_ZONE, pools=pools)
    lines = comment.splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 300
    assert "**added** 20 Sapphire Rapids hosts in rack r16" in comment
    assert words in comment
    assert "avx512bw" not in comment
    assert comment.count("`migration-one-way`") == len(pools)


def test_a_host_that_would_not_start_is_not_said_to(tmp_path):
    setting = {"vcpu_type": "Icelake-Server-noTSX"}
    old = rack("r3", 3, "icelake")
    text = impact(tmp_path, (old, setting), (old | rack("r1", 3, "broadwell"), setting))
    assert "nova-compute would not start; libvirt starts" in text
    assert not re.search("nova-compute starts|guests get|paths gained", text)


def test_hosts_that_lose_flags_are_named_by_rack_and_the_json_has_every_flag(tmp_path):
    flags = ["avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"]
    old = rack("r16", 36, "skylake") | rack("r17", 4, "skylake")
    patched = without(tmp_path, "skylake", *flags, rack="r16", zone="az1")
    new = old | dict.fromkeys(rack("r16", 36, "skylake"), patched)
    assert "36 Skylake hosts in rack r16 lose AVX-512, which" in impact(tmp_path, [old], [new])
    found = json.loads(impact(tmp_path, [old], [new], "--json"))["findings"][0]
    assert (found["missing"], len(found["hosts"])) == (flags, 36)


def test_what_holds_in_each_zone_is_said_once_with_the_whole_count(tmp_path):
    hosts = {}
    for zone in ("az1", "az2", "az3"):
        hosts |= rack(f"{zone}c", 4, "cascadelake", zone) | rack(f"{zone}i", 5, "icelake", zone)
    text = impact(tmp_path, [hosts], (hosts, BROADWELL), zones=BY_ZONE)
    lines = [line for line in text.splitlines() if re.match(r"  \S", line)]
    assert len(lines) == len(set(lines))
    assert re.search(r"Guests on 15 Ice Lake hosts .*, and lose AVX-512", text)
    paths = text.partition("Migration paths gained\n")[2].splitlines()
    assert len(paths) == 1
    assert re.fullmatch("  both ways between 12 Casc.* and 15 Ice .*, within each zone", paths[0])


MODELS = ("Haswell-noTSX", "Skylake-Server", "Icelake-Server", "EPYC-Rome", "SapphireRapids")


def diverse(folder, with_errors):
    """More pools, zones and findings than one screen could list."""
    chance = random.Random(1)
    flags = ["md-clear", "ssbd", "pku", "xsaves", "pdpe1gb", "umip", "stibp", "clwb"]
    kinds = [without(folder, n, *chance.sample(flags, 2))["cpu"] for n in (*INTEL, *AMD) * 3]
    hosts = {
        f"h{number}": {
            "labels": {"pool": f"p{number % 70}", "zone": f"z{number % 19}"},
            "cpu": chance.choice(kinds),
            "versions": {"qemu": chance.choice(["7.2.0", "8.2.2"])},
        }
        for number in range(280)
    }
    pools = {f"p{number}": {"match": {"pool": f"p{number}"}} for number in range(70)}
    for pool in pools.values() if with_errors else ():
        pool |= {"vcpu_type": chance.choice(MODELS), "cpu_extra_flags": chance.sample(flags, 2)}
    return written(folder / "fleet.yaml", hosts, pools=pools, zones=BY_ZONE)


@pytest.mark.parametrize("with_errors", [False, True])
def test_check_of_a_diverse_fleet_is_short_and_hides_no_cause(tmp_path, with_errors):
    fleet = diverse(tmp_path, with_errors)
    findings = json.loads(novapool("check", fleet, "--json").stdout)["findings"]
    text, whole = (novapool("check", fleet, *option).stdout for option in ([], ["--all"]))
    assert len(text.splitlines()) < 200
    assert len(novapool("check", fleet, "--github").stdout.splitlines()) < 200
    assert "and 56 more pools with 220 hosts; --all lists them" in text
    assert [each["rule"] for each in findings if f"[{each['rule']}]" not in text] == []
    assert len(re.findall(r"^\S+: (error|warning|info) \[", whole, re.M)) == len(findings)
    if with_errors:
        assert len(findings) > 100
        assert [model for model in MODELS if f"not start with {model}\n" not in text] == []
        assert "`novapool check FLEET --all` shows each" in text


def test_unlike_errors_keep_a_line_each_however_many_they_are(tmp_path):
    hosts = {f"h{number}": host(pool=str(number)) for number in range(60)}
    pools = {f"p{n}": {"match": {"pool": str(n)}, "vcpu_type": f"Own{n}"} for n in range(60)}
    text = novapool("check", written(tmp_path / "fleet.yaml", hosts, pools=pools)).stdout
    assert len(re.findall(r"no CPU model 'Own\d+'", text)) == 60
    assert len(text.splitlines()) < 100


def test_a_pinned_baseline_leaves_the_table_narrow(tmp_path):
    fleet = written(tmp_path / "fleet.yaml", rack("r3", 2, "icelake"))
    advice = json.loads(novapool("baseline", "--fleet", fleet, "--json").stdout)
    written(fleet, rack("r3", 2, "icelake"), yaml.safe_load(advice["yaml"]))
    assert len(advice["yaml"]) > 200
    tables = novapool("check", fleet).stdout.split("\n\n")[:2]
    assert max(len(line) for table in tables for line in table.splitlines()) < 100
    assert "Ice Lake (intel-6-106-6)" in tables[1]
