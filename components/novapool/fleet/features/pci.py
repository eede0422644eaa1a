"""PCI devices for guests: passed through by a flavor's alias, or as SR-IOV and vDPA ports."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from novapool.base.versions import is_older
from novapool.fleet.features.feature import (
    NOVA_SERVICES,
    Conflict,
    Context,
    Feature,
    Machine,
    Need,
    Obstacle,
    Specs,
    futile,
    refused,
    scheduler_filter,
)
from novapool.fleet.features.option import Lines, Mosk, as_list, setting
from novapool.fleet.model import CommaSeparated, Model, OneOrMore, Text, Word, matching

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
Traits = Annotated[tuple[Word, ...], CommaSeparated]


def _compiles(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"must be a regular expression: {error}") from None
    return text


Regex = Annotated[Text, AfterValidator(_compiles)]


class AddressPattern(Model):
    domain: Regex | None = Field(None, description="A regular expression for this part.")
    bus: Regex | None = Field(None, description="Likewise.")
    slot: Regex | None = Field(None, description="Likewise.")
    function: Regex | None = Field(None, description="Likewise, such as `[2-7]`.")


class Device(Model):
    vendor_id: Id | None = Field(None, description="The vendor, as `lspci -n` prints it.")
    product_id: Id | None = Field(None, description="The product, likewise.")
    address: Address | None = Field(None, description="A device, or a physical function's VFs.")
    address_pattern: AddressPattern | None = Field(None, description="Instead of `address`.")
    devname: Word | None = Field(None, description="A physical function's interface, for its VFs.")
    physical_network: Text | None = Field(None, description="Offer them as Neutron ports on this.")
    trusted: bool | None = Field(None, description="Offer the VFs as trusted ones.")
    remote_managed: bool | None = Field(None, description="A DPU programs the VFs' switch.")
    resource_class: Word | None = Field(None, description="Their class in Placement.")
    traits: Traits = Field((), description="Their traits in Placement.")
    managed: bool | None = setting(None, "libvirt swaps the device's driver.", since=31)
    live_migratable: bool | None = setting(None, "Its VFIO driver can migrate.", since=31)
    one_time_use: bool | None = setting(None, "Reserve it after each guest.", since=32)

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if self.address and self.address_pattern:
            raise ValueError("give `address` or `address_pattern`, not both")
        return self


class Alias(Model):
    name: Word = Field(description="What a flavor's `pci_passthrough:alias` names.")
    vendor_id: Id | None = Field(None, description="The devices' vendor.")
    product_id: Id | None = Field(None, description="Their product.")
    device_type: Literal["type-PCI", "type-PF", "type-VF"] | None = Field(
        None, description="Their type; `type-PF` for a device that has SR-IOV."
    )
    numa_policy: Literal["required", "preferred", "legacy", "socket"] | None = Field(
        None, description="How near a guest's CPUs they must be."
    )
    resource_class: Word | None = setting(None, "Their class in Placement.", since=27)
    traits: Traits = setting(None, "Traits that they must have.", default=(), since=27)
    live_migratable: bool | None = setting(None, "Ask for devices that migrate.", since=31)


def _write(entries: Iterable[Device | Alias]) -> Lines:
    def text(value: object) -> object:
        if isinstance(value, AddressPattern):
            return {part: pattern for part, pattern in value if pattern}
        if isinstance(value, tuple):
            return ",".join(value)
        return json.dumps(value) if isinstance(value, bool) else str(value)

    specs = (
        {k.removesuffix("_pattern"): text(v) for k, v in each if v not in (None, ())}
        for each in entries
    )
    return Lines(tuple(map(json.dumps, specs)))


def _read(raw: Any) -> list[Any]:
    lines = (json.loads(each) if isinstance(each, str) else each for each in as_list(raw))
    entries = (entry for line in lines for entry in as_list(line))
    # `*` is what leaving an id out means, and `pci` is the only capability type.
    idle = [("vendor_id", "*"), ("product_id", "*"), ("capability_type", "pci")]
    return [dict(item for item in entry.items() if item not in idle) for entry in entries]


def _devices(mosk: Mosk) -> Any:
    devices = _read(mosk.option("pci.device_spec", "pci.passthrough_whitelist"))
    for device in devices:
        if isinstance(device.get("address"), dict):
            device["address_pattern"] = device.pop("address")
    if not devices and str(mosk.feature("neutron.sriov.enabled")).lower() in ("true", "yes", "on"):
        keys = {"device": "devname", "physnet": "physical_network", "trusted": "trusted"}
        for nic in as_list(mosk.feature("neutron.sriov.nics")):
            devices.append({ours: nic[theirs] for theirs, ours in keys.items() if theirs in nic})
        mosk.leave_out("num_vfs, mtu and hooks, as it is not nova-compute that creates VFs")
    return devices or None


class Pci(Feature):
    devices: Annotated[tuple[Device, ...], OneOrMore] = setting(
        "pci.device_spec",
        "The devices that guests may get.",
        default=(),
        write=_write,
        read=_devices,
    )
    aliases: Annotated[tuple[Alias, ...], OneOrMore] = setting(
        "pci.alias",
        "Names for flavors to ask by.",
        default=(),
        write=_write,
        read=lambda mosk: _read(mosk.option("pci.alias")) or None,
    )
    report_in_placement: bool | None = setting(
        "pci.report_in_placement", "Track the devices in Placement. It cannot be turned off again."
    )
    schedule_in_placement: bool | None = setting(
        _IN_PLACEMENT, "The scheduler picks devices through Placement.", since=27
    )

    @property
    def _passed_through(self) -> list[Device]:
        return [device for device in self.devices if not device.physical_network]

    @property
    def _by_name(self) -> dict[str, list[Alias]]:
        found = defaultdict(list)
        for alias in self.aliases:
            found[alias.name].append(alias)
        return found

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        for device in self.devices:
            yield from self._device_conflicts(device)
        for name, aliases in self._by_name.items():
            for message, remedy in self._alias_faults(aliases):
                # Earlier releases start, and fail each request for a device.
                yield Conflict("aliases", f"the alias {name} {message}", remedy, pool.nova >= 31)
        if self.schedule_in_placement and self._passed_through and not self.report_in_placement:
            yield futile(
                "schedule_in_placement",
                "the scheduler looks for devices in Placement, and these hosts report none there",
                "Set `report_in_placement: true`.",
            )

    def _device_conflicts(self, device: Device) -> Iterator[Conflict]:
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
            yield futile("devices", message, "Give its ids, `address` or `devname`.")

    def _alias_faults(self, aliases: list[Alias]) -> Iterator[tuple[str, str]]:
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

    def host_conflicts(self, host: Machine) -> Iterator[Conflict]:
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
        ours, theirs = (
            {d.physical_network for d in p.devices} - {None} for p in (self, destination)
        )
        if lacking := sorted(map(str, ours - theirs)):
            yield Obstacle(
                f"The destination has no SR-IOV or vDPA devices on {' or '.join(lacking)}, so "
                "guests with such a port cannot move."
            )
        if ours & theirs:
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
            yield futile(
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
            yield Need(("api",), why, "pci.alias", _write(aliases).values, "lines", name)
        if pool.nova >= 27 and (self.aliases or self._passed_through):
            value = json.dumps(bool(self.schedule_in_placement))
            yield Need(NOVA_SERVICES, "how PCI devices are scheduled", _IN_PLACEMENT, (value,))
