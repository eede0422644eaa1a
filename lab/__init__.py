"""Real Pulumi, Kubernetes and OpenStack services on loopback; see CONTRIBUTING.md."""

from typing import TYPE_CHECKING

from lab import tools
from lab.errors import LabError

if TYPE_CHECKING:
    from lab.handle import Lab
else:

    def __getattr__(name: str) -> type:
        # lab.hosted and lab.tools run on interpreters that lack the packages Lab needs.
        if name == "Lab":
            from lab.handle import Lab

            return Lab
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = ["Lab", "LabError", "tools"]
