"""Renders an imported pool, and names each option in which its nova.conf differs from the source.

Only rendered values are quoted. They come from the fleet file, which holds no secrets.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from novapool.base.data import as_items, as_list, grouped, is_true
from novapool.fleet import fleet_from_data
from novapool.fleet.nova_options import Registry, fault_in, normal, registry
from novapool.fleet.nova_options.written import owner_of
from novapool.fleet.raw_conf import Place, place_of, spelt
from novapool.fleet.releases import Release
from novapool.fleet.schema import DEFAULT_POOL
from novapool.plan import build_plan
from novapool.readback.carry import BUS_KINDS, OVSDB, unescaped
from novapool.readback.conf import Options
from novapool.readback.notes import Note, difference, gap, left_out
from novapool.readback.settings import CPU_MODE, IMAGES_TYPE
from novapool.render import Workload, render_pool

NOVA_DEFAULTS: Options = {
    place_of(option): value
    for option, value in {
        "DEFAULT.force_raw_images": "true",
        "DEFAULT.resume_guests_state_on_host_boot": "false",
        "ephemeral_storage_encryption.cipher": "aes-xts-plain64",
        "ephemeral_storage_encryption.enabled": "false",
        "ephemeral_storage_encryption.key_size": "512",
        "key_manager.backend": "barbican",
        "libvirt.images_rbd_pool": "rbd",
        "libvirt.live_migration_tunnelled": "false",
        "libvirt.virt_type": "kvm",
        "libvirt.volume_use_multipath": "false",
        "oslo_messaging_rabbit.rabbit_quorum_queue": "false",
        "oslo_messaging_rabbit.rabbit_stream_fanout": "false",
        "oslo_messaging_rabbit.rabbit_transient_quorum_queue": "false",
        "oslo_messaging_rabbit.ssl": "false",
        "vnc.enabled": "true",
        "workarounds.skip_cpu_compare_on_dest": "false",
    }.items()
}
"""Nova's defaults for the options that novapool may write although the source does not, or omit
although it does. They are the same in all releases."""

_PLAIN_NAME = re.compile(r"[a-z][a-z0-9_]*")
_UNUSED = "the pool's other settings leave no use for it"


def differences(
    stated: Options,
    left: Mapping[Place, str],
    keys: Mapping[str, Any],
    release: Release,
) -> list[Note]:
    """`keys` are those of a fleet without pools, and `left` says why options have no key there."""
    head = {"version": 1, "openstack_release": release.name, "hosts": {"any": {}}}
    fleet = fleet_from_data({**head, **keys})
    workload, known = render_pool(build_plan(fleet), DEFAULT_POOL), registry(release.nova)
    ours = {(normal(at)[0], at[1]): lines for at, lines in workload.nova_conf.items()}
    on_node = dict(_set_on_node(workload))
    secrets = workload.secret.options if workload.secret else {}

    lost = {at: left[at] for at in (OVSDB, *BUS_KINDS) if at in left and at in on_node}
    written = []
    # What is written for these two is what Nova chooses by itself, or knows by a second name.
    alike = {IMAGES_TYPE, *(() if stated.get(CPU_MODE) else [CPU_MODE])}
    for place in sorted((stated.keys() | ours.keys()) - {*on_node, *secrets, *alike}):
        default = NOVA_DEFAULTS.get(place)
        theirs = stated.get(place, default)
        is_hidden = place in stated and theirs is None
        if not is_hidden and _same(known, place, theirs, ours.get(place, default)):
            continue
        if place in ours and place not in left:
            written.append(place)
        else:
            lost[place] = left.get(place, _UNUSED)

    notes = list(_written(written, ours, stated, known))
    for how, places in grouped((how, place) for place, how in sorted(on_node.items())).items():
        notes.append(difference(f"each pod sets {', '.join(map(spelt, places))} {how}"))
    if workload.secret:
        uses = grouped((secrets[place].secret, spelt(place)) for place in sorted(secrets))
        uses |= {name: ["Ceph"] for name in workload.secret.files.values()}
        listed = "; ".join(f"{name} for {', '.join(where)}" for name, where in uses.items())
        notes.append(gap(f"no password is copied; `pulumi config set --secret` each: {listed}"))
    return notes + left_out((_name(place, stated[place], known), lost[place]) for place in lost)


def _set_on_node(workload: Workload) -> Iterator[tuple[Place, str]]:
    """The options that the pod works out as it starts, and how."""
    phases = json.loads(workload.config_map["data"]["steps.json"])
    for step in (*phases["prepare"], *phases["start"]):
        if step["step"] == "address":
            how = f"to its host's address on `{step['setting']}`"
            for section, names in step["options"].items():
                yield from (((section, name), how) for name in names)
        elif step["step"] == "switch":
            how = "to suit its node's Open vSwitch (`network_agent.ovsdb`)"
            yield OVSDB, how
            if step["isolate"]:
                yield ("os_vif_ovs", "isolate_vif"), how
        elif step["step"] == "bus":
            unstated = (place for place in BUS_KINDS if place not in workload.nova_conf)
            yield from ((place, "as the broker's queues need") for place in unstated)
    for place, lines in workload.nova_conf.items():
        if list(lines) == ["$my_ip"]:
            yield place, "to its host's address on `live_migration_interface`"


def _written(
    places: Sequence[Place], ours: Mapping[Place, Sequence[str]], stated: Options, known: Registry
) -> Iterator[Note]:
    def sort(place: Place) -> tuple[str, bool]:
        owner = owner_of(known, place)
        by_plane = owner and (owner.setting or "").startswith("control_plane")
        return "`control_plane`" if by_plane else "novapool", place in stated

    for (who, replaces), alike in grouped((sort(place), place) for place in places).items():
        lines = ", ".join(f"{spelt(place)} = {' and '.join(ours[place])}" for place in alike)
        yield difference(f"{who} {'instead writes' if replaces else 'adds'} {lines}")


def _same(known: Registry, place: Place, theirs: Any, ours: Any) -> bool:
    if theirs is None or ours is None:
        # A template that has no CA file to name leaves the option empty.
        return not (theirs or ours) and place[1] in ("cafile", "verify_ssl_path")
    found = known.find(place)
    kind = found[0].kind["type"] if found else "text"
    if kind == "boolean" and fault_in(found[0], theirs):
        return False
    lines = [line[1:-1] if re.fullmatch(r'".*"', line) else line for line in as_list(ours)]
    try:
        return _meaning(kind, unescaped(as_list(theirs))) == _meaning(kind, unescaped(lines))
    except (ValueError, RecursionError):
        return False


def _meaning(kind: str, lines: list[str]) -> list[Any]:
    """What Nova makes of an option's lines, as far as spellings differ."""
    if lines == [""]:
        return []
    if kind == "boolean":
        return [is_true(line) for line in lines]
    if kind in ("integer", "number"):
        return [float(line) for line in lines]
    if kind == "list":
        return as_items(lines)
    if all(line.startswith(("{", "[")) and line.endswith(("}", "]")) for line in lines):
        try:
            return [entry for line in lines for entry in as_list(json.loads(line))]
        except ValueError:
            return lines
    return lines


def _name(place: Place, value: Any, known: Registry) -> str:
    """A stray line of a key or a password can read as a name."""
    sure = known.find(place) or (_PLAIN_NAME.fullmatch(place[1]) and str(value).strip("="))
    return spelt(place if sure else (place[0], "(a stray line)"))
