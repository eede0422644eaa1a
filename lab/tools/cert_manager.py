"""cert-manager's controllers, built from the Go module in lab/cert_manager."""

from pathlib import Path

from lab.environment import CHECKOUT
from lab.tools import go
from lab.tools.cache import cached

_PROGRAM = "cert-manager"


def cert_manager_program() -> Path:
    module = CHECKOUT / "lab/cert_manager"

    def install(entry: Path) -> None:
        entry.mkdir()
        go.build(entry, module, ".", entry / _PROGRAM, {})

    key = f"cert-manager-{go.module_digest(module)}"
    return cached(key, "building cert-manager's controllers (once)", install) / _PROGRAM
