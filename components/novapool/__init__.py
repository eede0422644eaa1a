"""OpenStack compute pools on Kubernetes, as a Pulumi program that knows its CPUs.

`FleetSpec`, `Pool`, `Images` and the other names of `novapool.fleet` can be imported from here.
They are loaded on first use, so that a command that reads no fleet does not wait for them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from novapool.fleet import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # `from novapool import cpu` asks here too, before it looks for a package.
        if _is_exported(name) and hasattr(fleet := import_module("novapool.fleet"), name):
            return getattr(fleet, name)
        if name == "__all__":
            return list(filter(_is_exported, dir(import_module("novapool.fleet"))))
        raise AttributeError(f"module 'novapool' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__getattr__("__all__")]

    def _is_exported(name: str) -> bool:
        return name[:1].isupper() or name in ("fleet_from_data", "load_fleet")
