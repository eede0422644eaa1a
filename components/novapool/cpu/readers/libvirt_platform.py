"""What libvirt's documents say of the hypervisor, as opposed to the CPU's flags."""

from xml.etree.ElementTree import Element

from novapool.cpu.arm import arm_core
from novapool.cpu.description import libvirt_arch, parse_number
from novapool.cpu.files import attributes, child_text
from novapool.cpu.platform import DomainCapabilities, Machine, Platform

_YES = {"yes": True, "no": False}


def of_cpu(cpu: Element) -> Platform:
    width = attributes(cpu, "maxphysaddr")
    sizes = (parse_number(pages.get("size"), "page size") for pages in cpu.findall("pages"))
    is_arm = libvirt_arch(child_text(cpu, "arch") or "") == "aarch64"
    return Platform(
        address_bits=parse_number(width.get("bits") or width.get("limit"), "address width"),
        page_sizes=tuple(sorted(size for size in sizes if size)),
        arm=arm_core(child_text(cpu, "vendor"), child_text(cpu, "model")) if is_arm else None,
    )


def native_guest(capabilities: Element) -> Element | None:
    """The <arch> element for guests of the host's own architecture."""
    own = child_text(capabilities, "host/cpu/arch") or "x86_64"
    return next((a for a in capabilities.iterfind("guest/arch") if a.get("name") == own), None)


def of_capabilities(root: Element) -> Platform:
    iommu = _YES.get(attributes(root, "host/iommu").get("support", ""))
    if (guest := native_guest(root)) is None:
        return Platform(iommu=iommu)
    kvm = guest.find("domain[@type='kvm']")
    # An old libvirt gives KVM an emulator and machine types of its own.
    places = [guest] if kvm is None else [kvm, guest]
    listed = next((found for place in places if (found := place.findall("machine"))), [])
    machines = (
        Machine(name, machine.get("canonical", name), machine.get("deprecated") == "yes")
        for machine in listed
        if (name := (machine.text or "").strip())
    )
    lacks_kvm = kvm is None and guest.find("domain") is not None
    return Platform(
        False if lacks_kvm else None if kvm is None else True,
        "`virsh capabilities` lists no domain of type kvm" if lacks_kvm else None,
        next((path for place in places if (path := child_text(place, "emulator"))), None),
        tuple(sorted(set(machines))),
        iommu=iommu,
    )


def of_domcapabilities(root: Element) -> Platform:
    supported: dict[str, bool] = {}
    values: dict[str, frozenset[str]] = {}

    def walk(element: Element, path: str) -> None:
        if (said := _YES.get(element.get("supported", ""))) is not None:
            supported[path] = said
        listed = element.findall("value")
        if listed or element.tag == "enum":
            values[path] = frozenset((value.text or "").strip() for value in listed)
        elif text := (element.text or "").strip():
            values[path] = frozenset({text})
        for child in element if element.tag != "mode" else ():
            if child.tag != "value":
                walk(child, f"{path}/{child.get('name', child.tag)}")

    for section in root:
        if len(section) or section.get("supported"):
            walk(section, section.tag)
    values.pop("features/sev/cpu0Id", None)  # It differs between equal machines.
    virt_type = child_text(root, "domain")
    max_vcpus = parse_number(attributes(root, "vcpu").get("max"), "number of vCPUs")
    domain = DomainCapabilities(
        virt_type, child_text(root, "machine"), supported, values, max_vcpus
    )
    return Platform(
        {"kvm": True, "qemu": False}.get(virt_type or ""),
        "`virsh domcapabilities` describes QEMU's emulator" if virt_type == "qemu" else None,
        child_text(root, "path"),
        domains=(domain,),
    )
