"""The nova.conf that OpenStack-Helm's nova chart makes of its values, for each DaemonSet."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from novapool.base.data import as_list, is_true, without_empty
from novapool.fleet.document import Document, KeyPath
from novapool.fleet.errors import FleetError, Problem, quotable
from novapool.fleet.hosts import Host
from novapool.fleet.releases import Release
from novapool.importers.conversion import some
from novapool.importers.formats import HELM_RELEASE, kind_of
from novapool.importers.options.conf_files import HostNames
from novapool.importers.options.inputs import Source
from novapool.readback.conf import Options, read_assignments
from novapool.readback.host import HOST
from novapool.readback.notes import Note, NoteKind, gap
from novapool.readback.objects import dig, mapping

Values = dict[str, Any]

# What nova-compute reads of the chart's values.yaml. The kinds of queue differ between versions of
# the chart, so they are left to our pods, which follow the broker.
_DEFAULTS: Values = {
    "console": {"console_kind": "novnc"},
    "pod": {"use_fqdn": {"compute": "true"}},
    "conf": {
        "ceph": {
            "enabled": "true",
            "cinder": {"user": "cinder", "secret_uuid": "457eb676-33da-42ec-9a8c-9293d545c337"},
        },
        "nova": {
            "DEFAULT": {
                "compute_driver": "libvirt.LibvirtDriver",
                "cpu_allocation_ratio": "3.0",
                "default_ephemeral_format": "ext4",
                "disk_allocation_ratio": "1.0",
                "instance_usage_audit": "true",
                "instance_usage_audit_period": "hour",
                "log_config_append": "/etc/nova/logging.conf",
                "ram_allocation_ratio": "1.0",
                "resume_guests_state_on_host_boot": "true",
                "state_path": "/var/lib/nova",
            },
            "cinder": {"catalog_info": "volumev3::internalURL"},
            "glance": {"num_retries": "3"},
            "libvirt": {
                "disk_cachemodes": "network=writeback",
                "hw_disk_discard": "unmap",
                "images_rbd_pool": "vms",
                "images_type": "qcow2",
                "rbd_secret_uuid": "457eb676-33da-42ec-9a8c-9293d545c337",
                "rbd_user": "cinder",
            },
            "notifications": {"notify_on_state_change": "vm_and_task_state"},
            "oslo_messaging_notifications": {"driver": "messagingv2"},
            "oslo_policy": {"policy_file": "/etc/nova/policy.yaml"},
            "upgrade_levels": {"compute": "auto"},
        },
    },
}
_OVERRIDES = ("conf", "overrides", "nova_compute")
# The libvirt chart has the options of libvirtd.conf beside these.
_NOVAS_UNDER_LIBVIRT = (
    "address_search_enabled",
    "live_migration_interface",
    "live_migration_network_cidr",
)
_READ = {
    (): {"conf", "console", "USER-SUPPLIED VALUES", "COMPUTED VALUES"},
    ("conf",): {"nova", "libvirt", "qemu", "hypervisor", "enable_iscsi", "overrides"},
    ("conf", "overrides"): {"nova_compute"},
    _OVERRIDES: {"labels", "hosts"},
}
_READ_IN_OVERRIDE = {
    (): {"conf", "label", "name"},
    ("conf",): {"nova", "libvirt", "hypervisor", "enable_iscsi"},
}
# Each kind's section, the option with the proxy's URL, and how the keys of its interface start.
_CONSOLES = {
    "novnc": ("vnc", "novncproxy_base_url", "vncserver_proxyclient"),
    "spice": ("spice", "html5proxy_base_url", "server_proxyclient"),
    "serial": ("serial_console", "base_url", "server_proxyclient"),
}


class _Override(NamedTuple):
    title: str
    conf: Values
    key: str | None
    """The label's key; None for a host's override."""
    values: Sequence[str]


class Chart:
    """The values of one release. Later files beat earlier ones, as with `helm -f`."""

    def __init__(self, documents: Sequence[Document], interface: str | None) -> None:
        self.notes: list[Note] = []
        self._title = ", ".join(dict.fromkeys(document.file for document in documents))
        self._values, self._overrides = _DEFAULTS, dict[str, list[_Override]]()
        for document in documents:
            if kind_of(document) == HELM_RELEASE:
                document = Document(document.file, dig(document.data, "spec", "values") or {})
            _check_conf(document, ())
            self._note_unread(document, (), _READ)
            self._values = _merged(self._values, document.data)
            for kind, entries in _mapping_at(document, _OVERRIDES).items():
                if kind in _READ[_OVERRIDES]:  # Helm replaces a list whole.
                    self._overrides[kind] = list(self._read_overrides(document, kind, entries))
        if interface:
            stated = {"live_migration_interface": interface, "address_search_enabled": "true"}
            if dig(self._values, "conf", "libvirt", "live_migration_interface"):
                message = "conf.libvirt.live_migration_interface: the option stands in its place"
                self.notes.append(Note(NoteKind.LEFT_OUT, message))
            self._values = _merged(self._values, {"conf": {"libvirt": stated}})

    @property
    def label_keys(self) -> set[str]:
        return {override.key or "" for override in self._overrides.get("labels", ())}

    @property
    def libvirt_files(self) -> dict[str, Values]:
        """The options of libvirt's files, from the libvirt chart's values."""
        conf = mapping(self._values.get("conf"))
        libvirtd = mapping(conf.get("libvirt")).items()
        own = {name: value for name, value in libvirtd if name not in _NOVAS_UNDER_LIBVIRT}
        return without_empty({"libvirtd_conf": own, "qemu_conf": mapping(conf.get("qemu"))})

    def sources(self, hosts: Mapping[str, Host], release: Release) -> list[Source]:
        """A host's own override beats those by label, of which the last wins. None are merged."""
        names, free = HostNames(hosts), dict.fromkeys(hosts)
        sources = []
        for kind in ("hosts", "labels"):
            for title, conf, key, values in reversed(self._overrides.get(kind, [])):
                if key is None:
                    own = [name for name in [names.find(values[0])] if name and name in free]
                else:
                    own = [name for name in free if hosts[name].labels.get(key) in values]
                for name in own:
                    del free[name]
                match = {key: values[0]} if key and len(values) == 1 else {}
                name = values[0] if key is None else _label_name(key, values)
                source = Source(title, name, {}, own, match)
                sources.append(self._filled(source, {"conf": conf}, release))
        root = self._filled(Source(self._title, "", {}, list(free)), {}, release)
        self._note_surroundings(hosts, root)
        return [root, *reversed(sources)]

    def _filled(self, source: Source, override: Values, release: Release) -> Source:
        values = _merged(self._values, override)
        conf = mapping(values.get("conf"))
        source.options = options = _options(mapping(conf.get("nova")), release)
        if options.get(("libvirt", "images_type")) != "rbd":
            for name in ("images_rbd_pool", "rbd_secret_uuid", "rbd_user"):
                if options.get(("libvirt", name)) == _DEFAULTS["conf"]["nova"]["libvirt"][name]:
                    del options["libvirt", name]
        if ("cache", "memcache_servers") not in options:
            # The chart takes the servers from `endpoints`. Without them the cache would fail.
            for name in ("enabled", "backend"):
                options.pop(("cache", name), None)
        source.variables = {
            **_interface("migration", conf.get("libvirt"), "live_migration"),
            **_interface("hypervisor", conf.get("hypervisor"), "host"),
            **self._console(mapping(values.get("console")), options),
        }
        if is_true(conf.get("enable_iscsi")):
            source.settings = {"volumes": {"iscsi": True}}
        return source

    def _console(self, console: Values, options: Options) -> dict[str, list[str]]:
        """Turns on the chart's kind of console, and returns the variables of its interface."""
        kind = str(console.get("console_kind"))
        if kind not in _CONSOLES:
            return {}
        section, url, prefix = _CONSOLES[kind]
        if kind == "spice":
            options["vnc", "enabled"] = "false"
        if options.get((section, url)):
            options[section, "enabled"] = "true"
        else:
            message = f"`{section}.enabled` and `{section}.proxy_url`: the chart derives the URL"
            self.notes.append(gap(f"{message} of its {kind} proxy from `endpoints`"))
        search = {"address_search_enabled": console.get("address_search_enabled", "true")}
        return _interface("client", mapping(dig(console, kind, "compute")) | search, prefix)

    def _read_overrides(self, document: Document, kind: str, entries: Any) -> Iterator[_Override]:
        if entries is not None and not isinstance(entries, list):
            raise _refusal(document, (*_OVERRIDES, kind), "must be a list")
        for index, entry in enumerate(entries or ()):
            at = (*_OVERRIDES, kind, index)
            _check_conf(document, at)
            self._note_unread(document, at, _READ_IN_OVERRIDE)
            key = dig(entry, "label", "key") if kind == "labels" else None
            values = dig(entry, "label", "values") if kind == "labels" else dig(entry, "name")
            words = [*as_list(values), *([key] if kind == "labels" else [])]
            if not values or not all(isinstance(word, str) for word in words):
                need = "a `label` with `key` and `values`" if kind == "labels" else "a `name`"
                raise _refusal(document, at, f"needs {need}")
            title = f"the override at {document.locate(at)}"
            yield _Override(title, mapping(entry.get("conf")), key, as_list(values))

    def _note_unread(self, document: Document, at: KeyPath, read: Mapping[Any, set[str]]) -> None:
        for path, known in read.items():
            keys = _mapping_at(document, (*at, *path)).keys() - known
            if names := [_dotted((*at, *path, key)) for key in sorted(keys)]:
                location = document.locate((*at, *path))
                self.notes.append(Note(NoteKind.LEFT_OUT, ", ".join(names), location))

    def _note_surroundings(self, hosts: Mapping[str, Host], root: Source) -> None:
        message = (
            "what the chart derives from `endpoints` and its namespace: the message bus, the "
            "logins, and [cache] enabled, backend and memcache_servers; `novapool adopt` reads them"
        )
        self.notes.append(Note(NoteKind.LEFT_OUT, message))
        if is_true(dig(self._values, "conf", "ceph", "enabled")):
            message = "`volumes.ceph`, if Cinder is on Ceph: guests' volumes need the chart's"
            self.notes.append(gap(f"{message} conf.ceph.cinder.user and secret_uuid"))
        short = [name for name, host in hosts.items() if "." not in (host.service or name)]
        by_fqdn = is_true(dig(self._values, "pod", "use_fqdn", "compute"))
        if short and by_fqdn and HOST not in root.options:
            message = "the chart gives Nova each host's `hostname --fqdn`; where that differs"
            self.notes.append(gap(f"{message}, set `service` for {some(short)}"))


def _label_name(key: str, values: Sequence[str]) -> str:
    says_enough = len(values) == 1 and values[0].lower() not in ("", "true", "yes", "enabled")
    return values[0] if says_enough else key.rpartition("/")[2]


def _merged(below: Any, above: Any) -> Any:
    """As Helm merges values: mappings key by key, and a null takes a key away."""
    if not isinstance(above, dict):
        return above
    both = mapping(below) | {key: _merged(dig(below, key), above[key]) for key in above}
    return {key: value for key, value in both.items() if value is not None}


def _options(nova: Values, release: Release) -> Options:
    """As the chart's toolkit writes each kind of value."""
    lines: list[tuple[str, str, str]] = []
    for section, options in sorted(nova.items()):
        for name, value in sorted(options.items()):
            texts = as_list(value.get("values") if isinstance(value, dict) else value)
            if dig(value, "type") != "multistring":
                texts = [",".join(texts)]
            lines += ((section, name, text) for text in texts)
    return read_assignments(lines, release)


def _interface(name: str, values: Any, prefix: str) -> dict[str, list[str]]:
    """The variables by which the chart's start scripts pick an address."""
    values = mapping(values)
    if not is_true(values.get("address_search_enabled", "true")):
        return {}
    return {
        f"{name}_{way}": [str(values.get(f"{prefix}_{way}") or "")]
        for way in ("interface", "network_cidr")
    }


def _check_conf(document: Document, at: KeyPath) -> None:
    nova = (*at, "conf", "nova")
    for section in _mapping_at(document, nova):
        for name, value in _mapping_at(document, (*nova, section)).items():
            if isinstance(value, dict) and value.get("type") in ("multistring", "csv"):
                value = value.get("values")
            if not all(isinstance(item, str) for item in as_list(value)):
                message = "must be text, a list of texts or a `multistring`; put JSON in quotes"
                raise _refusal(document, (*nova, section, name), message)


def _mapping_at(document: Document, path: KeyPath) -> Values:
    """A number in the path is the index of an override, in a list that has been checked."""
    node = document.data
    for depth, key in enumerate(path):
        node = (
            node[key]
            if isinstance(key, int)
            else _as_mapping(document, path[:depth], node).get(key)
        )
    return _as_mapping(document, path, node)


def _as_mapping(document: Document, path: KeyPath, node: Any) -> Values:
    if node is not None and not isinstance(node, dict):
        raise _refusal(document, path, "must be a mapping")
    return mapping(node)


def _refusal(document: Document, path: KeyPath, message: str) -> FleetError:
    return FleetError([Problem(document.locate(path), f"{_dotted(path) or 'values'}: {message}")])


def _dotted(path: KeyPath) -> str:
    return ".".join(map(quotable, path))
