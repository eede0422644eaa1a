import json
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
import yaml

from novapool.cloud.project import ProjectStack
from novapool.fleet import load_fleet
from tests.cli.run import novapool
from tests.fleet.files import write
from tests.fleets import ROOT


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def origin(monkeypatch):
    """novapool seems installed from git, so that `init` packs no wheel. Clear it for the truth."""
    origin = {"url": "https://git.example/a.git", "vcs_info": {"vcs": "git", "commit_id": "c0"}}
    read = metadata.PathDistribution.read_text

    def read_text(self, name):
        return json.dumps(origin) if origin and name == "direct_url.json" else read(self, name)

    monkeypatch.setattr(metadata.PathDistribution, "read_text", read_text)
    return origin


def run(*arguments, exit_code=0):
    result = novapool(*arguments)
    assert result.exit_code == exit_code, result.output
    return result.output


def tree():
    return {str(p): p.read_bytes() if p.is_file() else None for p in Path().rglob("*")}


def test_a_new_project_is_this_one_with_an_empty_fleet():
    run("init")
    for name in ("__main__.py", "policy/__main__.py", "policy/PulumiPolicy.yaml"):
        assert Path(name).read_text() == (ROOT / name).read_text()
    ours, new = (yaml.safe_load((each / "Pulumi.yaml").read_text()) for each in (ROOT, Path()))
    assert new == ours
    fleet = ProjectStack("dev").fleet_file()
    assert "0 hosts: 0 errors" in run("check", str(fleet))
    assert json.loads(Path("policy/dev.json").read_text())["facts"]["file"] == str(fleet)
    for file in fleet.parent.iterdir():
        assert (file.parent / file.read_text().split("$schema=")[1].split()[0]).is_file()


def test_options_reach_the_fleet_as_text():
    keystone = "https://k.example/v3#a'b\"&<"
    options = ["--release=Zed", "--message-bus=a, [2001:db8::1]:5671", f"--keystone={keystone}"]
    assert "cd 'a b'" in run("init", "EU_1.0", "--dir=a b", "--project=1.10", *options)
    fleet = load_fleet(ProjectStack("EU_1.0", Path("a b")).fleet_file())
    assert (fleet.name, fleet.release.name) == ("eu-1-0", "zed")
    assert fleet.spec.control_plane.message_bus.hosts == ("a", "[2001:db8::1]:5671")
    assert fleet.spec.control_plane.keystone.auth_url == keystone


def test_a_second_stack_adds_only_its_own_files():
    run("init")
    before = tree()
    assert "pulumi install" not in run("init", "prod")
    added = {name for name, data in tree().items() - before.items() if data}
    stacks = {"stacks/Pulumi.prod.yaml", "stacks/prod/fleet.yaml", "stacks/prod/hosts.yaml"}
    assert added == {"policy/prod.json", *stacks}


def test_someone_elses_project_keeps_its_ways():
    write(Path(), "name: infra\nruntime: python\n", "Pulumi.yaml")
    run("init", "a")
    assert ProjectStack("a").fleet_file() == Path("stacks/a/fleet.yaml")
    assert not Path("policy").exists()
    settings = write(Path(), "encryptionsalt: v1\n", "Pulumi.b.yaml")
    assert "pulumi config set fleet stacks/b/fleet.yaml" in run("init", "b")
    assert settings.read_text() == "encryptionsalt: v1\n"


@pytest.mark.parametrize(
    ("present", "arguments", "said"),
    [
        ("requirements.txt", [], "requirements.txt: exists"),
        ("stacks/dev/hosts.yaml", [], "hosts.yaml: exists"),
        ("stacks", [], "stacks: cannot be written"),
        ("Pulumi.yaml", [], "names no project"),
        ("x", [f"--dir={'a' * 300}"], "too long"),
        ("x", ["../up"], "STACK: must be"),
        ("x", ["a" * 31], "name: must be up to 30"),
        ("x", ["--release=yoga"], "unknown OpenStack release"),
        ("x", ["--keystone=https://u:CANARY@k/v3"], "without credentials"),
        ("x", ["--source=git+https://u:CANARY@git.example/a"], "without a password"),
        ("x", ["--source=novapool"], "must be a git+ or wheel URL"),
    ],
)
def test_a_refusal_changes_nothing(present, arguments, said):
    write(Path(), "mine", present)
    before = tree()
    output = run("init", *arguments, exit_code=2)
    assert said in output
    assert "CANARY" not in output
    assert tree() == before


@pytest.mark.parametrize(
    ("url", "required"),
    [
        ("https://token@git.example/a.git", "novapool[policy] @ git+https://git.example/a.git@c0"),
        ("ssh://git@git.example/a.git", "novapool[policy] @ git+ssh://git@git.example/a.git@c0"),
        ("file:///home/me/novapool", "./vendor/novapool-"),
    ],
)
def test_the_requirement_follows_the_installation(origin, url, required):
    origin["url"] = url
    run("init")
    assert Path("requirements.txt").read_text().startswith(required)
    assert Path("vendor").exists() == required.startswith(".")


def test_an_editable_install_is_packed_with_its_data(origin):
    origin.clear()
    run("init")
    (wheel,) = Path("vendor").iterdir()
    names = zipfile.ZipFile(wheel).namelist()
    assert "novapool/fleet/nova_options/options.json" in names
    assert not [name for name in names if name.endswith((".pyc", ".pth"))]


@pytest.mark.parametrize(
    ("stack", "required"),
    [("prod", True), ("EU-Production2", True), ("dev", False), ("products", False)],
)
def test_the_pack_demands_digests_in_production(stack, required):
    run("init", stack)
    config = json.loads(Path(f"policy/{stack}.json").read_text())
    assert config["image-unpinned"] == {"require_digest": required}
