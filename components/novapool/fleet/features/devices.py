"""The host's devices that guests may get: PCI devices and virtual GPUs."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from novapool.base.data import as_items, as_list, grouped, is_true, without_empty
from novapool.base.versions import is_older
from novapool.base.words import repeated
from novapool.fleet.features.feature import (
    NOVA_SERVICES,
    Conflict,
    Context,
    Feature,
    Lines,
    Machine,
    Mosk,
    Need,
    Obstacle,
    Specs,
    Value,
    Values,
    ineffective,
    overridden,
    refused,
    scheduler_filter,
    setting,
)
from novapool.fleet.model import (
    CommaListed,
    Listed,
    Model,
    Text,
    Word,
    matching,
    optional,
    required,
)

_HEX = "[0-9a-fA-F]"
_IN_PLACEMENT = "filter_scheduler.pci_in_placement"

Id = Annotated[str, matching(f"{_HEX}{{4}}", "four hexadecimal digits"), AfterValidator(str.lower)]
Address = Annotated[
    str,
    matching(
        rf"(((\*|{_HEX}{{0,4}}):)?(\*|{_HEX}{{0,2}}):)?(\*|[01]?{_HEX})?(\.[0-7*]?)?",
        "a PCI address such as 0000:41:00.0, in which `*` may stand for a part",
    ),
    Field(min_length=1),
]
Traits = CommaListed[Word]


def _compiles(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"must be a regular expression: {error}") from None
    return text


Regex = Annotated[Text, AfterValidator(_compiles)]


class AddressPattern(Model):
    domain: Regex | None = optional(None, "A regular expression for this part.")
    bus: Regex | None = optional(None, "Likewise.")
    slot: Regex | None = optional(None, "Likewise.")
    function: Regex | None = optional(None, "Likewise, such as `[2-7]`.")


class PciDevice(Model):
    vendor_id: Id | None = optional(None, "The vendor, as `lspci -n` prints it.")
    product_id: Id | None = optional(None, "The product, likewise.")
    address: Address | None = optional(None, "A device, or a physical function's VFs.")
    address_pattern: AddressPattern | None = optional(None, "Instead of `address`.")
    devname: Word | None = optional(None, "A physical function's interface, for its VFs.")
    physical_network: Text | None = optional(None, "Offer them as Neutron ports on this.")
    trusted: bool | None = optional(None, "Offer the VFs as trusted ones.")
    remote_managed: bool | None = optional(None, "A DPU programs the VFs' switch.")
    resource_class: Word | None = optional(None, "Their class in Placement.")
    traits: Traits = optional((), "Their traits in Placement.")
    managed: bool | None = setting(None, "libvirt swaps the device's driver.", since=31)
    live_migratable: bool | None = setting(None, "Its VFIO driver can migrate.", since=31)
    one_time_use: bool | None = setting(None, "Reserve it after each guest.", since=32)

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if self.address and self.address_pattern:
            raise ValueError("give `address` or `address_pattern`, not both")
        return self


class PciAlias(Model):
    name: Word = required("What a flavor's `pci_passthrough:alias` names.")
    vendor_id: Id | None = optional(None, "The devices' vendor.")
    product_id: Id | None = optional(None, "Their product.")
    device_type: Literal["type-PCI", "type-PF", "type-VF"] | None = optional(
        None, "Their type; `type-PF` for a device that has SR-IOV."
    )
    numa_policy: Literal["required", "preferred", "legacy", "socket"] | None = optional(
        None, "How near a guest's CPUs they must be."
    )
    resource_class: Word | None = setting(None, "Their class in Placement.", since=27)
    traits: Traits = setting(None, "Traits that they must have.", default=(), since=27)
    live_migratable: bool | None = setting(None, "Ask for devices that migrate.", since=31)


def _write_specs(entries: Iterable[PciDevice | PciAlias]) -> Lines:
    def text(value: object) -> object:
        if isinstance(value, AddressPattern):
            return {part: pattern for part, pattern in value if pattern}
        if isinstance(value, tuple):
            return ",".join(value)
        return json.dumps(value) if isinstance(value, bool) else str(value)

    specs = (
        {k.removesuffix("_pattern"): text(v) for k, v in entry if v not in (None, ())}
        for entry in entries
    )
    return Lines(tuple(map(json.dumps, specs)))


def _read_specs(raw: Any) -> list[Any]:
    lines = (json.loads(line) if isinstance(line, str) else line for line in as_list(raw))
    entries = (entry for line in lines for entry in as_list(line))
    # `*` is what leaving an id out means, and `pci` is the only capability type.
    idle = [("vendor_id", "*"), ("product_id", "*"), ("capability_type", "pci")]
    return [dict(item for item in entry.items() if item not in idle) for entry in entries]


def _read_devices(mosk: Mosk) -> Any:
    devices = _read_specs(mosk.option("pci.device_spec", "pci.passthrough_whitelist"))
    for device in devices:
        if isinstance(device.get("address"), dict):
            device["address_pattern"] = device.pop("address")
    if not devices and is_true(mosk.feature("neutron.sriov.enabled")):
        keys = {"device": "devname", "physnet": "physical_network", "trusted": "trusted"}
        for nic in as_list(mosk.feature("neutron.sriov.nics")):
            devices.append({ours: nic[theirs] for theirs, ours in keys.items() if theirs in nic})
        mosk.leave_out("num_vfs, mtu and hooks, as it is not nova-compute that creates VFs")
    return devices or None


class Pci(Feature):
    """PCI devices for guests: passed through by a flavor's alias, or as SR-IOV and vDPA ports."""

    devices: Listed[PciDevice] = setting(
        "pci.device_spec",
        "The devices that guests may get.",
        default=(),
        write=_write_specs,
        read=_read_devices,
    )
    aliases: Listed[PciAlias] = setting(
        "pci.alias",
        "Names for flavors to ask by.",
        default=(),
        write=_write_specs,
        read=lambda mosk: _read_specs(mosk.option("pci.alias")) or None,
    )
    report_in_placement: bool | None = setting(
        "pci.report_in_placement", "Track the devices in Placement. It cannot be turned off again."
    )
    schedule_in_placement: bool | None = setting(
        _IN_PLACEMENT, "The scheduler picks devices through Placement.", since=27
    )

    @property
    def _passed_through(self) -> list[PciDevice]:
        return [device for device in self.devices if not device.physical_network]

    @property
    def _networks(self) -> set[str]:
        return {device.physical_network for device in self.devices if device.physical_network}

    @property
    def _by_name(self) -> dict[str, list[PciAlias]]:
        return grouped((alias.name, alias) for alias in self.aliases)

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        for device in self.devices:
            yield from self._device_conflicts(device)
        for name, aliases in self._by_name.items():
            for message, remedy in self._alias_faults(aliases):
                # Earlier releases start, and fail each request for a device.
                fault = refused if pool.nova >= 31 else ineffective
                yield fault("aliases", f"the alias {name} {message}", remedy)
        if self.schedule_in_placement and self._passed_through and not self.report_in_placement:
            yield ineffective(
                "schedule_in_placement",
                "the scheduler looks for devices in Placement, and these hosts report none there",
                "Set `report_in_placement: true`.",
            )

    def _device_conflicts(self, device: PciDevice) -> Iterator[Conflict]:
        address = device.address or device.address_pattern
        if address and device.devname:
            yield refused("devices", "a device has both `address` and `devname`", "Keep one.")
        if device.devname and self.report_in_placement:
            message = "`devname` cannot stand beside `report_in_placement`"
            yield refused("devices", message, "Give the device's `address`.")
        if device.one_time_use and not self.report_in_placement:
            message = "`one_time_use` needs devices to be tracked in Placement"
            yield refused("devices", message, "Set `report_in_placement: true`.")
        if not (address or device.devname or device.vendor_id or device.product_id):
            message = "an entry selects nothing, so guests may get any device of the host"
            yield ineffective("devices", message, "Give its ids, `address` or `devname`.")

    def _alias_faults(self, aliases: list[PciAlias]) -> Iterator[tuple[str, str]]:
        placed = self.schedule_in_placement
        if not all(
            (a.vendor_id and a.product_id) or (placed and a.resource_class) for a in aliases
        ):
            remedy = "Give both ids, or a `resource_class` and `schedule_in_placement`."
            yield "selects no devices", remedy
        if len(aliases) == 1:
            return
        if placed:
            remedy = "Give the devices one `resource_class`, and the alias one entry."
            yield "has several entries, which Placement cannot serve", remedy
        kinds = {(alias.device_type, alias.numa_policy or "legacy") for alias in aliases}
        if len(kinds) > 1 or not aliases[0].device_type:
            remedy = "Give each of them the same `device_type` and `numa_policy`."
            yield "has entries that do not state one type and NUMA policy", remedy

    def host_conflicts(self, host: Machine, pool: Context) -> Iterator[Conflict]:
        if self.devices and host.platform.iommu is False:
            yield Conflict(
                "devices",
                "a guest with a PCI device needs an IOMMU, and the hosts' is off",
                "Turn it on in their firmware and kernel, and read their facts again.",
                "boot",
            )
        tagged = any(device.live_migratable is not None for device in self.devices)
        if tagged and (is_older(host.libvirt, (10, 0)) or is_older(host.qemu, (8, 2, 2))):
            yield refused(
                "devices",
                "`live_migratable`, even if false, needs libvirt 10.0 and QEMU 8.2.2",
                "Leave it out, or upgrade the libvirt image.",
            )

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterator[str]:
        for request in filter(None, specs.get("pci_passthrough:alias", "").split(",")):
            name = request.partition(":")[0].strip()
            if name not in self._by_name:
                yield f"it asks for the alias {name}, which is not in `pci.aliases`"
            elif not self._passed_through:
                yield f"it asks for the alias {name}, and `pci.devices` passes nothing through"

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if not all(device.live_migratable for device in self._passed_through):
            yield Obstacle("Nova refuses to live-migrate a guest that has a PCI device by alias.")
        movable = any(device.live_migratable for device in destination._passed_through)
        if any(device.live_migratable for device in self._passed_through) and not movable:
            yield Obstacle(
                "The destination has no live-migratable PCI devices for guests with one."
            )
        if lacking := sorted(self._networks - destination._networks):
            yield Obstacle(
                f"The destination has no SR-IOV or vDPA devices on {' or '.join(lacking)}, so "
                "guests with such a port cannot move."
            )
        if self._networks & destination._networks:
            yield Obstacle("Direct SR-IOV and vDPA ports are unplugged while their guest moves.")

    def changes(self, old: Self) -> Iterator[Conflict]:
        if old.report_in_placement and old._passed_through and not self.report_in_placement:
            yield refused(
                "report_in_placement",
                "nova-compute does not start without `report_in_placement` once it has reported "
                "devices",
                "Keep it on.",
            )
        if set(old.devices) - set(self.devices):
            yield ineffective(
                "devices",
                "PCI devices change or go; Nova keeps tracking those that guests hold, and under "
                "`report_in_placement` may refuse to start",
                "Move or delete the guests that hold them first.",
            )

    def needs(self, pool: Context) -> Iterator[Need]:
        if self.devices:
            yield scheduler_filter("PciPassthroughFilter", "PCI devices")
        for name, aliases in self._by_name.items():
            why = f"flavors with the alias {name}"
            yield Need(("api",), why, "pci.alias", _write_specs(aliases).values, "lines", name)
        if pool.nova >= 27 and (self.aliases or self._passed_through):
            value = json.dumps(bool(self.schedule_in_placement))
            yield Need(NOVA_SERVICES, "how PCI devices are scheduled", _IN_PLACEMENT, (value,))


_MDEV_TYPES = "devices.enabled_mdev_types"
_PER_TYPE = {
    "addresses": "device_addresses",
    "resource_class": "mdev_class",
    "max_instances": "max_instances",
}

MdevAddress = Annotated[
    str,
    matching(rf"{_HEX}{{4}}:{_HEX}{{2}}:{_HEX}{{2}}\.[0-7]", "a PCI address such as 0000:84:00.0"),
    AfterValidator(str.lower),
]
ResourceClass = Annotated[
    str, matching(r"VGPU|CUSTOM_[A-Z0-9_]{1,248}", "VGPU, or CUSTOM_ and capitals, digits and `_`")
]


class MdevType(Model):
    name: Annotated[str, matching(r"[A-Za-z0-9_-]{1,100}", "letters, digits and `_-`")] = required(
        "As `mdevctl types` prints it, such as `nvidia-35`."
    )
    addresses: CommaListed[MdevAddress] = optional(
        (), "The devices that offer it; by default all that no other type names."
    )
    resource_class: ResourceClass | None = optional(None, "Its class, if not `VGPU`.")
    max_instances: int | None = setting(None, "The most that a host offers.", since=29, ge=1)

    @property
    def is_vgpu(self) -> bool:
        return self.resource_class in (None, "VGPU")


def _read_types(mosk: Mosk) -> Any:
    types = []
    for name in as_items(mosk.option(_MDEV_TYPES, "devices.enabled_vgpu_types")):
        own = {k: mosk.option(f"mdev_{name}.{o}", f"vgpu_{name}.{o}") for k, o in _PER_TYPE.items()}
        types.append({"name": name} | without_empty(own))
    return types or None


class Vgpu(Feature):
    """Virtual GPUs, and other mediated devices."""

    also_sets = tuple(f"mdev_*.{option}" for option in _PER_TYPE.values())

    types: Listed[MdevType] = setting(
        _MDEV_TYPES,
        "The types that the hosts offer.",
        default=(),
        write=lambda types: tuple(mdev.name for mdev in types),
        read=_read_types,
    )

    def options(self, pool: Context) -> Values:
        own: dict[str, Value] = {
            f"mdev_{mdev.name}.{option}": getattr(mdev, key)
            for mdev in self.types
            for key, option in _PER_TYPE.items()
        }
        return {**super().options(pool), **own}

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if twice := repeated(address for mdev in self.types for address in mdev.addresses):
            yield refused("types", f"{twice} is listed twice", "Give each device one type.")
        yield from overridden("types", (mdev.name for mdev in self.types), "List each type once.")
        everywhere = [mdev for mdev in self.types if not mdev.addresses]
        remedy = "Give each type its `addresses`."
        if len(everywhere) > 1 or (everywhere and len(self.types) > 1 and pool.nova < 29):
            yield ineffective("types", "Nova drops types where one has no addresses", remedy)
        elif pool.nova < 29 and not all(mdev.is_vgpu for mdev in everywhere):
            yield ineffective("types", "Nova ignores the class of a type without addresses", remedy)

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterator[str]:
        offered = any(mdev.is_vgpu for mdev in self.types)
        if specs.get("resources:VGPU", "0") != "0" and not offered:
            yield "it asks for a VGPU, and `vgpu.types` offers none"

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        lacking = {mdev.name for mdev in self.types} - {mdev.name for mdev in destination.types}
        if self.types and nova < 29:
            yield Obstacle("Before 2024.1 a guest with a vGPU cannot live-migrate.")
        elif lacking:
            names = " or ".join(sorted(lacking))
            yield Obstacle(
                f"The destination does not offer {names}, so guests with one cannot move."
            )
        elif self.types:
            yield Obstacle(
                "A guest with a vGPU needs libvirt 8.6, QEMU 8.1 and Linux 5.18 on both hosts, and "
                "a long `live_migration.downtime_ms`."
            )

    def changes(self, old: Self) -> Iterator[Conflict]:
        if changed := sorted(mdev.name for mdev in set(old.types) - set(self.types)):
            yield ineffective(
                "types",
                f"the type {', '.join(changed)} changes or goes, and its existing mediated devices "
                "stay as they are",
                "Move their guests away, and remove the devices with `mdevctl` first.",
            )
