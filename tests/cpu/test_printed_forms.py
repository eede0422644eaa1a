"""Each tool's ways of printing the same facts, and what a terminal or a pipe does to them."""

import json
import random
import textwrap

import pytest
import yaml

from novapool.cpu import (
    CpuInputError,
    Format,
    Verdict,
    check_startup,
    guest_fits,
    parse_description,
    usable_models,
)
from novapool.cpu.flags import mask
from tests.cpu.examples import HOST_MODEL, custom, from_text, text

XEON = (
    "fpu vme de pse tsc msr pae mce cx8 apic sep mtrr pge mca cmov pat pse36 clflush dts acpi mmx "
    "fxsr sse sse2 ss ht tm pbe syscall nx pdpe1gb rdtscp lm constant_tsc art rep_good nopl cpuid "
    "pni pclmulqdq monitor vmx est tm2 ssse3 fma cx16 pcid sse4_1 sse4_2 x2apic movbe popcnt "
    "tsc_deadline_timer aes xsave avx f16c rdrand lahf_lm abm 3dnowprefetch epb invpcid_single "
    "ssbd ibrs ibpb stibp ibrs_enhanced ept fsgsbase tsc_adjust bmi1 avx2 smep bmi2 erms invpcid "
    "avx512f avx512dq rdseed adx smap clflushopt clwb avx512cd avx512bw avx512vl xsaveopt xsavec "
    "xgetbv1 xsaves dtherm ida arat pln pts pku ospke avx512_vnni md_clear flush_l1d"
)
VALUES = ("x86_64", "GenuineIntel", "6", "85", "10", XEON)
ENGLISH = ("Architecture", "Vendor ID", "CPU family", "Model", "Stepping", "Flags")
GERMAN = ("Architektur", "Anbieterkennung", "Prozessorfamilie", "Modell", "Stepping", "Marken")
JAPANESE = ("アーキテクチャ", "ベンダー ID", "CPU ファミリー", "モデル", "ステッピング", "フラグ")


def lscpu(labels=ENGLISH, colon=":"):
    return "".join(f"{label + colon:22}{v}\n" for label, v in zip(labels, VALUES, strict=True))


LSCPU = lscpu()
CPUINFO = "".join(
    f"processor\t: {number}\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 85\n"
    f"stepping\t: 10\nflags\t\t: {XEON}\nbugs\t\t: mds\naddress sizes\t: 46 bits physical\n\n"
    for number in range(2)
)

INFO = {
    "arch": "x86_64",
    "features": ["3dnowprefetch", "md-clear", "sse4.2", "tsc-deadline", "vmx", "lahf_lm"],
    "maxphysaddr": {"bits": 46, "mode": "emulate"},
    "model": "Broadwell-noTSX-IBRS",
    "vendor": "Intel",
}
COLUMN = (
    f"arch='x86_64', features='{INFO['features']}', maxphysaddr.bits='46', "
    "maxphysaddr.mode='emulate', model='Broadwell-noTSX-IBRS', vendor='Intel'"
)
HYPERVISOR = {"aggregates": ["a"], "cpu_info": INFO, "hypervisor_hostname": "c1"}


def table(rows, width=300):
    rule = f"+{'-' * 22}+{'-' * (width + 2)}+\n"
    lines = (
        f"| {'' if number else key:20} | {line:{width}} |\n"
        for key, value in rows.items()
        for number, line in enumerate(textwrap.wrap(str(value), width))
    )
    return rule + "".join(lines) + rule


NFD = {
    f"feature.node.kubernetes.io/cpu-{key}": value
    for key, value in {
        **{f"cpuid.{name}": "true" for name in ("ADX", "AESNI", "AVX", "AVX2", "FMA3", "VMX")},
        "model.family": "6",
        "model.id": "79",
        "model.vendor_id": "Intel",
    }.items()
}
LABELS = {"beta.kubernetes.io/arch": "amd64", **NFD, "kubernetes.io/arch": "amd64"}
STALE = json.dumps({"labels": dict.fromkeys(NFD, "false")}, separators=(",", ":"))
NODE = {
    "kind": "Node",
    "metadata": {
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": STALE + "\n"},
        "labels": LABELS,
        "managedFields": [{"fieldsV1": {"f:labels": {f"f:{key}": {} for key in LABELS}}}],
        "name": "c1",
    },
    "status": {"features": {"supplementalGroupsPolicy": True}},
}
PAIRS = [f"{key}={value}" for key, value in LABELS.items()]
DESCRIBE = (
    "Name:         c1\nLabels:       "
    + "\n              ".join(PAIRS)
    + f"\nAnnotations:  a:\n                {STALE}\nSystem Info:\n  Architecture:  amd64\n"
)
SHOW_LABELS = f"NAME  STATUS  ROLES   LABELS\nc1    Ready   <none>  {','.join(PAIRS)}\n"

FORMS = {
    LSCPU: {
        "german": lscpu(GERMAN),
        "japanese": lscpu(JAPANESE, "\uff1a"),
        "german JSON": json.dumps(
            {"lscpu": [{"field": f"{k}:", "data": v} for k, v in zip(GERMAN, VALUES, strict=True)]}
        ),
        "titles": f"Architecture: rack 9\nModel: PowerEdge R640\nProcessor: two\n{LSCPU}",
        "numeric title": f"Model: 640\nFlags: none\n\n{LSCPU}",
        "logout": f"{LSCPU}logout\n",
        "pdsh": textwrap.indent(LSCPU, "cmp-1: "),
        "mail": textwrap.indent(LSCPU, "> "),
        "ansible": f"c1 | CHANGED | rc=0 >>\n{LSCPU}",
        "ansible JSON": "c1 | CHANGED => " + json.dumps({"rc": 0, "stdout": LSCPU}, indent=4),
    },
    json.dumps(INFO): {
        "table": table(HYPERVISOR | {"cpu_info": COLUMN}),
        "narrow table": table(HYPERVISOR | {"cpu_info": COLUMN}, 17),
        "padded table": table(HYPERVISOR | {"cpu_info": COLUMN}, 40).replace("\n", " \n"),
        "YAML with comments": yaml.safe_dump(HYPERVISOR).replace("\n", "  # seen\n"),
        "older table": table(HYPERVISOR | {"cpu_info": json.dumps(INFO)}, 40),
        "nova's table": table({f"cpu_info_{key}": value for key, value in INFO.items()}, 60),
        "YAML": yaml.safe_dump(HYPERVISOR),
        "value": f"['a']\n{INFO}\nc1\n",
        "shell": f'aggregates="[]"\ncpu_info="{INFO}"\n',
        "log": f"INFO nova.virt.libvirt.driver Instance launched has CPU info: {json.dumps(INFO)}",
    },
    json.dumps(LABELS): {
        "YAML": yaml.safe_dump(NODE),
        "JSON": json.dumps(NODE, indent=4),
        "YAML list": yaml.safe_dump({"kind": "List", "items": [NODE]}),
        "JSON list": json.dumps({"kind": "List", "items": [NODE]}),
        "describe": DESCRIBE,
        "show-labels": SHOW_LABELS,
    },
}
EACH_FORM = [
    pytest.param(clean, form, id=name)
    for clean, forms in FORMS.items()
    for name, form in forms.items()
]


@pytest.mark.parametrize(("clean", "form"), EACH_FORM)
def test_every_form_reads_like_the_clean_one(clean, form):
    assert parse_description(form) == parse_description(clean)


def test_both_of_libvirts_documents_can_share_a_file():
    both = text("rome", "capabilities"), text("rome")
    assert from_text("$ virsh domcapabilities\n".join(both)) == from_text(*both)


@pytest.mark.parametrize(
    ("data", "format"),
    [
        (
            {"inventory": {"cpu": {"model_name": "Intel(R) X", "flags": XEON.split()}}},
            Format.ironic,
        ),
        (
            {"facts": {"ansible_processor": ["0", "GenuineIntel"], "ansible_flags": XEON.split()}},
            Format.ansible,
        ),
    ],
)
def test_inventories_give_the_kernels_flags(data, format):
    host, whole = from_text(json.dumps(data)), from_text(LSCPU)
    assert (host.formats, host.vendor, host.own) == ((format,), "Intel", whole.own)


def kubevirt(**kinds):
    return {
        f"{kind.replace('_', '-')}.node.kubevirt.io/{name}": "true"
        for kind, names in kinds.items()
        for name in names
    }


def test_kubevirts_features_are_what_kvm_offers():
    real = from_text(text("cascadelake"), libvirt="11.3.0")
    labels = kubevirt(
        cpu_vendor=["Intel"], host_model_cpu=[real.host_model.model], cpu_feature=real.features
    )
    host = from_text(json.dumps(labels), libvirt="11.3.0")
    assert host.offered == real.offered
    assert guest_fits(host, real, HOST_MODEL).verdict is Verdict.clear
    assert guest_fits(host, from_text(text("broadwell")), HOST_MODEL).verdict is Verdict.blocked


def test_kubevirts_models_settle_what_nfd_leaves_open_and_rename_no_group():
    labels = kubevirt(host_model_cpu=["Broadwell"], cpu_model=["Haswell-noTSX"])
    before, after = from_text(json.dumps(LABELS)), from_text(json.dumps(LABELS | labels))
    assert "Haswell-noTSX" in usable_models(before).unknown
    assert "Haswell-noTSX" in usable_models(after).usable
    assert after.group_name == before.group_name
    # No label shows whether this host has the TSX of its model.
    alone = from_text(json.dumps(labels))
    assert check_startup(alone, custom("Broadwell"), nova=34).verdict is Verdict.unknown
    assert guest_fits(alone, alone, HOST_MODEL).verdict is Verdict.unknown


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lscpu(["가", "나", "다", "라", "마", "바"]), "LC_ALL=C lscpu"),
        (f"Architecture: arm64\n{CPUINFO}", "flags are those of x86"),
        (LSCPU.partition("stant_tsc")[0], "cut short after `con`"),
        (LSCPU.partition(" avx2")[0], "cut short after `bmi1`"),
        (SHOW_LABELS[:260] + "\n" + SHOW_LABELS[260:], "cut short or folded"),
        (yaml.safe_dump({"items": [NODE, json.loads(json.dumps(NODE))]}), "given twice"),
        (json.dumps({"items": [NODE, {"kind": "Node"}]}), "2 entries"),
        ("Name: c1\nLabels: kubernetes.io/hostname=c1\n  Architecture: amd64\n", "no CPU labels"),
        (table(HYPERVISOR | {"cpu_info": None}), "2.87"),
        ('c1 | SUCCESS => {"ansible_facts": {"ansible_processor": []}}', "ansible_flags"),
        ("CPU described in a.xml is incompatible with host CPU\n", "libvirt's verdict"),
        ("error: failed to connect to the hypervisor\n", "error message"),
        ("CPU model:  x86_64\nCPU(s):  8\n", "nodeinfo"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(content, cause):
    with pytest.raises(CpuInputError, match=cause):
        parse_description(content)


def test_flags_after_the_end_of_a_line_are_not_called_missing():
    host = from_text(LSCPU.partition(" pku")[0])
    assert host.own.possible & mask("avx512vnni")
    assert not host.own.possible & mask("hle")


def folded(content, width, indent=""):
    def pieces(line):
        rest = range(width, len(line), width - len(indent))
        return [line[:width], *(indent + line[at : at + width - len(indent)] for at in rest)]

    return "\n".join(piece for line in content.split("\n") for piece in pieces(line))


def test_a_line_of_flags_is_put_together_at_any_width():
    for width in range(40, 700, 7):
        for form in (
            folded(LSCPU, width),
            folded(LSCPU, width, " " * 22).replace(" \n", "\n"),
            LSCPU.replace(XEON, "\n".join(textwrap.wrap(XEON, width))),
        ):
            assert parse_description(form) == parse_description(LSCPU), form


@pytest.mark.parametrize(
    "whole",
    [
        pytest.param(CPUINFO, id="cpuinfo"),
        pytest.param(text("rome", "capabilities"), id="capabilities"),
        *(pytest.param(each.values[1], id=each.id) for each in EACH_FORM),
    ],
)
def test_a_cut_or_folded_file_is_refused_or_says_nothing_false(whole):
    truth, choose = from_text(whole), random.Random(14)
    longest = max(map(len, whole.split("\n")))
    for _ in range(60):
        width = choose.randint(40, longest + 40)
        for damaged in (
            whole[: choose.randrange(len(whole))],
            "\n".join(line[:width] for line in whole.split("\n")),
            folded(whole, width),
        ):
            try:
                host = from_text(damaged)
            except CpuInputError:
                continue
            assert not host.own.sure & ~truth.own.possible, damaged
            assert not truth.own.sure & ~host.own.possible, damaged
            for key in ("arch", "vendor", "signature", "family_model", "reported_model"):
                assert getattr(host, key) in (getattr(truth, key), None), damaged
            assert host.platform.kvm in (truth.platform.kvm, None), damaged
            assert host.platform.address_bits in (truth.platform.address_bits, None), damaged
