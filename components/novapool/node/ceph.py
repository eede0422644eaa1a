"""Gives one Ceph user's key to libvirt, as a secret, and to Nova, as a keyring.

Guests start, attach volumes and arrive with what libvirt holds, so the cluster is asked first.
"""

from __future__ import annotations

import base64
import hashlib
from xml.etree import ElementTree

from . import ceph_pool, layout, virt
from .pod import Failure, Pod, say


def run(
    pod: Pod, uuid: str, user: str, key_file: str, keyring: str, conf: str, has_monitors: bool
) -> None:
    key = pod.path(f"{layout.SECRET}/{key_file}").read_bytes().strip()
    try:
        value = base64.b64decode(key, validate=True)
    except ValueError:
        raise Failure(
            f"the key of client.{user} is not base64; "
            f"store what `ceph auth get-key client.{user}` prints"
        ) from None
    pod.write(keyring, f"[client.{user}]\nkey = {key.decode()}\n", 0o400, nova=True)

    # libvirt shows no private secret, so the node remembers which key it was last given.
    record = f"{layout.STATE}/novapool-ceph-{uuid}.sha256"
    digest = f"{hashlib.sha256(value).hexdigest()}\n"
    held = pod.path(record).read_bytes() if pod.path(record).exists() else None
    is_held, kept = held == digest.encode(), f"libvirt's secret {uuid} is unchanged"
    try:
        if has_monitors and not is_held:
            refused = pod.retry(lambda: ceph_pool.refuses(pod, conf, user), 120)
        else:
            refused = _refuses(pod, uuid, user, conf, has_monitors)
    except Failure as failure:
        # Silence stops neither the key that libvirt holds, nor a first one without monitors.
        if not is_held and (has_monitors or held):
            remedy = "" if has_monitors else "; give `monitors` to change a key"
            raise Failure(f"{failure}{remedy}; {kept}") from None
        say(f"going on without trying the key of client.{user}: {failure}")
        refused = False
    if refused:
        raise Failure(
            f"Ceph refuses the key of client.{user}; correct `user` or the secret that "
            f"`key_secret` names, which must hold what `ceph auth get-key client.{user}` prints; "
            f"{kept}"
        )

    pod.retry(lambda: _store(pod, uuid, value), 60)
    say(f"libvirt's secret {uuid} holds the key of client.{user}")
    if not is_held:
        try:
            pod.write(record, digest, 0o600)
        except OSError as error:
            # A full disk must not stop Nova, which alone can move the guests away.
            say(f"cannot write {record}: {error.strerror}")


def _refuses(pod: Pod, uuid: str, user: str, conf: str, has_monitors: bool) -> bool:
    """Asks once."""
    monitors = "" if has_monitors else pod.retry(lambda: _monitors_of_guests(pod, uuid, user), 60)
    if not (has_monitors or monitors):
        raise Failure(f"the `monitors` of client.{user} are not given, and no guest here uses it")
    return ceph_pool.refuses(pod, conf, user, monitors)


def _monitors_of_guests(pod: Pod, uuid: str, user: str) -> str:
    """Those that Cinder named for the attached volumes. They may have been replaced since."""
    with virt.connect(pod, "cannot read the guests' disks from libvirt") as connection:
        domains = [ElementTree.fromstring(d.XMLDesc()) for d in connection.listAllDomains()]
    monitors = set()
    for disk in (disk for domain in domains for disk in domain.findall("devices/disk")):
        # libvirt keeps `auth` where it was given: in the disk, or in its source.
        logins = [auth for auth in disk.iter("auth") if auth.get("username") == user]
        if any(secret.get("uuid") == uuid for auth in logins for secret in auth):
            for host in disk.findall("source/host"):
                name, port = host.get("name", ""), host.get("port")
                monitors.add((f"[{name}]" if ":" in name else name) + (f":{port}" if port else ""))
    return ",".join(sorted(monitors))


def _store(pod: Pod, uuid: str, value: bytes) -> None:
    with virt.connect(pod, f"libvirt did not take the Ceph secret {uuid}") as connection:
        # libvirt refuses to redefine a secret that an earlier deployment named otherwise.
        if uuid not in connection.listSecrets():
            connection.secretDefineXML(
                f"<secret ephemeral='no' private='yes'><uuid>{uuid}</uuid>"
                f"<usage type='ceph'><name>novapool-{uuid}</name></usage></secret>"
            )
        connection.secretLookupByUUIDString(uuid).setValue(value)
