"""uv, and the virtual environments that hold the OpenStack services."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from lab.environment import CHECKOUT
from lab.errors import LabError
from lab.tools.cache import cached, digest, require_linux, run
from lab.tools.conda import conda_bin

UV = "0.13.15"
_REQUIREMENTS = CHECKOUT / "lab/hosted/requirements.txt"
_ZED_REQUIREMENTS = CHECKOUT / "lab/tools/zed/requirements.txt"


def uv() -> Path:
    def install(entry: Path) -> None:
        if importlib.util.find_spec("ensurepip") is None:
            raise LabError(
                f"{sys.executable} cannot create virtual environments. "
                "On Debian and Ubuntu, install the package python3-venv."
            )
        run(entry, [sys.executable, "-m", "venv", entry])
        run(entry, [entry / "bin/python", "-m", "pip", "install", f"uv=={UV}"])

    return cached(f"uv-{UV}", f"installing uv {UV}", install) / "bin/uv"


def uv_environment() -> dict[str, str]:
    """Has uv trust the certificates that the rest of the machine trusts."""
    return {"UV_SYSTEM_CERTS": "true", **os.environ}


def openstack_python() -> Path:
    """The interpreter that has Nova, Keystone, Placement and Glance installed."""
    key = f"openstack-py{sys.version_info.major}.{sys.version_info.minor}-{digest(_REQUIREMENTS)}"
    packages = ["--compile-bytecode", "-r", str(_REQUIREMENTS)]
    return environment(key, "Nova, Keystone, Placement and Glance", Path(sys.executable), packages)


def zed_python() -> Path:
    """The interpreter that has Zed's Nova installed, with the libraries of its day."""
    packages = ["--compile-bytecode", "-r", str(_ZED_REQUIREMENTS)]
    return environment(
        f"nova-zed-{digest(_ZED_REQUIREMENTS)}", "Zed's Nova", old_python(), packages
    )


def old_python() -> Path:
    """The last Python for which all of Zed's compiled dependencies have wheels."""
    return conda_bin("python-3.9", ["python=3.9"]) / "python"


def environment(key: str, holding: str, python: Path, packages: Sequence[str]) -> Path:
    """The interpreter of a cached environment. `packages` are arguments of `uv pip install`."""
    require_linux()

    def install(entry: Path) -> None:
        run(entry, [uv(), "venv", "--no-project", "--python", python, entry])
        command: list[str | Path] = [uv(), "pip", "install", f"--python={entry}/bin/python"]
        run(entry, [*command, *packages], cwd=entry, environment=uv_environment())

    return cached(key, f"installing {holding}", install) / "bin/python"
