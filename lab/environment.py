"""Environments for child processes, without anything that points at a real cloud."""

import os
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
FOREIGN_PREFIXES = ("OS_", "KUBE", "PULUMI_", "ETCD_")


def isolated() -> dict[str, str]:
    """The caller's environment less its cloud settings, with no proxy on the way to loopback."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith(FOREIGN_PREFIXES)}
    direct = kept.get("no_proxy") or kept.get("NO_PROXY")
    kept["no_proxy"] = kept["NO_PROXY"] = f"127.0.0.1,{direct}" if direct else "127.0.0.1"
    return kept


def for_lab_module() -> dict[str, str]:
    """For `python -m lab.MODULE` from any working directory."""
    return isolated() | {"PYTHONPATH": str(CHECKOUT), "PYTHONUNBUFFERED": "1"}
