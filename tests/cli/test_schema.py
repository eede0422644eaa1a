import json

import pytest
import yaml
from jsonschema import Draft7Validator
from typer.testing import CliRunner

from novapool.cli.main import app
from tests.fleet.files import HEAD, load, problems
from tests.fleet.test_manual import EXAMPLES
from tests.fleets import ROOT

START = HEAD + "hosts: {}\n"
STACK_FILES = sorted((ROOT / "stacks").glob("*/*.yaml"))
STORED_FILES = sorted((ROOT / "tests" / "fleet" / "stored").glob("*/*.yaml"))


def committed(kind):
    return (ROOT / "schema" / f"{kind}.schema.json").read_text()


def accepts(kind, text):
    # As an editor sees it: numbers and booleans are typed, and dates are text.
    data = json.loads(json.dumps(yaml.safe_load(text), default=str))
    return Draft7Validator(json.loads(committed(kind))).is_valid(data)


@pytest.mark.parametrize(("arguments", "kind"), [([], "fleet"), (["hosts"], "hosts")])
def test_the_committed_schema_is_current_and_valid(arguments, kind):
    printed = CliRunner().invoke(app, ["schema", *arguments]).stdout
    assert printed == committed(kind), "run scripts/generate_schema.py"
    Draft7Validator.check_schema(json.loads(printed))


@pytest.mark.parametrize("path", STACK_FILES + STORED_FILES, ids=lambda p: "/".join(p.parts[-2:]))
def test_shipped_files_are_accepted(path):
    assert accepts(path.stem, path.read_text())


def test_the_manuals_example_is_accepted():
    assert accepts("fleet", EXAMPLES[0])


def test_the_stacks_name_their_schema():
    assert STACK_FILES
    for path in STACK_FILES:
        named = path.read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema=")
        assert (path.parent / named).read_text() == committed(path.stem)


@pytest.mark.parametrize(
    "text",
    [
        START.replace("version: 1", 'version: "1"'),
        START + "x-anything: [1, 2]",
        START + "defaults:\npools:\nzones:\nwaivers:",
        START + "defaults: {vcpu_type: Haswell, cpu_extra_flags: -hle}",
        START + "defaults: {vcpu_type: 'Haswell, Broadwell', cpu_extra_flags: [pcid, 'a,b']}",
        START + "defaults: {vcpu_type: [486], cell: 1, rollout: {max_unavailable: 2}}",
        START + "defaults: {images: {backend: LVM}, earlier: {vcpu_type: host-model}}",
        START + "defaults: {live_migration_ip_version: '6', skip_cpu_compare_on_dest: 'No'}",
        START + "pools: {default: , a: {match: {b: true, c: 8.10, d: }}}",
        START + "timeouts: {rollout: '60'}",
        HEAD + "hosts: {a: , b: {versions: {qemu: 8.10, kernel: 6.8, microcode: 0x830107a}}}",
    ],
)
def test_the_schema_accepts_what_the_loader_accepts(tmp_path, text):
    load(tmp_path, text)
    assert accepts("fleet", text)


@pytest.mark.parametrize(
    "text",
    [
        HEAD,
        HEAD + "hosts:",
        HEAD + "hosts: {a: {lables: {}}}",
        START.replace("version: 1", "version: 2"),
        START + "pols: {}",
        START + "pools: {a: {vcpu_typ: Haswell}}",
        START + "pools: {Not_A_Name: {}}",
        START + "defaults: {images: {backend: cehp}}",
        START + "defaults: {images: {ceph: {fsid: abc}}}",
        START + "defaults: {earlier: {vcpu_type: Haswell, flags: pcid}}",
        START + "defaults: {volumes: {iscsi: maybe}}",
        START + "timeouts: {rollout: 0}",
    ],
)
def test_the_schema_refuses_what_the_loader_refuses(tmp_path, text):
    assert problems(tmp_path, text)
    assert not accepts("fleet", text)


def test_the_hosts_schema_refuses_misspelt_keys():
    assert accepts("hosts", "hosts: {a: {labels: {b: c}}}")
    assert not accepts("hosts", "a: {lables: {b: c}}")
    assert not accepts("hosts", "a: {versions: {qemuu: 8}}")
