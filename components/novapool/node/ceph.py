"""Gives one Ceph user's key to libvirt, as a secret, and to Nova, as a keyring."""

from __future__ import annotations

import base64

from . import layout, virt
from .pod import Failure, Pod, say


def run(pod: Pod, uuid: str, user: str, key_file: str, keyring: str) -> None:
    key = pod.path(f"{layout.SECRET}/{key_file}").read_bytes().strip()
    try:
        value = base64.b64decode(key, validate=True)
    except ValueError:
        raise Failure(
            f"the key of client.{user} is not base64; "
            f"store what `ceph auth get-key client.{user}` prints"
        ) from None
    pod.write(keyring, f"[client.{user}]\nkey = {key.decode()}\n", 0o400, nova=True)
    pod.retry(lambda: _store(pod, uuid, value), 60)
    say(f"libvirt's secret {uuid} holds the key of client.{user}")


def _store(pod: Pod, uuid: str, value: bytes) -> None:
    with virt.connect(pod, f"libvirt did not take the Ceph secret {uuid}") as connection:
        # libvirt refuses to redefine a secret that an earlier deployment named otherwise.
        if uuid not in connection.listSecrets():
            connection.secretDefineXML(
                f"<secret ephemeral='no' private='yes'><uuid>{uuid}</uuid>"
                f"<usage type='ceph'><name>novapool-{uuid}</name></usage></secret>"
            )
        connection.secretLookupByUUIDString(uuid).setValue(value)
