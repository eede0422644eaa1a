import codecs
import json
import textwrap
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from novapool.cpu import CpuInputError, Format, parse_description, read_description
from novapool.cpu.files import MAX_BYTES
from tests.cpu.examples import ARM, CPUINFO, FLAGS, from_text, text

LSCPU_FIELDS = {
    "Architecture": "x86_64",
    "Vendor ID": "GenuineIntel",
    "CPU family": "6",
    "Model": "79",
    "Stepping": "1",
    "Flags": FLAGS,
}
LSCPU = "".join(f"{key + ':':20}{value}\n" for key, value in LSCPU_FIELDS.items())
LSCPU_ROWS = [{"field": f"{key}:", "data": value} for key, value in LSCPU_FIELDS.items()]
CPU_INFO = {"arch": "x86_64", "model": "Westmere", "vendor": "Intel", "features": ["pcid", "vmx"]}
LABELS = {
    f"feature.node.kubernetes.io/cpu-{key}": value
    for key, value in {
        "cpuid.AVX": "true",
        "cpuid.AESNI": "true",
        "cpuid.IBPB": "true",
        "model.vendor_id": "Intel",
    }.items()
}
HOST_CPU = "<cpu>\n<arch>x86_64</arch><model>Nehalem</model><feature name='vmx'/>\n</cpu>"
GUEST_CPU = "<cpu mode='custom'><model>Nehalem</model><feature policy='require' name='{}'/></cpu>"

SAMPLES = {
    Format.domcapabilities: text("rome"),
    Format.capabilities: text("rome", "capabilities"),
    Format.host_cpu: HOST_CPU,
    Format.hypervisor_cpu: GUEST_CPU.format("hypervisor"),
    Format.guest_cpu: GUEST_CPU.format("monitor"),
    Format.cpu_info: json.dumps(CPU_INFO, indent=1),
    Format.cpuinfo: CPUINFO,
    Format.lscpu: LSCPU,
    Format.nfd: "".join(f" {key}={value}\n" for key, value in LABELS.items()),
    Format.kubevirt: "host-model-cpu.node.kubevirt.io/Nehalem=true\nkubernetes.io/os=linux\n",
    Format.ironic: json.dumps({"cpu": {"model_name": "Intel Xeon", "flags": FLAGS.split()}}),
    Format.ansible: json.dumps({"ansible_processor": ["Intel"], "ansible_flags": FLAGS.split()}),
}
SAVED_AS = {
    "bom": lambda s: codecs.BOM_UTF8 + s.encode(),
    "crlf": lambda s: s.replace("\n", "\r\n").encode(),
    "utf-16": lambda s: s.encode("utf-16"),
    "utf-16-le": lambda s: s.encode("utf-16-le"),
    "utf-16-be": lambda s: s.encode("utf-16-be"),
    "prompts": lambda s: f"[root@c1 ~]# cat f | grep -A99 '<cpu>'\n{s}\nroot@c1:~# ".encode(),
    "colours": lambda s: f"\x1b[32m$\x1b[0m cat f\n{s}\nlogout\n".encode(),
}


@pytest.mark.parametrize("how", SAVED_AS)
@pytest.mark.parametrize("format", Format)
def test_files_as_people_save_them(format, how, tmp_path):
    path = tmp_path / "cpu"
    path.write_bytes(SAVED_AS[how](SAMPLES[format]))
    assert read_description(path) == parse_description(SAMPLES[format])
    assert read_description(path).format is format


@pytest.mark.parametrize(
    ("plain", "other"),
    [
        (LSCPU, json.dumps({"lscpu": LSCPU_ROWS})),
        (LSCPU, json.dumps({"lscpu": [{**LSCPU_ROWS[0], "children": LSCPU_ROWS[1:]}]})),
        (LSCPU, LSCPU.replace(FLAGS, f"\n{' ' * 20}".join(textwrap.wrap(FLAGS, 60)))),
        (
            LSCPU,
            LSCPU.replace(
                FLAGS, f"\n{' ' * 20}".join(FLAGS[i : i + 57].rstrip() for i in range(0, 999, 57))
            ),
        ),
        (json.dumps(CPU_INFO), json.dumps(json.dumps(CPU_INFO))),
        (json.dumps(CPU_INFO), json.dumps({"hypervisor": {"cpu_info": json.dumps(CPU_INFO)}})),
        (json.dumps(CPU_INFO), json.dumps(CPU_INFO | {"topology": {"cores": 64}})),
        (SAMPLES[Format.nfd], json.dumps(LABELS)),
        (SAMPLES[Format.nfd], json.dumps({"kind": "Node", "metadata": {"labels": LABELS}})),
        (SAMPLES[Format.nfd], ",".join(f"{key}={value}" for key, value in LABELS.items())),
        (SAMPLES[Format.nfd], "".join(f'  {key}: "{value}"\n' for key, value in LABELS.items())),
        (CPUINFO, f"{CPUINFO}\n{CPUINFO.replace('2200', '900')}"),
        (HOST_CPU, f"<?xml version='1.0' encoding='UTF-16'?>{HOST_CPU}"),
        (
            text("rome", "capabilities"),
            text("rome", "capabilities").replace("<host>", "<host><uuid>1</uuid>"),
        ),
    ],
    ids=lambda _: "",
)
def test_only_the_cpu_content_counts(plain, other):
    assert parse_description(other) == parse_description(plain)
    assert hash(parse_description(other)) == hash(parse_description(plain))


def test_kernel_names_become_libvirts():
    features = from_text(CPUINFO).features
    assert {"sse4.2", "pclmuldq", "md-clear", "ds", "lahf_lm", "spec-ctrl"} <= features
    assert not {"ibrs", "ibpb", "vnmi", "avx512f", "constant-tsc"} & features
    on_amd = from_text(CPUINFO.replace("GenuineIntel", "AuthenticAMD")).features
    assert {"ibrs", "ibpb", "amd-stibp"} <= on_amd
    assert not {"spec-ctrl", "ssbd"} & on_amd


def test_a_flag_that_one_processor_lacks_does_not_count():
    assert "avx2" not in from_text(f"{CPUINFO}\n{CPUINFO.replace(' avx2', '')}").features


def test_a_null_label_is_no_value():
    labels = LABELS | {"feature.node.kubernetes.io/cpu-model.vendor_id": None}
    assert parse_description(json.dumps(labels)).vendor is None


def test_microcode_is_the_same_from_libvirt_and_the_kernel():
    assert from_text(text("broadwell", "capabilities")).microcode == "0xb000040"
    assert from_text(CPUINFO).microcode == "0xb000040"


@pytest.mark.parametrize(
    "sample", [ARM, "processor : 0\nFeatures : fp asimd\nCPU implementer : 0x41\nCPU part : 0xd0c"]
)
def test_other_architectures_are_read(sample):
    assert parse_description(sample).arch == "aarch64"


@pytest.mark.parametrize(
    ("content", "cause", "line"),
    [
        ("", "empty", None),
        ("hello", "not a CPU description", None),
        ("$ virsh capabilities\n<capabilities>\n<host>\n</cpu>", "malformed", 4),
        (f"{HOST_CPU}\n{HOST_CPU}", "second description", 4),
        (f"<domain type='kvm'>\n{HOST_CPU}</domain>", "guest's XML", 1),
        ("<cpu mode='host-model'/>", "guest's setting", None),
        ("<network/>", "found <network>", None),
        ('{"features": ["a"],\n}', "malformed", 2),
        ('{"features": [], "features": ["aes"]}', "given twice", None),
        (r'{"features": [], "arch": "aarch64", "model": "\ud800"}', "half of a character", None),
        ('{"features": [1]}', "not the name of a CPU flag", None),
        ('{"hypervisor": {"hypervisor_hostname": "c1"}}', "2.88", None),
        (json.dumps([CPU_INFO, CPU_INFO]), "2 entries", None),
        (SAMPLES[Format.nfd] * 2, "given twice", 5),
        (CPUINFO + CPUINFO.replace("79", "85"), "differ in their model", 13),
        (CPUINFO[:150], "cut short", 8),
        (CPUINFO.replace(": 6", ": six"), "not a number", None),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_bad_input_is_named_with_its_place(content, cause, line, tmp_path):
    path = tmp_path / "cpu"
    path.write_text(content)
    with pytest.raises(CpuInputError, match=cause) as raised:
        read_description(path)
    assert (raised.value.path, raised.value.line) == (path, line)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: "<!DOCTYPE c [<!ENTITY a 'x'><!ENTITY b '&a;&a;'>]>\n<cpu>&b;</cpu>", "DTD"),
        (lambda: f"<cpu>{'<a>' * 5000}{'</a>' * 5000}</cpu>", "nested"),
        (lambda: f"<cpu>{'<a/>' * 300_000}</cpu>", "tags"),
        (lambda: '{"a":' * 100 + "1" + "}" * 100, "nested"),
        (lambda: '{"a":' * 100_000, "nested"),
        (lambda: json.dumps({"features": [f"f{n}" for n in range(3000)]}), "flags"),
        (lambda: "x" * (MAX_BYTES + 1), "16 MiB"),
        (lambda: "<!--" * 500_000, "XML"),
    ],
)
def test_input_past_the_limits_is_refused_at_once(make, cause, tmp_path):
    path = tmp_path / "cpu"
    path.write_text(make())
    started = time.process_time()
    with pytest.raises(CpuInputError, match=cause):
        read_description(path)
    assert time.process_time() - started < 1


def test_a_missing_file_or_a_folder(tmp_path):
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(CpuInputError, match="cannot be read"):
            read_description(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"a\ncaf\xe9\n", "line 2 is not valid UTF-8"), (b"\x7fELF\0\0\0\0", "not a CPU description")],
)
def test_bytes_that_are_no_text(content, cause, tmp_path):
    (tmp_path / "cpu").write_bytes(content)
    with pytest.raises(CpuInputError, match=cause):
        read_description(tmp_path / "cpu")


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(sorted(SAMPLES.values())), st.data())
def test_damaged_files_are_read_or_refused(sample, data):
    start = data.draw(st.integers(0, len(sample)))
    damage = data.draw(st.text("<>/{}[]\"':=\n a0", max_size=4))
    try:
        host = from_text(sample[:start] + damage + sample[start + data.draw(st.integers(0, 40)) :])
    except CpuInputError as error:
        outcome = error.message
    else:
        outcome = host.group_name
    assert outcome
