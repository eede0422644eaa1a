"""What a guest sees: its firmware, virtual hardware and metadata."""

import json
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator

from novapool.base.data import as_items
from novapool.fleet.features.feature import (
    Conflict,
    Context,
    Feature,
    Machine,
    Mosk,
    Need,
    Obstacle,
    PodFile,
    Specs,
    Values,
    ineffective,
    overridden,
    refused,
    setting,
)
from novapool.fleet.model import AFTER_SCHEME, CommaListed, Numeric, Text, Word, matching

_FROM_THE_HOST = ("os", "hardware", "auto")


class Firmware(Feature):
    """What a guest's firmware shows and does. UEFI itself is chosen by the image."""

    serial_number: Literal["unique", "os", "hardware", "auto", "none"] | None = setting(
        "libvirt.sysinfo_serial", "A guest's serial number: its own UUID, one of the host, or none."
    )

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterator[str]:
        q35 = "q35" in (pool.settings.machine_type or "")
        if specs.get("os:secure_boot") == "required" and not q35:
            yield "it requires secure boot, and `machine_type` is no q35, so each image must be"

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        ours, theirs = self.serial_number or "unique", destination.serial_number or "unique"
        if ours != theirs or ours in _FROM_THE_HOST:
            yield Obstacle(
                "A guest's serial number changes at its first hard reboot after the move."
            )

    def changes(self, old: Self) -> Iterator[Conflict]:
        if (self.serial_number or "unique") != (old.serial_number or "unique"):
            yield ineffective(
                "serial_number",
                "guests get another serial number at their next hard reboot",
                "Check for licences that are tied to it.",
            )


QueueSize = Annotated[Literal[256, 512, 1024], Numeric]


class Virtio(Feature):
    """The queues of guests' virtio network interfaces."""

    rx_queue_size: QueueSize | None = setting("libvirt.rx_queue_size", "The receive queue.")
    tx_queue_size: QueueSize | None = setting(
        "libvirt.tx_queue_size", "The transmit queue, for vhost-user and vDPA."
    )
    max_queues: int | None = setting("libvirt.max_queues", "The most queues of a port.", ge=1)

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if vars(self) != vars(destination):
            yield Obstacle(
                "The hosts' virtio queues differ. Nova describes a guest's ports by the settings "
                "of the host that it leaves, so its next move may fail until a hard reboot."
            )

    def changes(self, old: Self) -> Iterator[Conflict]:
        for key, value in self:
            if value != getattr(old, key):
                yield ineffective(
                    key,
                    f"running guests keep their `{key}`, but Nova describes their ports with the "
                    "new one when they migrate, which may fail",
                    "Hard-reboot the guests, or change empty hosts.",
                )


EmulatedMachine = Annotated[
    str,
    matching(
        r"(aarch64|ppc64le|s390x|mipsel)=[a-z0-9][a-z0-9._-]{0,63}",
        "ARCH=TYPE such as aarch64=virt, for aarch64, ppc64le, s390x or mipsel",
    ),
]


def _read_machine_types(mosk: Mosk) -> Any:
    items = ("".join(item.split()) for item in as_items(mosk.option("libvirt.hw_machine_type")))
    return [item for item in items if not item.startswith("x86_64=")] or None


class Emulation(Feature):
    """Guests of other architectures, which an image asks for with `hw_emulation_architecture`."""

    machine_types: CommaListed[EmulatedMachine] = setting(
        None,
        "`ARCH=TYPE` for each emulated architecture. Joins `machine_type` in "
        "`[libvirt] hw_machine_type`.",
        default=(),
        read=_read_machine_types,
    )

    @property
    def _architectures(self) -> list[str]:
        return [entry.partition("=")[0] for entry in self.machine_types]

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        return overridden("machine_types", self._architectures, "List each architecture once.")

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if lacking := sorted({*self._architectures} - {*destination._architectures}):
            yield Obstacle(
                f"The destination's pool does not list {' or '.join(lacking)}; such guests need "
                "that emulator there."
            )


Security = Literal["user", "host", "deployment"]
_SWTPM_ACCOUNT = "novapool-swtpm"


class Vtpm(Feature):
    """Emulated TPMs, whose state is encrypted with a secret in Barbican."""

    enabled: bool | None = setting("libvirt.swtpm_enabled", "Offer TPMs. The images need swtpm.")
    user: Word | None = setting(
        "libvirt.swtpm_user",
        "Whom Nova gives a moved TPM's files to. Leave it unset: swtpm runs as `novapool-swtpm`.",
    )
    group: Word | None = setting("libvirt.swtpm_group", "Its group.")
    secret_security: CommaListed[Security] = setting(
        "libvirt.supported_tpm_secret_security",
        "Who may hold a TPM's secret; by default all.",
        default=(),
        since=33,
    )

    def _offers(self, security: str) -> bool:
        return bool(self.enabled) and security in (self.secret_security or (security,))

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        for key in ("user", "group"):
            if self.enabled and getattr(self, key) not in (None, _SWTPM_ACCOUNT):
                message = f"it starts only if its image has the {key} that `vtpm.{key}` names"
                yield Conflict(key, message, "Remove it: the pods add their own.", "doubt")

    def host_conflicts(self, host: Machine, pool: Context) -> Iterator[Conflict]:
        virt_type = pool.settings.virt_type
        if self.enabled and (
            host.platform.supports("devices/tpm", virt_type) is False
            or host.lacks("devices/tpm/backendModel", "emulator", virt_type)
        ):
            # Earlier releases look for swtpm in their own image, and each guest with a TPM fails.
            fault = refused if pool.nova >= 30 else ineffective
            remedy = "Add swtpm to the libvirt image, and read the hosts' facts again."
            yield fault("enabled", "the hosts' libvirt cannot emulate a TPM", remedy)

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterator[str]:
        security = specs.get("hw:tpm_secret_security")
        if "hw:tpm_version" in specs and not self.enabled:
            yield "it asks for a TPM, and `vtpm.enabled` is off"
        elif "hw:tpm_version" in specs and security and not self._offers(security):
            yield f"it asks for the secret security {security}, which `vtpm` does not list"

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if not self.enabled:
            return
        if nova >= 33 and self._offers("host") and destination._offers("host"):
            yield Obstacle("A guest with a TPM moves only if its secret security is `host`.")
        else:
            yield Obstacle("Guests with a TPM cannot live-migrate between these hosts.")

    def changes(self, old: Self) -> Iterator[Conflict]:
        if old.enabled and not self.enabled:
            yield ineffective(
                "enabled",
                "nova-compute does not start without vTPM on a host that has guests with one",
                "Cold-migrate those guests away first.",
            )

    def needs(self, pool: Context) -> Iterator[Need]:
        if self.enabled:
            yield Need(("api",), "the secrets of TPMs", "key_manager.backend", ("barbican",))


class ConfigDrive(Feature):
    """The disk on which a guest finds its metadata."""

    force: bool | None = setting("DEFAULT.force_config_drive", "Give every new guest one.")
    format: Literal["iso9660", "vfat"] | None = setting(
        "DEFAULT.config_drive_format", "Its file system; Nova deprecates the choice."
    )
    mkisofs: Text | None = setting("DEFAULT.mkisofs_cmd", "The image's program that writes it.")


_PROVIDERS = "api.vendordata_providers"
_TARGETS = "api.vendordata_dynamic_targets"
_MOST_BYTES = 256 << 10


def _json(text: str) -> str:
    if len(text.encode(errors="replace")) > _MOST_BYTES:
        raise ValueError(f"must be at most {_MOST_BYTES >> 10} KiB, as it goes into a ConfigMap")
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"must be JSON, as text: {error}") from None
    return text


def _targets(mosk: Mosk) -> Any:
    dynamic = "DynamicJSON" in str(mosk.option(_PROVIDERS))
    return mosk.option(_TARGETS) if dynamic else None


Target = Annotated[
    str, matching(f"[A-Za-z0-9_.-]+@https?{AFTER_SCHEME}", "NAME@URL, without credentials")
]


class Vendordata(Feature):
    """Data for every guest. A host writes it to config drives, and the metadata API serves it."""

    also_sets = (_PROVIDERS,)

    static: Annotated[str, AfterValidator(_json)] | None = setting(
        "api.vendordata_jsonfile_path",
        "The JSON text of `vendor_data.json`. It is no secret: every guest can read it.",
        write=lambda text: PodFile("vendordata.json", text),
        read=lambda mosk: None,  # MOSK names a file, and does not hold it.
    )
    targets: CommaListed[Target] = setting(
        _TARGETS, "`NAME@URL` of each service to ask per guest.", default=(), read=_targets
    )
    authenticate: bool | None = setting(None, "Send the targets a token of Keystone's `user`.")
    failure_fatal: bool | None = setting(
        "api.vendordata_dynamic_failure_fatal", "Fail the boot if a target does not answer."
    )

    def options(self, pool: Context) -> Values:
        providers = ("StaticJSON", "DynamicJSON") if self.targets else None
        return {**super().options(pool), _PROVIDERS: providers}

    def accounts(self) -> Iterator[str]:
        if self.authenticate:
            yield "vendordata_dynamic_auth"

    def needs(self, pool: Context) -> Iterator[Need]:
        why = "the same vendordata as on config drives"
        if self.static:
            text = "Put the text of `vendordata.static` in `[api] vendordata_jsonfile_path`."
            yield Need(("metadata",), text)
        if self.targets:
            yield Need(("metadata",), why, _PROVIDERS, ("StaticJSON,DynamicJSON",))
            yield Need(("metadata",), why, _TARGETS, (",".join(self.targets),))
        if self.targets and self.authenticate:
            yield Need(("metadata",), "Give `[vendordata_dynamic_auth]` a Keystone user.")
