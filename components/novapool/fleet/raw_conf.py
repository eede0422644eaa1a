"""The raw options that a fleet file may give for nova.conf, ceph.conf and libvirt's files.

What Nova makes of its options is in nova_options/.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import AfterValidator, PlainValidator, ValidationError, WithJsonSchema, WrapValidator
from pydantic_core import InitErrorDetails

from novapool.base.data import as_list
from novapool.base.words import repeated
from novapool.fleet.model import SECRET_NAME, OrEmpty, matching
from novapool.fleet.validation import suggestion

Place = tuple[str, str]
"""A section, and an option's name."""
RawValue = str | tuple[str, ...] | dict[str, str]
"""Text, a list, or `{secret: NAME}`."""

NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,126}"
_NOT_ONE_LINE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")
_SCALAR = {"type": ["string", "number", "boolean"]}
_FROM_SECRET = {
    "type": "object",
    "properties": {"secret": {"type": "string", "pattern": f"^{SECRET_NAME}$"}},
    "required": ["secret"],
    "additionalProperties": False,
}


def _one_line(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str | int | float):
        raise ValueError("must be text, a list of texts or `{secret: NAME}`; put JSON in quotes")
    if _NOT_ONE_LINE.search(str(value)):
        raise ValueError("must be one line of text")
    return str(value)


def read_value(value: Any) -> RawValue | None:
    if isinstance(value, dict) and list(value) == ["secret"]:
        if not (isinstance(value["secret"], str) and re.fullmatch(SECRET_NAME, value["secret"])):
            raise ValueError("`secret` must be the name of a secret: letters, digits and `_-`")
        return dict(value)
    if isinstance(value, list | tuple):
        return tuple(map(_one_line, value))
    return None if value is None else _one_line(value)


_NovaName = Annotated[str, matching(NAME, "letters, digits and `_.-`")]
_NovaValue = Annotated[
    Any,
    PlainValidator(read_value),
    WithJsonSchema(
        {"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}, _FROM_SECRET, {"type": "null"}]}
    ),
]
NovaConf = Annotated[dict[_NovaName, Annotated[dict[_NovaName, _NovaValue], OrEmpty]], OrEmpty]


def raw_options(conf: Mapping[str, Mapping[str, Any]]) -> Iterator[tuple[Place, RawValue]]:
    """The options that have a value, sorted."""
    for section in sorted(conf):
        for name, value in sorted(conf[section].items()):
            if value is not None:
                yield (section, name), value


def section_of(conf: Mapping[str, Mapping[str, Any]], section: str) -> dict[str, RawValue]:
    """That section's options that have a value, by name."""
    return {name: value for name, value in conf.get(section, {}).items() if value is not None}


def place_of(option: str) -> Place:
    """The place of `section.option`."""
    section, _, name = option.rpartition(".")
    return section, name


def spelt(place: Place) -> str:
    return "[{}] {}".format(*place)


_FROM_SETTINGS = "belongs to `images.ceph` and `volumes.ceph`; give the cluster there"
_FROM_KEY_SECRET = "belongs to the pod, which takes each Ceph user's key from its `key_secret`"
_CEPH_OWNED = {
    **dict.fromkeys(("fsid", "mon_host", "mon_host_override", "mon_addr"), _FROM_SETTINGS),
    **dict.fromkeys(("mon_dns_srv_name", "monmap"), _FROM_SETTINGS),
    **dict.fromkeys(("key", "keyfile", "keyring"), _FROM_KEY_SECRET),
}
_CEPH_SECRET = re.compile(r"(^|_)(password|passphrase|secret|token|(secret|access)_key)$")
_CEPHX_KEY = re.compile(r"AQ[A-Za-z0-9+/]{36}==")
_NO_CEPH_SECRETS = "a fleet file holds no secrets; name a Ceph user's key in `key_secret`"

_CephSection = Annotated[
    str,
    matching(
        r"global|client(\.[A-Za-z0-9_.+-]{1,127})?",
        "a section that Ceph's clients read: global, client or client.USER",
    ),
]


def _ceph_spelling(name: str) -> str:
    """Ceph takes spaces and hyphens for underscores. One spelling lets a pool override it."""
    return re.sub(r"[ _-]+", "_", name.strip().lower())


def _ceph_name(text: str) -> str:
    name = _ceph_spelling(text)
    if name in _CEPH_OWNED:
        raise ValueError(f"{name} {_CEPH_OWNED[name]}")
    if _CEPH_SECRET.search(name):
        raise ValueError(_NO_CEPH_SECRETS)
    return name


def _ceph_value(value: Any) -> str | None:
    if isinstance(value, dict | list | tuple):
        raise ValueError("must be one line of text, a number, true or false")
    text = read_value(value)
    if not isinstance(text, str):
        return None
    if _CEPHX_KEY.search(text):
        raise ValueError(_NO_CEPH_SECRETS)
    return text


def _spelt_once(options: Any, validate: Callable[[Any], Any]) -> Any:
    valid = validate(options)
    if twice := repeated(map(_ceph_spelling, map(str, options))):
        raise ValueError(f"{twice} is given twice, in different spellings; keep one")
    return valid


_CephName = Annotated[
    str,
    matching(r"[A-Za-z][A-Za-z0-9_ -]{0,126}", "an option's name: letters, digits and `_- `"),
    AfterValidator(_ceph_name),
]
_CephValue = Annotated[
    Any,
    PlainValidator(_ceph_value),
    WithJsonSchema({"type": ["string", "number", "boolean", "null"]}),
]
_CephOptions = Annotated[dict[_CephName, _CephValue], WrapValidator(_spelt_once), OrEmpty]
CephConf = Annotated[dict[_CephSection, _CephOptions], OrEmpty]
"""By section and name. Values are text; None takes an inherited one away."""


def ceph_conf_text(*layers: Mapping[str, Mapping[str, str | None]]) -> str:
    """A ceph.conf with the options of all layers, [global] first. Later layers win."""
    merged: dict[str, dict[str, str | None]] = {"global": {}}
    for layer in layers:
        for section in sorted(layer):
            merged.setdefault(section, {}).update(sorted(layer[section].items()))
    blocks = []
    for section, options in merged.items():
        lines = [f"{k} = {_ceph_quoted(v)}\n" for k, v in options.items() if v is not None]
        if lines:
            blocks.append(f"[{section}]\n{''.join(lines)}")
    return "\n".join(blocks)


def _ceph_quoted(text: str) -> str:
    """In quotes where Ceph would otherwise see a comment, a continued line or padding.

    A comment starts even inside quotes, unless its sign is escaped.
    """
    if text and text == text.strip() and not re.search(r"""[#;=\\"']""", text):
        return text
    return '"' + re.sub(r'[\\"#;]', r"\\\g<0>", text) + '"'


LibvirtValue = int | str | tuple[str, ...]

# libvirt's strings have no escapes, so a quote would end one.
_LIBVIRT_TEXT = re.compile(r"[ !#-\[\]-~]*")
_SWITCH = {"true": 1, "1": 1, "false": 0, "0": 0}
_LIBVIRT_SECRET = re.compile(r"pass(word|wd|phrase)")
_NO_LIBVIRT_SECRETS = "a fleet file holds no secrets, and libvirt's files are in a ConfigMap"
_CERTIFICATES = "set `libvirt.certificates`"
_BY_POOL = "set the pool's `live_migration_interface`"

_LibvirtName = Annotated[str, matching(r"[A-Za-z0-9_-]{1,64}", "letters, digits and `_`")]
_LIBVIRT_SCALAR = {"type": ["string", "integer", "boolean", "null"]}
_LIBVIRT_LIST = {"type": "array", "items": {"type": "string"}}
_GivenToLibvirt = Annotated[Any, WithJsonSchema({"anyOf": [_LIBVIRT_SCALAR, _LIBVIRT_LIST]})]
_LibvirtConf = Annotated[dict[_LibvirtName, _GivenToLibvirt], OrEmpty]


@dataclass(frozen=True)
class LibvirtFile:
    """The options of one of libvirt's files. libvirt ignores a name that it does not know."""

    name: str
    presets: Mapping[str, LibvirtValue]
    """novapool's choices, which a fleet may replace."""
    owned: Mapping[str, str]
    """Patterns of the names that a fleet may not set, and what to do instead."""
    switches: str
    numbers: str
    texts: str
    lists: str
    ranges: tuple[str, ...] = ()
    """The options NAME_min and NAME_max are ports."""

    def check(self, given: dict[str, Any]) -> dict[str, LibvirtValue | None]:
        read: dict[str, LibvirtValue | None] = {}
        faults: dict[str, ValueError] = {}
        for name, value in given.items():
            try:
                read[name] = None if value is None else self._read(name, value)
            except ValueError as fault:
                faults[name] = fault
        for low, high in ((f"{prefix}_min", f"{prefix}_max") for prefix in self.ranges):
            first, last = (self.options(read).get(end) for end in (low, high))
            if isinstance(first, int) and isinstance(last, int) and first > last:
                faults[low if low in read else high] = ValueError(
                    f"leaves no port between {low} ({first}) and {high} ({last}); set both"
                )
        if faults:
            details = [
                InitErrorDetails(type="value_error", loc=(name,), input=None, ctx={"error": fault})
                for name, fault in faults.items()
            ]
            raise ValidationError.from_exception_data(self.name, details)
        return read

    def options(self, given: Mapping[str, LibvirtValue | None]) -> dict[str, LibvirtValue]:
        """The presets and the fleet's options, sorted so that their order outdates no pod."""
        stated = {name: value for name, value in given.items() if value is not None}
        return dict(sorted({**self.presets, **stated}.items()))

    def _read(self, name: str, value: Any) -> LibvirtValue:
        if _LIBVIRT_SECRET.search(name) or isinstance(value, dict):
            raise ValueError(_NO_LIBVIRT_SECRETS)
        for patterns, remedy in self.owned.items():
            if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
                raise ValueError(f"belongs to novapool; {remedy}")
        if name in self.switches.split():
            if str(value).lower() not in _SWITCH:
                raise ValueError("must be true or false")
            return _SWITCH[str(value).lower()]
        if name in self.numbers.split():
            return self._number(name, value)
        if name in self.texts.split():
            return _libvirt_text(value)
        if name in self.lists.split():
            return tuple(map(_libvirt_text, as_list(value)))
        known = f"{self.switches} {self.numbers} {self.texts} {self.lists}".split()
        raise ValueError(f"is no option of {self.name}{suggestion(name, known)}")

    def _number(self, name: str, value: Any) -> LibvirtValue:
        if name == "max_core" and value == "unlimited":
            return "unlimited"
        least, most = (0, 2**63 - 1) if name == "max_core" else (0, 2**31 - 1)
        if name.startswith(self.ranges):
            least, most = 1024, 65_535
        elif name in self.presets:
            least = 1
        elif name.endswith("keepalive_interval"):
            least = -1
        if not re.fullmatch(r"-?[0-9]{1,19}", str(value)) or not least <= int(value) <= most:
            raise ValueError(f"must be a whole number from {least} to {most}")
        return int(value)


def _libvirt_text(value: Any) -> str:
    if not isinstance(value, str) or not _LIBVIRT_TEXT.fullmatch(value):
        raise ValueError("must be one line of ASCII text, without double quotes or backslashes")
    return value


LIBVIRTD_CONF = LibvirtFile(
    "libvirtd.conf",
    presets={"max_client_requests": 20, "max_workers": 50, "log_outputs": "3:stderr"},
    owned={
        "listen_tls listen_tcp auth_tcp auth_tls tcp_min_ssf sasl_*": "set `libvirt.transport`",
        "listen_addr": _BY_POOL,
        "tls_port tcp_port": "Nova dials libvirt's usual ports",
        "key_file cert_file ca_file tls_no_*": _CERTIFICATES,
        "unix_sock_* auth_unix_* access_drivers": "only root and Nova may use libvirt's socket",
        "host_uuid host_uuid_source": "each host's UUID comes from its /etc/machine-id",
    },
    switches="audit_logging",
    numbers="""min_workers max_workers prio_workers max_clients max_queued_clients
        max_anonymous_clients max_client_requests admin_min_workers admin_max_workers
        admin_max_clients admin_max_queued_clients admin_max_client_requests log_level audit_level
        keepalive_interval keepalive_count admin_keepalive_interval admin_keepalive_count
        ovs_timeout""",
    texts="crl_file tls_priority log_filters log_outputs",
    lists="tls_allowed_dn_list",
)

QEMU_CONF = LibvirtFile(
    "qemu.conf",
    presets={
        # Above the ports that Linux gives to outgoing connections.
        "migration_port_min": 61152,
        "migration_port_max": 61215,
        # librbd has a socket for each OSD that a disk uses.
        "max_files": 32768,
        "max_processes": 131072,
    },
    owned={
        "user group dynamic_ownership swtpm_user swtpm_group": (
            "QEMU and swtpm run as users of their own"
        ),
        "security_*": "set `libvirt.apparmor`",
        "seccomp_sandbox namespaces": "it confines QEMU",
        "stdio_handler": "virtlogd keeps guests' consoles from filling the node",
        "default_tls_x509_* migrate_tls_x509_*": "set `libvirt.qemu_certificate`",
        "vnc_tls vnc_tls_x509_* vnc_sasl* vnc_auto_unix_socket": (
            "set `libvirt.vnc_tls` and `libvirt.vnc_ca_config_map`"
        ),
        "vnc_listen spice_listen": "set the pool's `console_interface`",
        "migration_address migration_host": _BY_POOL,
        "auto_shutdown_*": "set `libvirt.shutdown_seconds`",
        "lock_manager": "the pod runs no lock daemon",
    },
    switches="""vnc_allow_host_audio nographics_allow_host_audio spice_tls spice_sasl chardev_tls
        chardev_tls_x509_verify backup_tls_x509_verify nbd_tls migrate_tls_force remember_owner
        auto_dump_bypass_cache auto_start_bypass_cache set_process_name dump_guest_core mac_filter
        relaxed_acs_check log_timestamp virtiofsd_debug storage_use_nbdkit""",
    numbers="""remote_display_port_min remote_display_port_max remote_websocket_port_min
        remote_websocket_port_max migration_port_min migration_port_max max_processes max_files
        max_core max_threads_per_process max_queued keepalive_interval keepalive_count
        gluster_debug_level""",
    texts="""spice_tls_x509_cert_dir spice_sasl_dir chardev_tls_x509_cert_dir
        chardev_tls_x509_secret_uuid backup_tls_x509_cert_dir backup_tls_x509_secret_uuid
        nbd_tls_x509_cert_dir nbd_tls_x509_secret_uuid default_tls_priority vnc_tls_priority
        migrate_tls_priority nbd_tls_priority save_image_format dump_image_format
        snapshot_image_format auto_dump_path bridge_helper pr_helper slirp_helper dbus_daemon
        sched_core deprecation_behavior memory_backing_dir""",
    lists="""cgroup_controllers cgroup_device_acl hugetlbfs_mount nvram capability_filters
        shared_filesystems""",
    ranges=("migration_port", "remote_display_port", "remote_websocket_port"),
)
LibvirtdConf = Annotated[_LibvirtConf, AfterValidator(LIBVIRTD_CONF.check)]
QemuConf = Annotated[_LibvirtConf, AfterValidator(QEMU_CONF.check)]
