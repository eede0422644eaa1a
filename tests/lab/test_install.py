"""The package works when installed elsewhere, from a wheel and from git."""

import shutil
import subprocess
import sys

import pytest

from lab.tools.python import uv, uv_environment
from tests.fleets import ROOT, host

PROGRAM = """\
import pulumi
from novapool.resources import ComputeFleet, ComputeFleetArgs

config = pulumi.Config()
names = ("message_bus_password", "keystone_password")
secrets = {name: config.require_secret(name) for name in names}
args = ComputeFleetArgs(fleet=config.require("fleet"), secrets=secrets, protect=False)
fleet = ComputeFleet("mine", args)
pulumi.export("hosts", fleet.pools["default"].hosts)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("novapool-*.whl"))


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """One environment for both routes."""
    folder = tmp_path_factory.mktemp("installed") / "venv"
    run(sys.executable, "-m", "venv", folder)
    return folder


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_package_checks_and_deploys(new_stack, venv, tmp_path, route):
    source = wheel(tmp_path) if route == "wheel" else f"git+{ROOT.as_uri()}"
    pip = (venv / "bin/python", "-m", "pip")
    run(*pip, "uninstall", "--yes", "novapool")
    pinned = ("--constraint", ROOT / "requirements.txt", source)
    if route == "wheel":  # It brings the dependencies, for which pip would take a minute.
        run(uv(), "pip", "install", "--python", venv / "bin/python", *pinned, env=uv_environment())
    else:
        run(*pip, "install", *pinned)
    where = run(venv / "bin/python", "-c", "import novapool; print(novapool.__file__)", cwd="/")
    assert where.startswith(str(venv))

    stack = new_stack(route).declare({f"{route}-1": host()}).init().provide_hosts()
    assert "0 errors" in run(venv / "bin/novapool", "check", stack.fleet_file, cwd=tmp_path)

    (stack.folder / ".venv").unlink()
    (stack.folder / ".venv").symlink_to(venv)
    (stack.folder / "__main__.py").write_text(PROGRAM)
    # A consumer's own `components` must not hide anything of ours.
    shutil.copytree(tmp_path, stack.folder / "components")
    # Credentials from OS_* variables, where the other tests use clouds.yaml.
    del stack.environment["OS_CLOUD"], stack.environment["OS_CLIENT_CONFIG_FILE"]
    stack.environment |= stack.lab.os_environment()
    stack.up()

    assert stack.live.running() == {f"{route}-1": ["libvirt", "nova-compute-default"]}
    assert stack.live.aggregates()["pool-default"] == [f"{route}-1"]
    state = stack.pulumi("stack", "export")
    assert stack.environment["OS_PASSWORD"] not in state
    assert stack.environment["KUBECONFIG"] not in state
    stack.destroy()
