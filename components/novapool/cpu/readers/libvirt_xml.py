"""`virsh domcapabilities`, `virsh capabilities` and bare `<cpu>` elements."""

import re
from dataclasses import replace
from functools import lru_cache
from xml.etree.ElementTree import Element

from novapool.cpu.description import (
    X86_ARCHES,
    Description,
    Format,
    QemuModel,
    check_count,
    flag_mask,
    libvirt_arch,
    libvirt_vendor,
    parse_family_model,
    parse_microcode,
    parse_number,
    together,
)
from novapool.cpu.files import CpuInputError, attributes, child_text, line_at, parse_xml
from novapool.cpu.flags import ARCH_CAPABILITIES, EVERY_FLAG, HYPERVISOR, mask
from novapool.cpu.platform import Platform, merged
from novapool.cpu.readers import libvirt_platform

# A root starts a line, which a tag in a pasted command such as `grep '<cpu>'` does not.
_ROOT = re.compile(
    r"^[ \t]*(?:<\?xml[^>]{0,200}>[ \t]*)?(<(domainCapabilities|capabilities|cpu|domain)[\s>/])",
    re.MULTILINE,
)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_FOLDED = re.compile(r"""=(?:'[^'<\n]*+|"[^"<\n]*+)\n|>[^<\s][^<\n]*+\n[^<\s]""")
_POLICIES = ("require", "force", "disable", "forbid", "optional")
_USABLE = {"yes": True, "no": False}
_NEVER_OFFERED = mask("osxsave est tm2 pbe skinit wdt")
# In guest style libvirt also disables flags that the host has but QEMU cannot give.
_DISABLED_FOR_QEMU = ARCH_CAPABILITIES | mask("core-capability split-lock-detect rdtscp")


def read_xml(text: str) -> Description:
    """Read the libvirt documents in `text`, whatever a shell printed around it."""
    if "<!--" in text:
        text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    opening = _ROOT.search(text)
    if not opening:
        root = parse_xml(text, max(text.find("<"), 0))
        raise CpuInputError(
            f"expected <domainCapabilities>, <capabilities> or <cpu>, but found <{root.tag:.80}>"
        )
    found: dict[str, Description] = {}
    while opening:
        if opening[2] == "domain":
            raise CpuInputError(
                "this is a guest's XML, which does not describe its host; "
                "use the output of `virsh domcapabilities`",
                line=line_at(text, opening.start()),
            )
        if opening[2] in found:
            raise CpuInputError(
                "a second description starts here; save each in a file of its own and list both",
                line=line_at(text, opening.start()),
            )
        closing = re.compile(rf"</{opening[2]}\s*>").search(text, opening.start())
        end = closing.end() if closing else len(text)
        root = parse_xml(text, opening.start(1), end)
        if fold := _FOLDED.search(text, opening.start(1), end):
            raise CpuInputError(
                "a value is folded over two lines; send virsh's output straight to a file",
                line=line_at(text, fold.start()),
            )
        found[opening[2]] = _document(root)
        opening = _ROOT.search(text, end)
    return together(list(found.values()))


def _document(root: Element) -> Description:
    if root.tag.startswith("{"):
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
    if root.tag == "domainCapabilities":
        return _on(_domcapabilities(root), libvirt_platform.of_domcapabilities(root))
    if root.tag == "cpu":
        return _bare_cpu(root)
    cpu = root.find("host/cpu")
    if cpu is None:
        raise CpuInputError("<capabilities> has no <host><cpu> element")
    description = _cpu(cpu, Format.capabilities, child_text(cpu, "arch"))
    return _on(description, libvirt_platform.of_capabilities(root))


def _on(description: Description, platform: Platform) -> Description:
    return replace(description, platform=merged([platform, description.platform]))


def _domcapabilities(root: Element) -> Description:
    arch = libvirt_arch(child_text(root, "arch") or "x86_64")
    if root.find("cpu") is None:
        raise CpuInputError("<domainCapabilities> has no <cpu> element")
    host_model = root.find("cpu/mode[@name='host-model']")
    # Without KVM the document describes QEMU's emulated CPU, which says nothing of the host.
    if (
        child_text(root, "domain") == "qemu"
        or host_model is None
        or not child_text(host_model, "model")
    ):
        return Description(Format.domcapabilities, arch, hidden=EVERY_FLAG)
    description = _cpu(host_model, Format.domcapabilities, arch)
    if host_model.find("model[@fallback='allow']") is not None:
        # libvirt could not ask QEMU, and printed the host's own CPU in its place.
        return replace(description, format=Format.guest_cpu)
    custom = root.find("cpu/mode[@name='custom']")
    return replace(description, qemu_models=() if custom is None else _qemu_models(custom))


def _qemu_models(custom: Element) -> tuple[QemuModel, ...]:
    listed = {
        element.get("model"): tuple([feature.get("name") for feature in element])
        for element in custom.findall("blockers")
    }
    check_count(set().union(*listed.values()))
    blockers = {model: _blockers(flags) for model, flags in listed.items()}
    usable = {(m.text or "").strip(): m.get("usable", "") for m in custom.findall("model")}
    return tuple(
        QemuModel(name, _USABLE.get(usable[name]), blockers.get(name, 0)) for name in sorted(usable)
    )


@lru_cache(maxsize=4096)
def _blockers(flags: tuple[str | None, ...]) -> int:
    # An old QEMU prints an empty name for a flag that it cannot name.
    return flag_mask([flag for flag in flags if flag])


def _bare_cpu(cpu: Element) -> Description:
    if cpu.get("mode") in ("host-model", "host-passthrough", "maximum") and not child_text(
        cpu, "model"
    ):
        raise CpuInputError(
            f"<cpu mode='{cpu.get('mode')}'> is a guest's setting and describes no CPU; "
            "use the output of `virsh domcapabilities`"
        )
    description = _cpu(cpu, Format.host_cpu, child_text(cpu, "arch"))
    if not (cpu.get("mode") or cpu.get("match") or cpu.find("feature[@policy]") is not None):
        return description
    # `virsh cpu-baseline` writes a host's own CPU in guest style too. Only KVM's view has
    # the hypervisor flag without the flags that KVM keeps back.
    offered = description.present & HYPERVISOR and not description.present & _NEVER_OFFERED
    if offered:
        return replace(description, format=Format.hypervisor_cpu)
    hidden = description.hidden | description.disabled & _DISABLED_FOR_QEMU
    return replace(description, format=Format.guest_cpu, hidden=hidden)


def _cpu(cpu: Element, format: Format, arch: str | None) -> Description:
    listed: dict[str, list[str | None]] = {policy: [] for policy in _POLICIES}
    for feature in cpu.findall("feature"):
        policy = feature.get("policy", "require").strip().lower()
        if policy not in listed:
            raise CpuInputError(f"the feature policy {policy!r:.80} is not one of libvirt's")
        listed[policy].append(feature.get("name"))
    model = child_text(cpu, "model")
    arch = libvirt_arch(arch or "x86_64")
    if arch in X86_ARCHES and not model:
        raise CpuInputError("the <cpu> element names no <model>")
    signature, microcode = attributes(cpu, "signature"), attributes(cpu, "microcode")
    return Description(
        format,
        arch,
        libvirt_vendor(child_text(cpu, "vendor")),
        parse_family_model(signature.get("family"), signature.get("model")),
        parse_number(signature.get("stepping"), "stepping"),
        parse_microcode(microcode.get("version")),
        model,
        present=flag_mask(listed["require"] + listed["force"]),
        disabled=flag_mask(listed["disable"] + listed["forbid"] + listed["optional"]),
        hidden=flag_mask(listed["optional"]),
        platform=libvirt_platform.of_cpu(cpu),
    )
