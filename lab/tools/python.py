"""uv, and the virtual environment that holds the OpenStack services."""

import importlib.util
import os
import sys
from pathlib import Path

from lab.environment import CHECKOUT
from lab.errors import LabError
from lab.tools.cache import cached, digest, require_linux, run

UV = "0.13.15"
_REQUIREMENTS = CHECKOUT / "lab/hosted/requirements.txt"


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
    require_linux()

    def install(entry: Path) -> None:
        run(entry, [uv(), "venv", "--no-project", "--python", sys.executable, entry])
        target = f"--python={entry}/bin/python"
        run(
            entry,
            [uv(), "pip", "install", target, "--compile-bytecode", "-r", _REQUIREMENTS],
            cwd=entry,
            environment=uv_environment(),
        )

    key = f"openstack-py{sys.version_info.major}.{sys.version_info.minor}-{digest(_REQUIREMENTS)}"
    return cached(key, "installing Nova, Keystone, Placement and Glance", install) / "bin/python"
