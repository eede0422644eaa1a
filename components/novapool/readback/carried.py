"""From another deployment's bus, switch, libvirt and Ceph options to a fleet file's keys.

`import-mosk` and `adopt` both go this way. Each key's own validation decides what it can hold, and
no answer quotes a value.
"""

import re
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from novapool.fleet.ceph_conf import CephConf
from novapool.fleet.control_plane import ALL_QUORUM_SINCE
from novapool.fleet.nova_conf import Place
from novapool.fleet.releases import Release
from novapool.fleet.runtime import LibvirtSettings

K = TypeVar("K")

OVSDB: Place = ("os_vif_ovs", "ovsdb_connection")
STORAGE_ADDRESS: Place = ("DEFAULT", "my_block_storage_ip")
QUORUM, TRANSIENT, STREAMS = BUS_KINDS = tuple(
    ("oslo_messaging_rabbit", f"rabbit_{name}")
    for name in ("quorum_queue", "transient_quorum_queue", "stream_fanout")
)
LIBVIRT_FILES = {"libvirtd_conf": "libvirtd.conf", "qemu_conf": "qemu.conf"}
CONSOLE_TLS = ("vnc_tls", "vnc_tls_x509_verify")
"""With both of these options of qemu.conf, the console proxy has a certificate."""
BOUND_TO_POD = "names a file that our pods may lack"

# Our pods have these folders of the node too. Any other path may exist only in the old pod.
_FOREIGN_PATH = re.compile(r"(^|[\s:=,])(?!(/dev|/run|/var/run|/var/lib/nova)(/|$))/(?!/)")
_CEPH_CONF: TypeAdapter[CephConf] = TypeAdapter(CephConf)


class Carried(NamedTuple, Generic[K]):
    kept: dict[str, Any]
    """As a fleet file writes it."""
    left: dict[K, str]
    """Why each of the other options is not carried over."""


def names_foreign_file(value: object) -> bool:
    texts = value if isinstance(value, list) else [value]
    return any(_FOREIGN_PATH.search(str(each)) for each in texts)


def put(layer: dict[str, Any], model: type[BaseModel], key: str, value: Any) -> str | None:
    """Sets a dotted key of the model, or says why it cannot."""
    *outer, name = key.split(".")
    data = {name: value}
    for part in reversed(outer):
        data = {part: data}
    try:
        valid = model.model_validate(data).model_dump(mode="json", exclude_unset=True)
    except ValidationError:
        return f"it has a form that `{key}` cannot hold"
    for part in outer:
        layer, valid = layer.setdefault(part, {}), valid[part]
    layer[name] = valid[name]
    return None


def bus_kinds(stated: Mapping[Place, bool], release: Release) -> Carried[Place]:
    """Keys of `message_bus`. Where no option is stated, the pod follows the broker."""
    left = {}
    if release.nova < ALL_QUORUM_SINCE.nova:
        left = {p: f"is no option of {release.name}" for p in (TRANSIENT, STREAMS) if p in stated}
    quorum, transient, streams = (stated.get(p, False) and p not in left for p in BUS_KINDS)
    if transient and not quorum:
        return Carried({}, dict.fromkeys(stated, "no kind of `queues` has this mixture"))
    if streams and not transient:
        left[STREAMS] = "`stream_fanout` needs `queues: all-quorum`"
    if transient:
        return Carried({"queues": "all-quorum", "stream_fanout": streams}, left)
    if stated.keys() <= left.keys():
        return Carried({}, left)
    return Carried({"queues": "quorum" if quorum else "classic"}, left)


def libvirt_options(key: str, options: Mapping[str, Any]) -> Carried[str]:
    """`key` is one of LIBVIRT_FILES."""
    left: dict[str, str] = {}
    while True:
        rest = {name: value for name, value in options.items() if name not in left}
        try:
            valid = LibvirtSettings.model_validate({key: rest}).model_dump(mode="json")[key]
        except ValidationError as error:
            left |= {str(each["loc"][1]): _reason(each) for each in error.errors()}
            continue
        if not (unfit := {name: why for name in valid if (why := _unfit(name, valid[name]))}):
            return Carried(valid, left)
        left |= unfit


def _unfit(name: str, value: object) -> str | None:
    if name == "tls_allowed_dn_list":
        return "could shut out the certificates of our pods"
    if "$" in str(value):
        return "holds a variable that the old pod fills in"
    return BOUND_TO_POD if names_foreign_file(value) else None


def ceph_options(options: Mapping[Place, Any]) -> Carried[Place]:
    carried: Carried[Place] = Carried({}, {})
    for (section, name), value in options.items():
        try:
            valid = _CEPH_CONF.validate_python({section: {name: value}})
        except ValidationError as error:
            carried.left[section, name] = _reason(error.errors()[0])
            continue
        if names_foreign_file(value):
            carried.left[section, name] = BOUND_TO_POD
        else:
            carried.kept.setdefault(section, {}).update(valid[section])
    return carried


def open_consoles(layers: list[dict[str, Any]], vnc_tls: bool) -> str | None:
    """What `check` will say of the consoles of hosts that have our pods and these settings."""
    enabled = {
        key
        for layer in layers
        for key in ("vnc", "spice", "serial_console")
        if layer.get(key, {}).get("enabled")
    }
    remedies = []
    if "vnc" in enabled and not vnc_tls:
        remedies.append("give the VNC proxy a certificate and set `libvirt.vnc_tls: true`")
    if others := sorted(enabled - {"vnc"}):
        remedies.append(f"turn off {' and '.join(f'`{key}`' for key in others)}")
    if not remedies:
        return None
    return (
        "consoles ask for no authentication on the hosts, which `check` reports as the error "
        f"`console-open` where novapool runs the pods: {', and '.join(remedies)}; or waive it"
    )


def _reason(error: Any) -> str:
    return str(error["msg"]).removeprefix("Value error, ")
