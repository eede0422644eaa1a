"""Programs from conda-forge."""

import shutil
from pathlib import Path

from lab.errors import LabError
from lab.tools.cache import cached, require_linux, run

KUBERNETES = "1.34.3"
ETCD = "3.4.16"
# From 4.3 on it refuses the transient queues that oslo.messaging declares by default.
RABBITMQ = "4.2.5"


def kubernetes_bin() -> Path:
    """The directory that holds etcd, kubectl and the Kubernetes control plane."""
    packages = [f"kubernetes-server={KUBERNETES}", f"kubernetes-client={KUBERNETES}"]
    return conda_bin(f"kubernetes-{KUBERNETES}-etcd-{ETCD}", [*packages, f"etcd={ETCD}"])


def rabbitmq_bin() -> Path:
    return conda_bin(f"rabbitmq-{RABBITMQ}", [f"rabbitmq-server={RABBITMQ}"])


def conda_bin(key: str, packages: list[str]) -> Path:
    require_linux()

    def install(entry: Path) -> None:
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(entry, [_client(), "create", "--yes", "--prefix", entry, *channel, *packages])

    return cached(key, f"installing {', '.join(packages)} from conda-forge", install) / "bin"


def _client() -> str:
    for name in ("micromamba", "mamba", "conda"):
        if found := shutil.which(name):
            return found
    raise LabError(
        "The lab installs Kubernetes and etcd from conda-forge, but none of micromamba, mamba and "
        "conda is on PATH. Install one of them; micromamba is a single file and needs no root "
        "(https://mamba.readthedocs.io)."
    )
