"""The manual's way from an installed wheel to a deployed fleet, with its pod settings."""

import re
import shlex
import shutil

import yaml

from tests.fleets import ROOT, SECRETS, host
from tests.lab.installing import install, run_uv

MANUAL = (ROOT / "docs/getting-started.md").read_text()
STEPS = "".join(re.search(r"\$ (novapool init .*?\n).*```sh\n(.*?)```", MANUAL, re.DOTALL).groups())
PODS = (ROOT / "docs/pods.md").read_text().partition("## Kubernetes settings")[2]


def test_a_new_project_deploys(new_stack, tmp_path):
    run_uv("build", "--wheel", "--out-dir", tmp_path, cwd=ROOT)
    install(tmp_path, *tmp_path.glob("*.whl"))
    stack = new_stack("fresh")
    stack.environment.pop("PYTHONPATH", None)
    shutil.rmtree(stack.folder)
    stack.folder.mkdir()

    steps = STEPS.replace("prod", "fresh")
    init, _, *pulumi, up = map(shlex.split, steps.splitlines())
    said = stack.finish(stack.start(*init[1:], program=[tmp_path / ".venv/bin/novapool"]))
    assert said.endswith("".join(f"  {line}\n" for line in steps.splitlines()[1:]))
    shutil.rmtree(tmp_path)  # The project must not need where novapool came from.
    install(stack.folder, "-r", "requirements.txt")
    for command in pulumi:
        value = [SECRETS[command[-1]]] if "--secret" in command else []
        stack.pulumi(*command[1:], *value)

    example = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PODS, re.DOTALL)[1])
    example["defaults"]["pod"]["resources"]["requests"] = {"cpu": "0.25", "memory": "0.125Gi"}
    example["pools"]["nfs"]["pod"]["resources"]["limits"]["memory"] = "2000M"
    stack.data = yaml.safe_load(stack.fleet_file.read_text())
    with stack.edit() as fleet:
        fleet |= example | {"defaults": fleet["defaults"] | example["defaults"]}
        fleet["defaults"]["vcpu_type"] = "Cascadelake-Server-noTSX"
        fleet["defaults"]["cpu_extra_flags"] = "-mpx"
    hosts = {"fresh-1": host(), "fresh-2": host(storage="nfs")}
    stack.fleet_file.with_name("hosts.yaml").write_text(yaml.dump(hosts))
    stack.provide_hosts().live.kubectl("create", "priorityclass", "compute", "--value=1000")

    pack = ("--policy-pack=policy", "--policy-pack-config=policy/fresh.json")
    assert "novapool@v" in stack.pulumi(*up[1:], "--yes", *pack)
    assert stack.live.running() == {
        "fresh-1": ["libvirt", "nova-compute-default"],
        "fresh-2": ["libvirt", "nova-compute-nfs"],
    }
    (pod,) = (p["spec"] for p in stack.live.objects("pods") if "-nfs-" in p["metadata"]["name"])
    assert pod["priority"] == 1000
    assert pod["containers"][0]["resources"] == {
        "requests": {"cpu": "250m", "memory": "128Mi"},
        "limits": {"cpu": "4", "memory": "2G"},
    }
    assert stack.changes() == []
    stack.live.kubectl("delete", "priorityclass", "compute")
