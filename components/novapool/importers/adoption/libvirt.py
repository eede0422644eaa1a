"""The fleet's `libvirt` key, from the files that another deployment's libvirt pods mount."""

import tomllib
from collections.abc import Iterable
from typing import Any

from novapool.base.words import name_some
from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import CloudError
from novapool.cloud.foreign_pods import ForeignPod
from novapool.fleet.runtime import LibvirtSettings
from novapool.importers.adoption.mounted import alike, text_of, workload_of
from novapool.importers.adoption.surroundings import ceph_conf, dns_policy, left_out
from novapool.readback.carried import CONSOLE_TLS, LIBVIRT_FILES, libvirt_options


def libvirt_settings(
    cluster: Cluster, pods: Iterable[ForeignPod], notes: list[str]
) -> dict[str, Any]:
    """Those that most hosts have, since a fleet has one libvirt."""
    kinds: list[tuple[dict[str, Any], list[str], list[ForeignPod]]] = []
    for members in alike(pods):
        said: list[str] = []
        try:
            settings = _read(cluster, members[0], said)
        except CloudError as error:
            notes.append(f"{members[0].owner}: libvirt's files were not read: {error}")
            continue
        if same := next((each for each in kinds if each[0] == settings), None):
            same[1].extend(said)
            same[2].extend(members)
        else:
            kinds.append((settings, said, members))
    if not kinds:
        return {}
    (settings, said, members), *others = sorted(kinds, key=lambda each: -len(each[2]))
    notes += (f"{members[0].owner}: {note}" for note in dict.fromkeys(said))
    if nodes := sorted(pod.node for _, _, members in others for pod in members):
        notes.append(f"libvirt has other settings on {name_some(nodes)}; a fleet has only one set")
    return settings


def _read(cluster: Cluster, pod: ForeignPod, notes: list[str]) -> dict[str, Any]:
    workload = workload_of(cluster, pod)
    settings = dns_policy(workload, LibvirtSettings, notes)
    for key, name in LIBVIRT_FILES.items():
        try:
            # libvirt's numbers, strings, lists and comments are TOML's too.
            options = tomllib.loads(text_of(workload, f"/etc/libvirt/{name}"))
        except tomllib.TOMLDecodeError:
            notes.append(f"its {name} was not understood; compare it with `libvirt.{key}` yourself")
            continue
        if all(str(options.get(each)) == "1" for each in CONSOLE_TLS):
            settings["vnc_tls"] = True
            options = {each: options[each] for each in options if each not in CONSOLE_TLS}
        kept, left = libvirt_options(key, options)
        settings |= {key: kept} if kept else {}
        notes += left_out(name, left)
    return settings | ceph_conf(text_of(workload, "/etc/ceph/ceph.conf"), notes)
