"""The key and certificate that a node was issued. They outlast its pods, and reach no disk.

The libvirt pod takes them from their folder as it would take supplied ones.
"""

from __future__ import annotations

import json
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from . import layout
from .pod import Pod
from .tls import Identity

_RECORD = f"{layout.ISSUED}/issued.json"


@dataclass(frozen=True)
class Order:
    """What a certificate is asked for with."""

    issuer: dict[str, str]
    lifetime: int
    """In seconds."""
    names: list[str]
    address: str


@dataclass(frozen=True)
class Issued:
    order: Order
    key: str
    certificate: str
    authorities: str
    """The issuer's own chain."""
    received: float
    expires: float

    def moment(self, share: float) -> float:
        """When this share of its life is over. From its receipt, since some issuers date back."""
        return self.received + (self.expires - self.received) * share

    def fault(self, pod: Pod, authorities: str) -> str | None:
        """Why a peer that trusts these CAs would not accept it."""
        with tempfile.TemporaryDirectory(dir=pod.path(layout.GENERATED)) as folder:
            draft = Identity(*(Path(folder, name) for name in ("ca", "certificate", "key")))
            draft.authorities.write_text(authorities)
            draft.certificate.write_text(self.certificate)
            draft.key.write_text(self.key)
            return draft.fault(self.order.address)


def load(pod: Pod) -> Issued | None:
    try:
        fields = json.loads(pod.path(_RECORD).read_bytes())
        return Issued(Order(**fields.pop("order")), **fields)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def store(pod: Pod, issued: Issued, authorities: str) -> None:
    """The record is one file and comes first, so the others can be made again after a crash."""
    files = {
        _RECORD: json.dumps(asdict(issued)),
        f"{layout.ISSUED}/ca.crt": authorities,
        f"{layout.ISSUED}/tls.key": issued.key,
        f"{layout.ISSUED}/tls.crt": issued.certificate,
    }
    for name, text in files.items():
        path = pod.path(name)
        if not path.exists() or path.read_bytes() != text.encode():
            pod.write(name, text, 0o644 if name.endswith(".crt") else 0o600)
