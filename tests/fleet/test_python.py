"""Fleets that are declared in Python."""

import asyncio
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pulumi
import pytest
import yaml
from pulumi.output import UNKNOWN
from pydantic import ValidationError
from typer.testing import CliRunner

import novapool
from novapool import (
    Certificates,
    ControlPlane,
    FleetSpec,
    Host,
    Images,
    Keystone,
    Lvm,
    MessageBus,
    Pool,
)
from novapool.cli.main import app
from novapool.fleet import FleetError, load_fleet, schema
from novapool.fleet.model import Model, given_values
from novapool.fleet.validation import models_below
from novapool.importers.discovery.store import Store
from novapool.importers.inventory import read_inventory
from novapool.readback.stack import load_facts
from novapool.resources import Deployment
from novapool.snapshot.record import Identity
from tests.cli.test_impact import Checkout
from tests.fleet.test_stored import FOLDERS
from tests.fleets import ROOT, host

(EXAMPLE,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/fleet-file.md").read_text(), re.S)
TWIN = """\
version: 1
openstack_release: "2025.1"
hosts: hosts.yaml
pools:
  default: {vcpu_type: host-model, live_migration_interface: eth1}
  epyc:
    match: {processor: amd-epyc}
    vcpu_type: EPYC-Rome
    live_migration_interface: bond1
    images: {backend: raw}
"""
HOSTS = {"cmp-1": host("rome", processor="amd-epyc"), "cmp-2": host()}


def write(folder, text=EXAMPLE):
    folder.mkdir(exist_ok=True)
    (folder / "hosts.yaml").write_text(yaml.dump(HOSTS))
    (folder / "fleet.py").write_text(text)
    return folder / "fleet.py"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def commit(checkout):
    checkout.git("add", ".")
    checkout.git("-c", "user.name=test", "-c", "user.email=test@example.net", "commit", "-m", "b")


def test_it_renders_what_its_yaml_twin_does(tmp_path):
    (tmp_path / "twin.yaml").write_text(TWIN)
    python, twin = run("render", write(tmp_path)), run("render", tmp_path / "twin.yaml")
    assert (python.exit_code, python.stdout) == (0, twin.stdout)
    assert "EPYC-Rome" in python.stdout


def as_python(value):
    if isinstance(value, Model):
        keys = ", ".join(f"{key}={as_python(item)}" for key, item in given_values(value).items())
        return f"novapool.{type(value).__name__.replace('FleetFile', 'FleetSpec')}({keys})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {as_python(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(as_python, value))}]" if isinstance(value, tuple) else repr(value)


def stored_as_python(folder):
    spec = load_fleet(folder / "fleet.yaml").spec
    return f"import datetime\nimport novapool\nfleet = {as_python(spec)}\n"


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_every_key_means_what_it_does_in_yaml(folder):
    names = {}
    exec(compile(stored_as_python(folder), folder / "fleet.py", "exec"), names)
    loaded = load_fleet(names["fleet"]).spec.model_dump(mode="json", exclude_unset=True)
    assert loaded == json.loads((folder / "loaded.json").read_text())


def test_the_names_are_the_loaders_models():
    assert novapool.Pool is schema.Pool
    assert issubclass(schema.FleetFile, novapool.FleetSpec)
    assert not hasattr(novapool, "Pol")
    assert "Pool" in dir(novapool)
    assert all(hasattr(novapool, name) for name in novapool.__all__)
    missing = {model.__name__ for model in models_below(FleetSpec)} - set(novapool.__all__)
    assert not missing, "export these from novapool/fleet/__init__.py"


@pytest.mark.lab
def test_mypy_takes_what_is_valid_and_finds_slips(tmp_path):
    """A list that fails here wants `Listed` or `CommaListed` as its type."""
    later = "from pulumi import Output\nfrom novapool import MessageBus\n"
    later += "def bus(hosts: Output[list[str]]) -> MessageBus: return MessageBus(hosts=hosts)"
    for index, text in enumerate([EXAMPLE, later, *map(stored_as_python, FOLDERS)]):
        (tmp_path / f"good{index}.py").write_text(text)
    slips = ["Pool(vcpu_typ='a')", "Images(backend='rwa')", "Pool(images=Pool())", "FleetSpec()"]
    slips += ["Pool(vcpu_type=1)", "Pool().vcpu_type.upper()"]
    (tmp_path / "bad.py").write_text("\n".join([EXAMPLE.partition("\n")[0], *slips]))
    # A user's project has none of our settings, and no plugin.
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "."]
    environment = os.environ | {"MYPYPATH": str(ROOT / "components")}
    said = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    errors = set(re.findall(r"^(\S+): error", said.stdout, re.M))
    assert errors == {f"bad.py:{line}" for line in range(2, 2 + len(slips))}, said.stdout


def test_nothing_imports_pulumi(tmp_path):
    program = f"""
import sys, novapool
assert "pydantic" not in sys.modules
from novapool.cli.main import app
app(["render", {str(write(tmp_path))!r}], standalone_mode=False)
assert "pulumi" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_all_problems_come_at_once_in_yamls_words(tmp_path):
    def broken(text):
        return text.replace("raw", "rwa").replace("2025.1", "2052.1").replace("match", "mach")

    (tmp_path / "twin.yaml").write_text(broken(TWIN))
    found = []
    for path in (write(tmp_path, broken(EXAMPLE)), tmp_path / "twin.yaml"):
        with pytest.raises(FleetError) as caught:
            load_fleet(path)
        found.append(caught.value.problems)
    assert [problem.message for problem in found[0]] == [problem.message for problem in found[1]]
    assert [str(problem.location) for problem in found[0]] == [
        f"{tmp_path}/fleet.py:{line}" for line in (4, 9, 12)
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("import json\njson.loads('')", "fleet.py:2: raised JSONDecodeError: Expecting value"),
        ("import sys\nsys.exit(0)", "fleet.py:2: raised SystemExit"),
        ("\nfleet = ('CANARY'", "fleet.py:2: not valid Python: '(' was never closed"),
        ("from novapool import Pol", "fleet.py:1: raised ImportError: cannot import name 'Pol'"),
        ("", "fleet.py: defines no `fleet`; write `fleet = FleetSpec(...)`"),
        ("fleet = {'a': 'CANARY'}", "`fleet` must be a FleetSpec, not dict"),
        (EXAMPLE.replace('Images(backend="raw")', "Pool()"), "images: must be Images, not Pool"),
        (EXAMPLE + "Pool('a')", "Pool takes its settings by name"),
        (EXAMPLE + "Pool(cell='CANARY !')", "fleet.py:16: cell: must be letters"),
        (EXAMPLE.replace('"hosts.yaml"', '"no.yaml"'), "fleet.py:5)"),
        (EXAMPLE.replace('hosts="hosts.yaml",', ""), "fleet.py:3: hosts: is required"),
        (EXAMPLE + "fleet = fleet.model_copy(update={'nam': 'a'})", "nam: unknown key; did you"),
        (EXAMPLE + "fleet.pools['Bad'] = Pool()", "pools.Bad: must be up to 50 lower-case"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_file_that_gives_no_fleet_exits_with_2(tmp_path, text, said):
    result = run("check", write(tmp_path, text))
    assert (result.exit_code, said in result.stderr) == (2, True), result.stderr
    assert "CANARY" not in result.output


def test_a_call_in_a_program_raises_at_once():
    said = r"Images at .*test_python\.py:\d+\nbackend\n .* did you mean 'raw'"
    with pytest.raises(ValidationError, match=said):
        Images(backend="rwa")
    with pytest.raises(ValidationError, match="must be Images, not Lvm"):
        Pool(images=Lvm())
    with pytest.raises(ValidationError, match="holds no secrets") as caught:
        Keystone(auth_url="https://k", password="CANARY")
    assert "CANARY" not in str(caught.value)


def test_none_is_no_block_but_overrides_a_value():
    assert Certificates(cert_manager=None, secret="pki").cert_manager is None
    assert Pool(cell=None).model_fields_set == {"cell"}


def test_version_stays_required_in_yaml(tmp_path):
    write(tmp_path)
    (tmp_path / "twin.yaml").write_text(TWIN.removeprefix("version: 1\n"))
    assert "version: is required" in run("check", tmp_path / "twin.yaml").stderr


def test_a_finding_points_into_the_module_that_caused_it(tmp_path):
    pools = "from novapool import Pool\nOLD = Pool(\n  vcpu_type='EPYC-Milan',\n)\nprint('hello')"
    (tmp_path / "pools.py").write_text(pools)
    text = EXAMPLE.replace('Pool(vcpu_type="host-model", live_migration_interface="eth1")', "OLD")
    path = write(tmp_path, f"from pools import OLD\n{text}")
    assert str(load_fleet(path).locate("pools", "default", "vcpu_type")) == f"{tmp_path}/pools.py:3"
    result = run("check", path, "--json")
    assert "cpu-startup" in [finding["rule"] for finding in json.loads(result.stdout)["findings"]]
    assert "pools" not in sys.modules
    assert not (tmp_path / "__pycache__").exists()


def test_paths_are_relative_to_the_declaring_file(tmp_path):
    fleet = runpy.run_path(str(write(tmp_path)))["fleet"]
    assert load_fleet(fleet).hosts.keys() == HOSTS.keys()
    assert fleet.model_dump(warnings="error")["hosts"] == "hosts.yaml"
    assert load_fleet(fleet.model_copy(update={"name": "other"})).hosts.keys() == HOSTS.keys()
    cpu = Path("../../stacks/cpus/rome.domcapabilities.xml")
    assert "a" in load_fleet(FleetSpec(openstack_release="zed", hosts={"a": Host(cpu=cpu)})).cpus


def test_the_importers_and_the_policy_pack_read_it(tmp_path):
    assert Store.open(write(tmp_path)).path == tmp_path / "hosts.yaml"
    assert read_inventory(tmp_path / "fleet.py", (), []).keys() == HOSTS.keys()
    facts = load_facts({"file": "fleet.py"}, tmp_path)
    assert (facts.from_fleet_file, facts.plan.hosts["cmp-1"].pool) == (True, "epyc")


@pytest.mark.parametrize("home", ["site", ".", "lib"])
def test_impact_runs_a_revision_with_its_own_modules(tmp_path, home, monkeypatch):
    checkout = Checkout(tmp_path)
    write(tmp_path / "site", "from shared import NIC\n" + EXAMPLE.replace('"bond1"', "NIC"))
    (tmp_path / home).mkdir(exist_ok=True)
    (tmp_path / home / "shared.py").write_text("NIC = 'bond1'\n")
    commit(checkout)
    checkout.replace(f"{home}/shared.py", "bond1", "bond2")
    monkeypatch.syspath_prepend(tmp_path / "lib")
    done = checkout.novapool("impact", "HEAD", "site/fleet.py", "--json")
    assert json.loads(done.stdout)["restarts"] == {"nova-compute": ["cmp-1"], "libvirt": []}


def test_a_stack_that_goes_from_yaml_to_python_is_compared_with_its_yaml(tmp_path, monkeypatch):
    checkout = Checkout(tmp_path)
    write(tmp_path / "site").unlink()
    (tmp_path / "site/fleet.yaml").write_text(TWIN)
    commit(checkout)
    write(tmp_path / "site")
    (tmp_path / "stacks/Pulumi.site.yaml").write_text("config: {novapool:fleet: site/fleet.py}")
    monkeypatch.chdir(tmp_path)
    result = run("preview", "site", "--impact-only")
    same = run("impact", "site/fleet.yaml", "site/fleet.yaml", "--markdown").stdout
    assert same.strip().splitlines()[-1] in result.stdout
    write(tmp_path / "site", "1 / 0")
    commit(checkout)
    write(tmp_path / "site")
    assert "HEAD:site/fleet.py:1: raised Zero" in run("impact", "HEAD", "site/fleet.py").stderr


@pytest.fixture
def output():
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    yield pulumi.Output.from_input
    loop.run_until_complete(asyncio.sleep(0.01))
    asyncio.set_event_loop(None)
    loop.close()


def with_endpoints(hosts, url):
    plane = ControlPlane(message_bus=MessageBus(hosts=hosts), keystone=Keystone(auth_url=url))
    return FleetSpec(openstack_release="2025.1", hosts={}, control_plane=plane)


def prepared(fleet):
    # A stack keeps its identity in its state, and no engine runs here.
    with patch("novapool.resources.deployment.remembered", return_value=(Identity("stack"), None)):
        deployment = Deployment.prepare(fleet, kubernetes=None, openstack=None)
    return deployment.plan.fleet.spec.control_plane


def test_endpoints_may_be_outputs(output):
    plain = with_endpoints(["a", "b:5672"], "https://k/v3").control_plane
    for hosts in (output(["a", "b:5672"]), ["a", output("b:5672")], output("a, b:5672")):
        fleet = with_endpoints(hosts, output("https://k/v3"))
        assert prepared(fleet) == prepared(load_fleet(fleet)) == plain
    offline = load_fleet(fleet).spec.control_plane
    assert offline.keystone.auth_url == "https://keystone-auth-url.output.invalid"


def test_a_stand_in_serves_only_in_a_preview(output, monkeypatch):
    fleet = with_endpoints(output(UNKNOWN), output("https://k/v3"))
    with pytest.raises(pulumi.RunError, match=r"message_bus\.hosts\.0: is still not known"):
        prepared(fleet)
    monkeypatch.setattr(pulumi.runtime, "is_dry_run", lambda: True)
    plane = prepared(fleet)
    assert plane.message_bus.hosts == ("message-bus-hosts-0.output.invalid",)
    assert plane.keystone.auth_url == "https://k/v3"


def test_an_endpoints_value_is_checked(output):
    for url, said in (
        (output("https://a:CANARY@k"), "must be an http or https URL"),
        (pulumi.Output.secret("https://CANARY"), "is a secret Output"),
    ):
        at = r"test_python\.py:\d+: control_plane\.keystone\.auth_url"
        with pytest.raises(pulumi.RunError, match=f"{at}: {said}") as caught:
            prepared(with_endpoints("a", url))
        assert "CANARY" not in str(caught.value)


def test_an_output_that_the_plan_needs_is_refused(output):
    taken = set()
    for model in models_below(FleetSpec):
        for key in model.model_fields:
            try:
                model(**{key: output("a")})
            except ValidationError as error:
                if "cannot be a Pulumi Output" in str(error):
                    continue
            taken.add(f"{model.__name__}.{key}")
    assert taken == {
        "MessageBus.hosts",
        "Keystone.auth_url",
        "ServiceEndpoint.endpoint",
        "ServiceWithUser.endpoint",
    }


def test_an_output_within_a_value_is_refused(output):
    for keys in ({"match": {"a": output("a")}}, {"nova_conf": {"a": {"b": output("a")}}}):
        with pytest.raises(ValidationError, match="cannot be a Pulumi Output"):
            Pool(**keys)
    with pytest.raises(ValidationError, match="formatted as text"):
        Keystone(auth_url=f"https://{output('a')}/v3")
