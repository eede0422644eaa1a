import json

import pytest

from tests.cli.run import novapool
from tests.cpu.examples import ARM, CPUINFO, FOLDER

ICELAKE = [FOLDER / "icelake.capabilities.xml", FOLDER / "icelake.domcapabilities.xml"]


def run(*arguments):
    return novapool("cpu", *arguments)


def test_json():
    result = run(*ICELAKE, "--json")
    facts = json.loads(result.stdout)
    assert result.exit_code == 0
    assert (facts["vendor"], facts["group"], facts["level"]) == ("Intel", "intel-6-106-6", 4)
    assert "avx512vnni" in facts["features"]
    assert "Icelake-Server-noTSX" in facts["models"]["usable"]
    assert "Icelake-Server" not in facts["models"]["usable"]
    assert facts["models"]["unknown"] == []


def test_the_versions_change_the_answer():
    def models(*options):
        return json.loads(run(ICELAKE[1], "--json", *options).stdout)["models"]

    assert "Icelake-Server-noTSX" in models("--libvirt", "10.0.0")["unknown"]
    assert "Icelake-Server-noTSX" not in models("--libvirt", "9.0.0")["usable"]
    assert "Icelake-Server-noTSX" in models("--release", "Zed")["unknown"]


@pytest.mark.parametrize(
    ("content", "said"), [(CPUINFO, "virsh domcapabilities"), (ARM, "Only x86")], ids=["x86", "arm"]
)
def test_for_a_person(content, said, tmp_path):
    (tmp_path / "cpu").write_text(content)
    result = run(tmp_path / "cpu")
    assert result.exit_code == 0
    assert said in " ".join(result.stdout.split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.xml"], "absent.xml: cannot be read"),
        ([ICELAKE[0], FOLDER / "rome.domcapabilities.xml"], "not of one host"),
        ([*ICELAKE, "--libvirt", "new"], "not a libvirt version"),
        ([*ICELAKE, "--release", "yoga"], "unknown OpenStack release"),
        ([*ICELAKE, "--cpu-map", FOLDER], "no index.xml"),
    ],
)
def test_bad_input_exits_2(arguments, cause):
    result = run(*arguments, "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
