import json

import pytest

from novapool.cpu import (
    Catalogues,
    CpuInputError,
    Verdict,
    check_startup,
    identify,
    parse_description,
)
from novapool.cpu.catalogue import parse_release
from novapool.cpu.flags import names
from scripts.generate_catalogue import DATA, catalogue_text
from scripts.generate_example_cpus import FOLDER, example_files
from tests.cpu.examples import custom

BUILTIN = Catalogues.builtin()
MAP = """<cpus>
  <feature name='fpu'/><feature name='mpx'/><feature name='shiny'/>
  <model name='Old'><vendor name='Intel'/>
    <feature name='fpu'/><feature name='mpx' removed='yes'/></model>
  <model name='New'><model name='Old'/><feature name='shiny'/></model>
</cpus>"""


def write_map(folder, content=MAP, include="x86.xml"):
    index = f"<cpus><arch name='x86'><group><include filename='{include}'/></group></arch></cpus>"
    (folder / "index.xml").write_text(index)
    (folder / "x86.xml").write_text(content)
    return folder


@pytest.mark.parametrize(
    ("version", "chosen"),
    [
        ("9.0.0", [(9, 0)]),
        ("1:9.0.0-4+deb12u2", [(9, 0)]),
        ("8.0.0", [(9, 0)]),
        ("10.0.0-2ubuntu8.5", [(9, 0), (11, 3)]),
        ("11003000", [(11, 3)]),
        ("11.10", [(11, 3), (12, 9)]),
        ("13.1.0", [(12, 9)]),
    ],
)
def test_the_version_picks_the_catalogue(version, chosen):
    assert [each.release for each in BUILTIN.around(parse_release(version))] == chosen


def test_a_version_that_is_none():
    with pytest.raises(CpuInputError, match="not a libvirt version"):
        parse_release("latest")


def test_model_names():
    assert BUILTIN.canonical_model("epyc-ROME") == "EPYC-Rome"
    assert BUILTIN.canonical_model("Cascadelake") is None
    assert BUILTIN.suggest_models("Cascadelake")[0] == "Cascadelake-Server"
    assert BUILTIN.suggest_models("Sandy Bridge") == ["SandyBridge"]
    assert BUILTIN.suggest_models("Skylake-Sever")[0] == "Skylake-Server"
    assert BUILTIN.suggest_models("zzzz") == []


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("sse4_2", "sse4.2"),
        ("md_clear", "md-clear"),
        ("sse3", "pni"),
        ("pcidd", "pcid"),
        ("qq", None),
    ],
)
def test_flag_spellings(written, meant):
    assert not BUILTIN.knows_flag(written)
    assert BUILTIN.suggest_flag(written) == meant


def test_data_files_state_source_and_licence():
    for catalogue in BUILTIN.all:
        data = json.loads((DATA / f"{catalogue.label.replace(' ', '-')}.json").read_text())
        assert catalogue.label in data["source"]
        assert "LGPL-2.1-or-later" in data["licence"]


def test_a_fleets_own_map(tmp_path):
    own = Catalogues.from_cpu_map(write_map(tmp_path))
    assert names(own.definition("new").features) == ("fpu", "shiny")
    assert own.definition("New").vendor == "Intel"
    assert own.canonical_model("Nehalem") is None
    xml = "<cpu mode='custom'><model>Old</model><feature policy='require' name='hypervisor'/></cpu>"
    host = identify([parse_description(xml)], "10.0.0", own)
    assert check_startup(host, custom("Old"), nova=34).verdict is Verdict.clear
    assert check_startup(host, custom("New"), nova=34).missing == ("shiny",)
    assert json.loads(catalogue_text("1.0.0", tmp_path))["models"]["New"]["base"] == "Old"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"content": "<cpus>"}, "malformed"),
        ({"content": "<cpus/>"}, "no x86 model"),
        ({"content": MAP.replace("<model name='Old'/>", "<model name='X'/>")}, "inherits from X"),
        ({"content": MAP.replace("<feature name='mpx'/>", "")}, "does not define"),
        ({"include": "absent.xml"}, "cannot be read"),
        ({"include": "../x86.xml"}, "not a file of this folder"),
    ],
)
def test_a_bad_map(tmp_path, arguments, cause):
    with pytest.raises(CpuInputError, match=cause):
        Catalogues.from_cpu_map(write_map(tmp_path, **arguments))


def test_the_examples_are_what_the_script_writes():
    assert {path.name: path.read_text() for path in FOLDER.glob("*.xml")} == example_files()
