"""Gives the node an NVMe identity if it has none.

os-brick would take the firmware's UUID, which some boards share.
"""

from __future__ import annotations

import contextlib
import re
import uuid

from .pod import Failure, Pod, say

_NQN, _ID = "/etc/nvme/hostnqn", "/etc/nvme/hostid"
_PREFIX = "nqn.2014-08.org.nvmexpress:uuid:"
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Part of each generated identity, which arrays know hosts by: never change it.
_NAMESPACE = uuid.UUID("5b0f3c52-8d1e-4c7a-9b36-6e766d652d6f")


def run(pod: Pod) -> None:
    present = {file: _read(pod, file) for file in (_NQN, _ID)}
    if all(present.values()):
        return
    # The kernel refuses one name with two ids, so the missing half follows the other.
    known = _UUID.search("".join(present.values()).lower())
    own = known[0] if known else _in_use(pod) or _of_machine(pod)
    for file, text in {_NQN: f"{_PREFIX}{own}", _ID: own}.items():
        if not present[file]:
            pod.write(file, f"{text}\n")
            say(f"wrote {text} to this node's {file}")


def _in_use(pod: Pod) -> str | None:
    """Without the files, the node's own nvme-cli has connected under the firmware's UUID."""
    firmware = _read(pod, "/sys/class/dmi/id/product_uuid").lower()
    names = pod.path("/sys/class/nvme").glob("*/hostnqn")
    used = firmware and any(firmware in name.read_text().lower() for name in names)
    return firmware if used else None


def _of_machine(pod: Pod) -> str:
    machine = _read(pod, "/etc/machine-id")
    if not machine:
        raise Failure("this node's /etc/machine-id is empty; run systemd-machine-id-setup there")
    return str(uuid.uuid5(_NAMESPACE, machine))


def _read(pod: Pod, file: str) -> str:
    with contextlib.suppress(FileNotFoundError):
        return pod.path(file).read_text().strip()
    return ""
