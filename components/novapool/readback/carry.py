"""Decides which of another deployment's options a fleet file can hold, and under which key.

Each key's own validation decides, and no answer quotes a value.
"""

import re
import tomllib
from collections.abc import Collection, Mapping
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from novapool.base.data import as_list, nested
from novapool.fleet.control_plane import ALL_QUORUM_SINCE
from novapool.fleet.errors import quotable
from novapool.fleet.features import FEATURES
from novapool.fleet.features.feature import SettingOption, declared
from novapool.fleet.nova_options import normal, registry
from novapool.fleet.nova_options.review import is_secret, references, review_option
from novapool.fleet.nova_options.written import owner_of
from novapool.fleet.raw_conf import NAME, CephConf, Place, place_of, read_value, spelt
from novapool.fleet.releases import Release
from novapool.fleet.runtime import LibvirtSettings
from novapool.readback.conf import Options, find_credentials, read_ceph_conf
from novapool.readback.notes import Note, gap, left_out

FeatureKeys = dict[str, dict[str, Any]]
"""Features by their keys, as a fleet file writes them."""

# Charts give one nova.conf to all of Nova's services.
_CONTROL_PLANE = (
    "api_database",
    "conductor",
    "cors",
    "database",
    "filter_scheduler",
    "ironic",
    "keystone_authtoken",
    "oslo_middleware",
    "quota",
    "scheduler",
    "wsgi",
)
_FOR_APIS_AND_PROXIES = re.compile(
    r"(novnc|html5|serial)proxy_(host|port)|auth_schemes|vencrypt_\w+|service_metadata_proxy"
    r"|metadata_proxy_shared_secret|(metadata|osapi_compute)_(listen|listen_port|workers)"
    r"|enabled_(ssl_)?apis"
)
_READ_BY_COMPUTE = ("filter_scheduler", "track_instance_changes")
_MOUNT_PASSWORD = re.compile(r"\bpass=[^\s,]")

K = TypeVar("K")

OVSDB: Place = ("os_vif_ovs", "ovsdb_connection")
STORAGE_ADDRESS: Place = ("DEFAULT", "my_block_storage_ip")
ONE_HOSTS_OWN = (
    STORAGE_ADDRESS,
    ("DEFAULT", "my_shared_fs_storage_ip"),
    ("DEFAULT", "console_host"),
    ("oslo_messaging_rabbit", "hostname"),
)
"""They name or address one host, and no setting owns them."""
QUORUM, TRANSIENT, STREAMS = BUS_KINDS = tuple(
    ("oslo_messaging_rabbit", f"rabbit_{name}")
    for name in ("quorum_queue", "transient_quorum_queue", "stream_fanout")
)
LIBVIRT_FILES = {"libvirtd_conf": "libvirtd.conf", "qemu_conf": "qemu.conf"}
_CONSOLE_TLS = ("vnc_tls", "vnc_tls_x509_verify")
"""With both of these options of qemu.conf, the console proxy has a certificate."""
_BOUND_TO_POD = "names a file that our pods may lack"

# Our pods have these folders of the node too. Any other path may exist only in the old pod.
_FOREIGN_PATH = re.compile(r"(^|[\s:=,])(?!(/dev|/run|/var/run|/var/lib/nova)(/|$))/(?!/)")
_CEPH_CONF: TypeAdapter[CephConf] = TypeAdapter(CephConf)

_PLAIN_CEPH_NAME = re.compile(r"[a-z][a-z0-9_ -]*")
_CEPH_CLUSTER = ("fsid", "mon_host", "mon host")


class FeatureSource(Protocol):
    def find(self, option: SettingOption) -> Any:
        """The value for one setting, or None."""

    def refuse(self, message: str) -> None:
        """Report that the value last found is not carried over."""


def read_features(source: FeatureSource) -> FeatureKeys:
    blocks: FeatureKeys = {}
    for key, feature in FEATURES.items():
        for name, option in declared(feature).items():
            try:
                if (raw := source.find(option)) not in (None, ""):
                    value = feature.model_validate({name: raw})
                    data = value.model_dump(mode="json", exclude_unset=True)
                    blocks.setdefault(key, {}).update(data)
            except (ValueError, TypeError, AttributeError, RecursionError):
                source.refuse(f"it has a form that `{key}.{name}` cannot hold")
    return blocks


def unescaped(value: Any) -> Any:
    """oslo.config reads `$$` and `\\$` as a dollar sign, which a fleet file writes plainly."""
    if isinstance(value, list):
        return [unescaped(item) for item in value]
    return value.replace("\\$", "$$").replace("$$", "$") if isinstance(value, str) else value


def holds_password(text: str) -> bool:
    """As a mount's options do, or a value into which the next line of its file has run."""
    return bool(_MOUNT_PASSWORD.search(text) or any(find_credentials("", text)))


def why_unsafe(place: Place, value: Any, release: Release) -> str | None:
    """Why no setting may take the value."""
    known, texts = registry(release.nova), tuple(map(str, as_list(value)))
    if any(map(holds_password, texts)) or is_secret(
        known, place, value if isinstance(value, str) else texts
    ):
        remedy = "" if owner_of(known, place) else "; write `{secret: NAME}` for it in `nova_conf`"
        return f"is a secret{remedy}"
    for name in references(known, place, texts):
        return f"holds `${name}`, which a fleet file cannot substitute"
    return None


def is_for_control_plane(place: Place) -> bool:
    if place[0] in _CONTROL_PLANE:
        return place != _READ_BY_COMPUTE
    return bool(_FOR_APIS_AND_PROXIES.fullmatch(place[1]))


def why_not_raw(place: Place, value: Any, release: Release) -> str | None:
    """Why an option that no setting took cannot go into `nova_conf`."""
    if owner := owner_of(registry(release.nova), place):
        return f"belongs to `{owner.setting}`" if owner.setting else "belongs to the pod"
    if is_for_control_plane(place):
        return "is for the control plane"
    try:
        raw = read_value(value)
    except ValueError:
        raw = None
    if not isinstance(raw, str | tuple):
        return "is neither one line of text nor a list of them"
    if found := why_unsafe(place, value, release):
        return found
    if not (re.fullmatch(NAME, place[0]) and re.fullmatch(NAME, place[1])):
        return "is no option's name"
    remarks = review_option(place, raw, release)
    return next((remark.text for remark in remarks if remark.topic != "deprecated"), None)


def carry_options(stated: Options, taken: Collection[Place], release: Release) -> "Carried[Place]":
    """The settings for all but the options already `taken`."""
    source = _ConfFeatures(stated, release)
    settings: dict[str, Any] = read_features(source)
    if "proxy_url" in settings.get("vnc", ()):
        # Nova's default. Unless it is stated, our pods give the consoles no address.
        settings["vnc"].setdefault("enabled", True)
    # Nova's default again, and not that of our pods.
    settings.setdefault("host_boot", {}).setdefault("resume_guests", False)
    for place in sorted(stated.keys() - source.read - source.left.keys() - set(taken)):
        value = stated[place]
        if why := _why_not_kept(place, value, release):
            source.left[place] = why
        else:
            section = settings.setdefault("nova_conf", {}).setdefault(place[0], {})
            section[place[1]] = unescaped(value)
    return Carried(settings, source.left)


def _why_not_kept(place: Place, value: Any, release: Release) -> str | None:
    known = registry(release.nova)
    if not known.find(place) and known.find(normal(place)):
        return f"Nova ignores it, as it is not spelt {spelt(normal(place))}"
    if place in ONE_HOSTS_OWN:
        return "is one host's own"
    is_bound = place == ("DEFAULT", "log_file") or _names_foreign_file(value)
    return why_not_raw(place, value, release) or (_BOUND_TO_POD if is_bound else None)


class _ConfFeatures:
    """Answers the features' questions, and knows which options they took."""

    def __init__(self, stated: Options, release: Release) -> None:
        self._stated, self._release = stated, release
        self._found: list[Place] = []
        self.read: set[Place] = set()
        self.left = {
            place: "comes from a variable whose value was not read"
            for place, value in stated.items()
            if value is None
        }

    def find(self, option: SettingOption) -> Any:
        self._found = []
        return option.value_in(self)

    def refuse(self, message: str) -> None:
        self.left |= dict.fromkeys(self._found, message)

    def option(self, *names: str) -> Any:
        place = normal(place_of(names[0]))  # The others are its old names.
        if self._stated.get(place) is None:
            return None
        why = why_unsafe(place, self._stated[place], self._release)
        if not registry(self._release.nova).find(place):
            why = f"is no option of {self._release.name}"
        if why:
            self.left[place] = why
            return None
        self._found.append(place)
        self.read.add(place)
        return unescaped(self._stated[place])

    def feature(self, path: str) -> None:
        """Only an OpenStackDeployment has `features`."""

    def leave_out(self, message: str) -> None:
        self.left[self._found[-1]] = message


class Carried(NamedTuple, Generic[K]):
    kept: dict[str, Any]
    """As a fleet file writes it."""
    left: dict[K, str]
    """Why each of the other options is not carried over."""


def _names_foreign_file(value: object) -> bool:
    return any(_FOREIGN_PATH.search(str(text)) for text in as_list(value))


def put(layer: dict[str, Any], model: type[BaseModel], key: str, value: Any) -> str | None:
    """Sets a dotted key of the model, or says why it cannot."""
    *outer, name = key.split(".")
    data = nested({(*outer, name): value})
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
            left |= {str(detail["loc"][1]): _reason(detail) for detail in error.errors()}
            continue
        if not (unfit := {name: why for name in valid if (why := _unfit(name, valid[name]))}):
            return Carried(valid, left)
        left |= unfit


def carry_libvirt_conf(key: str, given: str | Mapping[str, Any], notes: list[Note]) -> FeatureKeys:
    """The keys of `libvirt` for one of LIBVIRT_FILES, from its text or its options."""
    name, settings = LIBVIRT_FILES[key], dict[str, Any]()
    try:
        # libvirt's numbers, strings, lists and comments are TOML's too.
        options = tomllib.loads(given) if isinstance(given, str) else given
    except tomllib.TOMLDecodeError:
        notes.append(gap(f"its {name} was not understood; compare it with `libvirt.{key}`"))
        return {}
    if all(str(options.get(option)) == "1" for option in _CONSOLE_TLS):
        settings["vnc_tls"] = True
        options = {option: options[option] for option in options if option not in _CONSOLE_TLS}
    kept, left = libvirt_options(key, options)
    notes += left_out(sorted((quotable(option), why) for option, why in left.items()), name)
    return settings | ({key: kept} if kept else {})


def _unfit(name: str, value: object) -> str | None:
    if name == "tls_allowed_dn_list":
        return "could shut out the certificates of our pods"
    if "$" in str(value):
        return "holds a variable that the old pod fills in"
    return _BOUND_TO_POD if _names_foreign_file(value) else None


def ceph_options(options: Mapping[Place, Any]) -> Carried[Place]:
    carried: Carried[Place] = Carried({}, {})
    for (section, name), value in options.items():
        try:
            valid = _CEPH_CONF.validate_python({section: {name: value}})
        except ValidationError as error:
            carried.left[section, name] = _reason(error.errors()[0])
            continue
        if _names_foreign_file(value):
            carried.left[section, name] = _BOUND_TO_POD
        else:
            carried.kept.setdefault(section, {}).update(valid[section])
    return carried


def carry_ceph_conf(text: str, notes: list[Note]) -> dict[str, Any]:
    """The `ceph_conf` key of a pool or of `libvirt`. The cluster's own address has other keys."""
    options, reasons = {}, {}
    for (section, name), value in read_ceph_conf(text).items():
        # A stray line of a key can read as a name.
        if not (_PLAIN_CEPH_NAME.fullmatch(name) and value.strip("=")):
            reasons[f"[{section}] (a stray line)"] = "is no option with a value"
        elif name not in _CEPH_CLUSTER:
            options[section, name] = value
    kept, left = ceph_options(options)
    reasons |= {spelt(place): why for place, why in left.items()}
    notes += left_out(sorted(reasons.items()), "ceph.conf")
    return {"ceph_conf": kept} if kept else {}


def open_consoles(layers: list[dict[str, Any]], vnc_tls: bool) -> str | None:
    """What `check` will say of the consoles of hosts that have our pods and these settings."""
    kinds = ("vnc", "spice", "serial_console")
    enabled = {key for layer in layers for key in kinds if layer.get(key, {}).get("enabled")}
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
