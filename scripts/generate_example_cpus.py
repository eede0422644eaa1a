"""Write the example host facts in stacks/cpus from the catalogue.

They imitate libvirt 10.0.0 on hosts with current microcode and nested virtualisation on.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

from novapool.cpu import Catalogues
from novapool.cpu.catalogue import CpuModel
from novapool.cpu.flags import DROPPED_FROM_MODELS, mask, names

FOLDER = Path(__file__).parent.parent / "stacks/cpus"
NOTICE = "<!-- Generated example, not a real host: see scripts/generate_example_cpus.py. -->"

INTEL = (
    "vme ss vmx pdcm f16c rdrand arat tsc_adjust abm pdpe1gb xsaveopt invtsc "
    "spec-ctrl stibp ssbd md-clear flush-l1d"
)
SKYLAKE = f"{INTEL} clflushopt pku xsaves"
CASCADELAKE = f"{SKYLAKE} arch-capabilities rdctl-no ibrs-all skip-l1dfl-vmentry mds-no tsx-ctrl"
ICELAKE = f"{CASCADELAKE} avx512ifma sha-ni rdpid fsrm pschange-mc-no"
AMD = "invtsc ibrs amd-ssbd lbrv tsc-scale vmcb-clean pause-filter pfthreshold"

HOST_ONLY = {
    "Intel": "ds acpi ht tm pbe dtes64 monitor ds_cpl smx est tm2 xtpr dca osxsave intel-pt",
    "AMD": "ht monitor osxsave cmp_legacy extapic ibs skinit wdt tce topoext perfctr_nb",
}
EMULATED_ANYWHERE = "hypervisor umip arch-capabilities skip-l1dfl-vmentry pschange-mc-no"
EMULATED = {
    "Intel": f"{EMULATED_ANYWHERE} ibpb ibrs amd-stibp amd-ssbd",
    "AMD": f"{EMULATED_ANYWHERE} x2apic tsc-deadline tsc_adjust spec-ctrl stibp ssbd virt-ssbd "
    "rdctl-no mds-no",
}


@dataclass(frozen=True)
class Example:
    model: str
    signature: tuple[int, int, int]
    microcode: int
    has: str
    lacks: str = ""


EXAMPLES = {
    "broadwell": Example("Broadwell-IBRS", (6, 79, 1), 0xB000040, INTEL),
    "skylake": Example("Skylake-Server-IBRS", (6, 85, 4), 0x2007006, f"{SKYLAKE} mpx"),
    "cascadelake": Example(
        "Cascadelake-Server", (6, 85, 7), 0x5003604, f"{CASCADELAKE} mpx", "hle rtm"
    ),
    "icelake": Example("Icelake-Server", (6, 106, 6), 0xD0003D1, ICELAKE, "hle rtm mpx"),
    "sapphirerapids": Example(
        "SapphireRapids",
        (6, 143, 8),
        0x2B000590,
        f"{ICELAKE} cldemote movdiri movdir64b",
        "hle rtm taa-no",
    ),
    "rome": Example("EPYC-Rome", (23, 49, 0), 0x830107A, AMD, "xsaves"),
    "milan": Example("EPYC-Milan", (25, 1, 1), 0xA0011D1, f"{AMD} vaes vpclmulqdq"),
}


def definitions(name: str) -> list[CpuModel]:
    """A model in every catalogue that has it, oldest first."""
    return [model for each in Catalogues.builtin().all if (model := each.model(name))]


def differences(name: str, flags: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The flags to require and to disable so that every catalogue reads the same CPU."""
    in_all, in_any = -1, 0
    for model in definitions(name):
        in_all &= model.features
        in_any |= model.features
    return names(flags & ~in_all), names(in_any & ~flags)


def era_models() -> list[CpuModel]:
    """The models of libvirt 10.0.0: those of 9.0 and the two that were added in between."""
    oldest = Catalogues.builtin().all[0].models.values()
    added = [definitions(name)[0] for name in ("SapphireRapids", "EPYC-Genoa")]
    return [model for model in [*oldest, *added] if not model.retired]


def capabilities(example: Example, vendor: str, flags: int) -> list[str]:
    # A host's own CPU is named after the richest model that it has in full.
    fitting = [m for m in era_models() if m.vendor == vendor and not differences(m.name, flags)[1]]
    model = max(fitting, key=lambda each: each.features.bit_count()).name
    family, number, stepping = example.signature
    return [
        "<capabilities>",
        "  <host>",
        "    <cpu>",
        "      <arch>x86_64</arch>",
        f"      <model>{model}</model>",
        f"      <vendor>{vendor}</vendor>",
        f"      <microcode version='{example.microcode}'/>",
        f"      <signature family='{family}' model='{number}' stepping='{stepping}'/>",
        *(f"      <feature name='{flag}'/>" for flag in differences(model, flags)[0]),
        "    </cpu>",
        "  </host>",
        "</capabilities>",
    ]


def domcapabilities(example: Example, vendor: str, flags: int) -> list[str]:
    required, disabled = differences(example.model, flags)
    waived = mask("svm") | DROPPED_FROM_MODELS
    usable = {m.name: not m.features & ~flags & ~waived for m in era_models()}
    return [
        "<domainCapabilities>",
        "  <domain>kvm</domain>",
        "  <arch>x86_64</arch>",
        "  <cpu>",
        "    <mode name='host-passthrough' supported='yes'/>",
        "    <mode name='host-model' supported='yes'>",
        f"      <model fallback='forbid'>{example.model}</model>",
        f"      <vendor>{vendor}</vendor>",
        *(f"      <feature policy='require' name='{flag}'/>" for flag in required),
        *(f"      <feature policy='disable' name='{flag}'/>" for flag in disabled),
        "    </mode>",
        "    <mode name='custom' supported='yes'>",
        *(f"      <model usable='{'yes' if ok else 'no'}'>{m}</model>" for m, ok in usable.items()),
        "    </mode>",
        "  </cpu>",
        "</domainCapabilities>",
    ]


def example_files() -> dict[str, str]:
    files = {}
    for name, example in EXAMPLES.items():
        model = definitions(example.model)[-1]
        vendor = model.vendor or ""
        hardware = (model.features | mask(example.has)) & ~mask(example.lacks)
        for kind, lines in (
            ("capabilities", capabilities(example, vendor, hardware | mask(HOST_ONLY[vendor]))),
            (
                "domcapabilities",
                domcapabilities(example, vendor, hardware | mask(EMULATED[vendor])),
            ),
        ):
            files[f"{name}.{kind}.xml"] = "\n".join([NOTICE, *lines, ""])
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the example host facts.")
    parser.add_argument("--into", type=Path, default=FOLDER, help="the folder to write to")
    folder = parser.parse_args().into
    for name, text in example_files().items():
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
