"""What Nova and libvirt refuse among the basic settings and `nova_conf`, as two tables.

One holds on any host, and the other depends on a host's facts. The optional features know their own
conflicts. No message quotes a value from `nova_conf`.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Generic, NamedTuple, TypeVar

from novapool.base.data import as_items, as_list, is_true
from novapool.base.versions import Version, is_older, parse_version
from novapool.fleet.features.feature import Conflict, Effect, Machine
from novapool.fleet.raw_conf import Place, RawValue, place_of, raw_options, spelt
from novapool.fleet.releases import RELEASES, Release
from novapool.fleet.schema import FleetFile
from novapool.fleet.settings import ARM, HOST_MODES, Settings

T = TypeVar("T")


class Setup(NamedTuple):
    """A pool, and the fleet that it is in."""

    settings: Settings
    spec: FleetFile
    release: Release
    raw: Mapping[Place, RawValue]
    """The options of `nova_conf` that this release has, under their current names."""

    @classmethod
    def of(cls, settings: Settings, spec: FleetFile, release: Release) -> "Setup":
        if not settings.nova_conf:
            return cls(settings, spec, release, {})
        from novapool.fleet.nova_options import registry

        known, given = registry(release.nova), raw_options(settings.nova_conf)
        raw = {known.current(place): value for place, value in given if known.find(place)}
        return cls(settings, spec, release, raw)

    def lines(self, option: str) -> list[str]:
        """Empty for an option that is unset, or that comes from a secret."""
        value = self.raw.get(place_of(option))
        return [] if isinstance(value, dict) else as_list(value)

    def text(self, option: str) -> str:
        return ",".join(self.lines(option))

    def is_on(self, option: str) -> bool:
        return is_true(self.text(option))

    def number(self, option: str, otherwise: int) -> int:
        try:
            return int(self.text(option))
        except ValueError:
            return otherwise


class Refusal(NamedTuple, Generic[T]):
    effect: Effect
    key: str
    """The dotted key that the finding points to: a pool's, the fleet's, or `hosts.` and a fact."""
    applies: Callable[[T], object]
    """If it returns text, that replaces `{}` in the message."""
    message: str
    remedy: str
    until: int = RELEASES[-1].nova
    """The last Nova that it holds for. An option that a release lacks is never in `Setup.raw`."""


def _raw(
    effect: Effect,
    option: str,
    applies: Callable[[Setup], object],
    message: str,
    remedy: str = "Remove it from `nova_conf`.",
    until: int = RELEASES[-1].nova,
) -> Refusal[Setup]:
    """For an option of `nova_conf`, whose name starts the message."""
    place = place_of(option)
    return Refusal(
        effect,
        f"nova_conf.{option}",
        lambda pool: place in pool.raw and applies(pool),
        f"{spelt(place)} {message}",
        remedy,
        until,
    )


def _form(
    effect: Effect, option: str, pattern: str, meaning: str, *, items: bool = False
) -> Refusal[Setup]:
    """For text that oslo.config takes, and that Nova or a library then fails to parse."""

    def is_malformed(pool: Setup) -> bool:
        parts = as_items(pool.lines(option)) if items else pool.lines(option)
        return not all(re.fullmatch(pattern, part) for part in parts)

    return _raw(effect, option, is_malformed, f"must be {meaning}", "Correct or remove it.")


def _path(option: str, *there: str, is_made: bool = False) -> Refusal[Setup]:
    """For a path that must exist, or whose folder must if Nova makes the file itself."""

    def is_unsupplied(pool: Setup) -> bool:
        if not (text := pool.text(option)) or (is_made and not text.startswith("/")):
            return False
        path = PurePosixPath(text).parent if is_made else PurePosixPath(text)
        return not (any(map(path.match, there)) or pool.settings.pod.mounts_at(text))

    message = "names a path that no mount supplies, so it must be in the image"
    return _raw("doubt", option, is_unsupplied, message, "Add it to `pod.mounts`, or remove it.")


_FOLDERS = ("/tmp", "/var/tmp", "/dev", "/dev/shm", "/var/lib/nova", "/var/lib/nova/instances")
_LEVELS = r"CRITICAL|FATAL|ERROR|WARN|WARNING|INFO|DEBUG|TRACE|NOTSET|\s*[0-9]+"
_PRIVILEGED = (
    "nova_sys_admin",
    "privsep_osbrick",
    "vif_plug_ovs_privileged",
    "vif_plug_linux_bridge_privileged",
)
# No QEMU has the first three, Arm's has the next, and the rest have no PCI bus for Nova's devices.
_NO_X86_MACHINE = r"pc-q35|pc-i440fx|i440fx|virt(-.*)?|isapc|microvm|none"


def _unusable_machine(pool: Setup) -> str | None:
    name = pool.settings.machine_type or ""
    return name if pool.settings.arch != ARM and re.fullmatch(_NO_X86_MACHINE, name) else None


def _has_no_threads(pool: Setup) -> bool:
    """Up to 2025.1 they are eventlet's, whose pool may be empty."""
    least = 1 if pool.release.nova >= 32 else 0
    return pool.number("DEFAULT.sync_power_state_pool_size", 1) < least


def _has_unescaped_host(pool: Setup) -> bool:
    bus = pool.spec.control_plane.bus_of(pool.settings.cell)
    return bool(bus and re.search(r"[#?]|%[0-9A-Fa-f]{2}", bus.virtual_host))


ON_ANY_HOST: tuple[Refusal[Setup], ...] = (
    _raw(
        "start",
        "DEFAULT.force_raw_images",
        lambda pool: (
            "rbd" in pool.settings.images.chosen.images_types
            and not pool.is_on("DEFAULT.force_raw_images")
        ),
        "cannot be off where guests' disks are on Ceph",
    ),
    _raw(
        "start",
        "compute.max_disk_devices_to_attach",
        lambda pool: pool.number("compute.max_disk_devices_to_attach", -1) == 0,
        "cannot be 0",
        "Write -1 for no limit.",
    ),
    _raw(
        "start",
        "libvirt.volume_enforce_multipath",
        lambda pool: (
            pool.is_on("libvirt.volume_enforce_multipath") and not pool.settings.volumes.multipath
        ),
        "needs multipath to be in use",
        "Set `volumes.multipath: true`, or remove the option.",
    ),
    _raw(
        "start",
        "DEFAULT.sync_power_state_pool_size",
        _has_no_threads,
        "must be at least 1",
        until=33,
    ),
    _raw(
        "start",
        "DEFAULT.use_eventlog",
        lambda pool: pool.is_on("DEFAULT.use_eventlog"),
        "works only on Windows",
    ),
    _form(
        "start",
        "DEFAULT.default_log_levels",
        f"[^=]*=({_LEVELS})",
        "a list of NAME=LEVEL, with each level in capitals",
        items=True,
    ),
    _form("start", "DEFAULT.virt_mkfs", ".*=.*", "OS_TYPE=COMMAND"),
    _form(
        "start",
        "upgrade_levels.conductor",
        r"3\.[0-9]+|liberty|mitaka|newton|ocata",
        "3.0; Nova knows neither `auto` nor a recent release's name here",
    ),
    _form("start", "upgrade_levels.baseapi", r"1\.[0-9]+", "a version from 1.0 on, and below 2"),
    *(
        _form(
            "start",
            f"{section}.capabilities",
            "CAP_[A-Z_]+|[0-9]+",
            "a list of capabilities such as CAP_NET_ADMIN",
            items=True,
        )
        for section in _PRIVILEGED
    ),
    Refusal(
        "start",
        "control_plane",
        _has_unescaped_host,
        "Nova puts the bus's `virtual_host` into a URL without escaping it, and so dials another",
        "Use a virtual host without `#`, `?` and `%` in its name.",
    ),
    _path("DEFAULT.log_config_append"),
    _path("DEFAULT.log_dir", *_FOLDERS),
    _path("DEFAULT.log_file", *_FOLDERS, is_made=True),
    _path("DEFAULT.tempdir", *_FOLDERS),
    _path("oslo_reports.file_event_handler", *_FOLDERS),
    _path("libvirt.rng_dev_path", "/dev/*"),
    _form("boot", "libvirt.disk_prefix", "((vd|sd|hd|xvd|ubd)[a-z]*)?", "vd, sd, hd, xvd or ubd"),
    _form(
        "boot",
        "DEFAULT.instance_name_template",
        r"[^/%]*(%(\(\w+\))?[-#0 +]*[0-9]*[diouxXs][^/%]*)+",
        "a name without `/` that differs between guests, such as instance-%08x",
    ),
    _raw(
        "boot",
        "spice.require_secure",
        lambda pool: (
            pool.is_on("spice.require_secure")
            and pool.settings.spice.enabled
            and pool.spec.manage_pods != ("none",)
            and not pool.spec.libvirt.qemu_conf.get("spice_tls")
        ),
        "needs QEMU to serve SPICE with TLS",
        "Set `spice_tls` and `spice_tls_x509_cert_dir` in `libvirt.qemu_conf`, or remove it.",
    ),
    Refusal(
        "boot",
        "vcpu_type",
        lambda pool: (
            pool.settings.arch != ARM
            and (pool.settings.virt_type, *pool.settings.vcpu_type) == ("qemu", "host-passthrough")
        ),
        "`host-passthrough` needs KVM, and `virt_type` is qemu",
        "Use `host-model` or a named model.",
    ),
    Refusal(
        "boot",
        "machine_type",
        _unusable_machine,
        "{} is no machine type for Nova's x86 guests",
        "Use `pc`, `q35` or a version of one, such as `pc-q35-8.2`.",
    ),
    _raw(
        "futile",
        "libvirt.cpu_power_management",
        lambda pool: (
            pool.is_on("libvirt.cpu_power_management") and not pool.settings.cpu_pinning.dedicated
        ),
        "acts only on dedicated CPUs, and early builds of 2023.1 and 2023.2 refuse to start "
        "without any",
        "Set `cpu_pinning.dedicated`, or remove the option.",
    ),
)


class Placed(NamedTuple):
    """A pool on one kind of host."""

    pool: Setup
    host: Machine

    def lacks(self, path: str, value: str) -> bool:
        return self.host.lacks(path, value, self.pool.settings.virt_type)


def _below(version: Version, least: Version) -> str | None:
    return ".".join(map(str, least[:2])) if is_older(version, least) else None


def _unsupported_mode(on: Placed) -> str | None:
    settings = on.pool.settings
    mode = settings.vcpu_type[0]
    is_judged = mode in HOST_MODES and settings.virt_type == "kvm" and settings.arch != ARM
    return mode if is_judged and on.host.platform.supports(f"cpu/{mode}") is False else None


def _missing_machine(on: Placed) -> str | None:
    settings = on.pool.settings
    if _unusable_machine(on.pool) or on.host.is_arm != (settings.arch == ARM):
        return None
    # Nova has these two defaults of its own, whatever QEMU's is.
    name = settings.machine_type or ("virt" if settings.arch == ARM else "pc")
    listed = on.host.platform.has_machine(name)
    upstream = re.fullmatch(r"(?:pc-q35|pc-i440fx|virt)-([0-9]+\.[0-9]+)", name)
    is_too_new = upstream and is_older(on.host.qemu, parse_version(upstream[1]))
    return name if listed is False or (listed is None and is_too_new) else None


def _missing_video(on: Placed) -> str | None:
    """The model of a guest whose image names none. Without a console it gets no video at all."""
    settings, spice = on.pool.settings, on.pool.settings.spice.enabled
    model = "qxl" if spice and settings.arch != ARM and on.pool.release.nova < 31 else "virtio"
    has_console = spice or settings.vnc.enabled is not False
    return model if has_console and on.lacks("devices/video/modelType", model) else None


_NEWER_IMAGE = "Upgrade the libvirt image first, and then read the hosts' facts again."

ON_SOME_HOSTS: tuple[Refusal[Placed], ...] = (
    Refusal(
        "start",
        "hosts.versions",
        lambda on: _below(on.host.libvirt, on.pool.release.least_libvirt),
        "this release needs libvirt {} or later",
        _NEWER_IMAGE,
    ),
    Refusal(
        "start",
        "hosts.versions",
        lambda on: _below(on.host.qemu, on.pool.release.least_qemu),
        "this release needs QEMU {} or later",
        _NEWER_IMAGE,
    ),
    Refusal(
        "start",
        "nova_conf.libvirt.tb_cache_size",
        lambda on: (
            on.pool.settings.virt_type == "qemu"
            and on.pool.number("libvirt.tb_cache_size", 0) > 0
            and _below(on.host.libvirt, (8, 0))
        ),
        "[libvirt] tb_cache_size needs libvirt {} or later",
        "Remove it from `nova_conf`, or upgrade the libvirt image.",
        until=30,
    ),
    Refusal(
        "kvm",
        "hosts.cpu",
        lambda on: on.pool.settings.virt_type == "kvm" and on.host.platform.no_kvm_because,
        "`virt_type` is kvm, and the hosts have no KVM: {}",
        "Turn virtualisation on in their firmware, load the kvm module, and read their facts "
        "again. Or give them a pool with `virt_type: qemu`.",
    ),
    Refusal(
        "boot",
        "vcpu_type",
        _unsupported_mode,
        "the hosts' libvirt does not support {}",
        "Use a mode that `virsh domcapabilities` shows as supported.",
    ),
    Refusal(
        "boot",
        "machine_type",
        _missing_machine,
        "the hosts' QEMU has no machine type {}",
        "Set `machine_type` to one that `virsh capabilities` lists on each host.",
    ),
    Refusal(
        "boot",
        "vnc",
        lambda on: (
            on.pool.settings.vnc.enabled is not False and on.lacks("devices/graphics/type", "vnc")
        ),
        "Nova gives each guest a VNC console, and the hosts' QEMU has none",
        "Set `vnc.enabled: false`, or use another libvirt image.",
    ),
    Refusal(
        "boot",
        "hosts.cpu",
        _missing_video,
        "Nova gives guests {} video unless their image names another, and the hosts' QEMU lacks it",
        "Add QEMU's module for it to the libvirt image, and read the hosts' facts again.",
    ),
)


def refusals(
    table: tuple[Refusal[T], ...], subject: T, nova: int
) -> Iterator[tuple[str, Conflict]]:
    """Those that apply, each after the first part of its key."""
    for effect, key, applies, message, remedy, until in table:
        if nova <= until and (found := applies(subject)):
            block, _, rest = key.partition(".")
            yield block, Conflict(rest, message.replace("{}", str(found)), remedy, effect)
