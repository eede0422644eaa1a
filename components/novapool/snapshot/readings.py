"""What libvirt and Nova say of a host, without what differs between equal machines."""

import datetime
import hashlib
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from novapool.cpu import Catalogues, CpuInputError, Description, identify, parse_description
from novapool.cpu.files import parse_xml
from novapool.cpu.readers.libvirt_platform import native_guest
from novapool.fleet.hosts import SecurityDriver
from novapool.node.layout import PKI

_BREAK = "--novapool--"
_VIRSH = "virsh --connect qemu:///system"
HOST_SCRIPT = f"; echo {_BREAK}; ".join(
    f"{_VIRSH} {command}" for command in ("version --daemon", "capabilities", "domcapabilities")
)

_CERTIFICATE = f"{PKI}/server-cert.pem"
CERTIFICATE_SCRIPT = f"[ ! -e {_CERTIFICATE} ] || openssl x509 -in {_CERTIFICATE} -noout -enddate"

NOVA_SUFFIX = "cpu-info.json"
FILE_NAME = re.compile(r"[a-z0-9-]+\.[0-9a-f]{10}\.((dom)?capabilities\.xml|cpu-info\.json)")
_HOST_CPU = ("arch", "model", "vendor", "signature", "maxphysaddr", "pages", "feature")
_VERSIONS = {
    "libvirt": re.compile(r"^Running against daemon: (\d+\.\d+\.\d+)", re.MULTILINE),
    "qemu": re.compile(r"^Running hypervisor: QEMU (\d+\.\d+\.\d+)", re.MULTILINE),
}


@dataclass(frozen=True)
class Reading:
    files: Mapping[str, str]
    """The CPU's descriptions. Each name holds a digest of the text, so no file ever changes."""
    versions: Mapping[str, str]
    kvm: bool = True
    machine_types: frozenset[str] = frozenset()
    security_driver: SecurityDriver | None = None

    @property
    def descriptions(self) -> frozenset[Description]:
        return frozenset(map(_parsed, self.files.values()))


def from_libvirt(output: str) -> Reading:
    """From what HOST_SCRIPT prints. Raises CpuInputError."""
    parts = output.split(f"{_BREAK}\n")
    if len(parts) != 3:
        raise CpuInputError("virsh's output is cut short")
    versions = {name: m[1] for name, line in _VERSIONS.items() if (m := line.search(parts[0]))}
    if "libvirt" not in versions:
        raise CpuInputError("`virsh version --daemon` names no version")
    host, domain = parse_xml(parts[1].strip()), parse_xml(parts[2].strip())
    cpu = host.find("host/cpu")
    if cpu is None:
        raise CpuInputError("`virsh capabilities` describes no CPU")
    microcode = cpu.find("microcode")
    if microcode is not None and microcode.get("version", "").isdecimal():
        versions["microcode"] = hex(int(microcode.attrib["version"]))

    capabilities = Element("capabilities")
    SubElement(capabilities, "host").extend([_only(cpu, _HOST_CPU), *host.findall("host/iommu")])
    if (guest := native_guest(host)) is not None:
        SubElement(capabilities, "guest").append(guest)
    texts = {"capabilities.xml": _xml(capabilities)}
    # Without KVM this describes an emulator, and nothing of the host.
    if kvm := domain.findtext("domain") == "kvm":
        for sev in domain.iterfind("features/sev"):
            sev[:] = [child for child in sev if child.tag != "cpu0Id"]
        texts["domcapabilities.xml"] = _xml(domain)
    machine_types = frozenset(kind.text or "" for kind in host.iterfind("guest/arch//machine"))
    models = [model.text for model in host.iterfind("host/secmodel/model")]
    driver = security_driver(models) if models else None
    return Reading(_named(tuple(texts.items())), versions, kvm, machine_types, driver)


def certificate_end(output: str) -> int | None:
    """From what CERTIFICATE_SCRIPT prints. Raises CpuInputError."""
    try:
        end = output and datetime.datetime.strptime(
            output.strip(), "notAfter=%b %d %H:%M:%S %Y GMT"
        )
    except ValueError:
        raise CpuInputError("openssl names no end for the certificate") from None
    return int(end.replace(tzinfo=datetime.UTC).timestamp()) if end else None


def security_driver(models: Collection[str | None]) -> SecurityDriver:
    """Of libvirt's security models, the one that confines. Every libvirt also has `dac`."""
    return "apparmor" if "apparmor" in models else "selinux" if "selinux" in models else "none"


def from_nova(hypervisor: Mapping[str, Any]) -> Reading | None:
    """None for a compute node whose `cpu_info` describes no CPU."""
    info, versions = hypervisor.get("cpu_info"), {}
    if not isinstance(info, dict) or not isinstance(info.get("features"), list):
        return None
    kept = {key: info[key] for key in ("arch", "vendor", "model") if info.get(key)}
    text = json.dumps(kept | {"features": sorted(map(str, info["features"]))}, indent=2) + "\n"
    if hypervisor.get("hypervisor_type") == "QEMU" and (n := hypervisor.get("hypervisor_version")):
        versions["qemu"] = f"{n // 1_000_000}.{n // 1000 % 1000}.{n % 1000}"
    try:
        return Reading(_named(((NOVA_SUFFIX, text),)), versions)
    except CpuInputError:
        return None


@lru_cache(maxsize=1024)
def _named(texts: tuple[tuple[str, str], ...]) -> dict[str, str]:
    cpu = identify([_parsed(text) for _, text in texts], None, Catalogues.builtin())
    return {
        f"{cpu.group_name}.{hashlib.sha256(text.encode()).hexdigest()[:10]}.{suffix}": text
        for suffix, text in texts
    }


@lru_cache(maxsize=1024)
def _parsed(text: str) -> Description:
    return parse_description(text)


def _only(element: Element, tags: tuple[str, ...]) -> Element:
    kept = Element(element.tag)
    kept.extend(child for tag in tags for child in element.findall(tag))
    return kept


def _xml(root: Element) -> str:
    for parent in list(root.iter()):
        features = sorted(parent.findall("feature"), key=lambda feature: feature.get("name", ""))
        parent[:] = [*(child for child in parent if child.tag != "feature"), *features]
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"
