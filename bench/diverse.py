"""Generates fleets in which hardly two hosts are alike, from the catalogue's models."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from novapool.cpu import Catalogues
from novapool.cpu.catalogue import CpuModel
from novapool.cpu.flags import mask, names, vmx_details

CPUS = 500
POOLS = 200

# Each processor's model, the older one by which its host's libvirt names it, and its signature.
_PROCESSORS = (
    ("Nehalem-IBRS", "Nehalem", (6, 46, 6)),
    ("SandyBridge-IBRS", "SandyBridge", (6, 45, 7)),
    ("Haswell-noTSX-IBRS", "Haswell-noTSX", (6, 63, 2)),
    ("Broadwell-IBRS", "Broadwell", (6, 79, 1)),
    ("Skylake-Client-IBRS", "Skylake-Client", (6, 94, 3)),
    ("Skylake-Server-IBRS", "Skylake-Server", (6, 85, 4)),
    ("Cascadelake-Server", "Cascadelake-Server", (6, 85, 7)),
    ("Icelake-Server", "Icelake-Server", (6, 106, 6)),
    ("SapphireRapids", "SapphireRapids", (6, 143, 8)),
    ("GraniteRapids", "SapphireRapids", (6, 173, 1)),
    ("EPYC-IBPB", "EPYC", (23, 1, 2)),
    ("EPYC-Rome", "EPYC-Rome", (23, 49, 0)),
    ("EPYC-Milan", "EPYC-Milan", (25, 1, 1)),
    ("EPYC-Genoa", "EPYC-Milan", (25, 17, 1)),
)
_EMULATED = "hypervisor x2apic tsc-deadline tsc_adjust umip arch-capabilities pschange-mc-no"
_BEYOND_THE_MODEL = {
    "Intel": mask(f"{_EMULATED} vmx ss pdpe1gb stibp ssbd md-clear ibpb ibrs amd-ssbd"),
    "AMD": mask(f"{_EMULATED} lbrv tsc-scale vmcb-clean pause-filter ssbd virt-ssbd amd-ssbd"),
}
_SETTINGS = (
    *("Nehalem", "Haswell-noTSX", "Broadwell-noTSX-IBRS", "Skylake-Server"),
    *("Cascadelake-Server-noTSX", "Icelake-Server", "EPYC", "EPYC-Rome"),
)
_EXTRA_FLAGS = ("pcid", "ssbd", "stibp", "md-clear", "pdpe1gb", "-mpx", "-hle", "-rtm", "-xsaves")
_BUILDS = (("9.0.0", "7.2.0"), ("10.0.0", "8.2.2"), ("11.3.0", "10.0.2"))
_FORMATS = ("capabilities", "domcapabilities")


def write_diverse(
    folder: Path, hosts: int, *, errors: bool, cpus: int = CPUS, pools: int = POOLS, seed: int = 0
) -> tuple[Path, Path]:
    """Write a fleet and a change that reaches all its hosts, and return their files.

    Any CPU is in any pool and zone, under any of three libvirts, 60 kernels and ten microcodes.
    With `errors`, two pools in three name a model, which most of their hosts cannot start.
    """
    chance = random.Random(seed)
    (folder / "cpus").mkdir(parents=True)
    for number in range(cpus):
        for format, lines in zip(_FORMATS, _described(number, chance), strict=True):
            (folder / "cpus" / f"{number}.{format}.xml").write_text("\n".join(lines))
    fleet: dict[str, Any] = {
        "version": 1,
        "openstack_release": "2025.1",
        "defaults": {"live_migration_interface": "eth1"},
        "pools": {f"pool-{n}": _pool(n, errors and n % 3 > 0, chance) for n in range(pools)},
        "zones": {"by": "label", "label": "room"},
        "hosts": {f"cmp-{n:05}": _host(n % pools, cpus, chance) for n in range(hosts)},
    }
    changed = {"machine_type": "q35", "cpu_extra_flags": ["-hle", "-rtm"]}
    files = folder / "fleet.yaml", folder / "changed.yaml"
    for file, defaults in zip(files, (fleet["defaults"], fleet["defaults"] | changed), strict=True):
        data = fleet | {"defaults": defaults}
        file.write_text(yaml.dump(data, Dumper=yaml.CSafeDumper, default_flow_style=None))
    return files


def _pool(number: int, is_named: bool, chance: random.Random) -> dict[str, Any]:
    pool: dict[str, Any] = {"match": {"pool": f"pool-{number}"}}
    if is_named:
        pool["vcpu_type"] = chance.choice(_SETTINGS)
        pool["cpu_extra_flags"] = chance.sample(_EXTRA_FLAGS, 3)
    return pool


def _host(pool: int, cpus: int, chance: random.Random) -> dict[str, Any]:
    cpu, (libvirt, qemu) = chance.randrange(cpus), chance.choice(_BUILDS)
    return {
        "labels": {"pool": f"pool-{pool}", "room": chance.choice("abc")},
        "cpu": [f"cpus/{cpu}.{format}.xml" for format in _FORMATS],
        "versions": {
            "libvirt": libvirt,
            "qemu": qemu,
            "kernel": f"{chance.choice(('5.15', '6.1', '6.8'))}.0-{chance.randrange(20)}",
            "microcode": hex(0x7000100 + chance.randrange(10)),
        },
    }


def _described(number: int, chance: random.Random) -> tuple[list[str], list[str]]:
    """A processor's own CPU, and what KVM offers of it, which lacks three flags."""
    name, base, (family, model, stepping) = _PROCESSORS[number % len(_PROCESSORS)]
    processor, named = _model(name), _model(base)
    has = processor.features | _BEYOND_THE_MODEL[processor.vendor or ""]
    # Older catalogues leave the details of nested VMX out of their models.
    implied = named.features & ~vmx_details(named.features)
    offered = has & ~mask(chance.sample(names(has & ~implied & ~mask("hypervisor")), 3))
    vendor = f"<vendor>{processor.vendor}</vendor>"
    own = [
        f"<capabilities><host><cpu><arch>x86_64</arch><model>{base}</model>{vendor}",
        f"<signature family='{family}' model='{model}' stepping='{stepping}'/>",
        *_features(has & ~implied & ~vmx_details(has) & ~mask("hypervisor")),
        "</cpu></host></capabilities>",
    ]
    kvm = [
        "<domainCapabilities><domain>kvm</domain><arch>x86_64</arch><cpu>",
        f"<mode name='host-model' supported='yes'><model fallback='forbid'>{base}</model>{vendor}",
        *_features(offered & ~implied, "policy='require' "),
        *_features((has | named.features) & ~offered, "policy='disable' "),
        "</mode><mode name='custom' supported='yes'>",
        *_opinions(has, base, with_blockers=number % 3 == 0),
        "</mode></cpu></domainCapabilities>",
    ]
    return own, kvm


def _opinions(flags: int, own: str, *, with_blockers: bool) -> Iterator[str]:
    """QEMU's list of models, as a recent libvirt prints it or as an old one does."""
    catalogue = Catalogues.builtin().all[1 if with_blockers else 0]
    for name in dict.fromkeys([*(model.name for model in catalogue.models.values()), own]):
        lacked = _model(name).features & ~flags
        blockers = lacked & ~vmx_details(lacked)
        yield f"<model usable='{'no' if blockers else 'yes'}'>{name}</model>"
        if blockers and with_blockers:
            yield from (f"<blockers model='{name}'>", *_features(blockers), "</blockers>")


def _features(flags: int, policy: str = "") -> Iterator[str]:
    return (f"<feature {policy}name='{name}'/>" for name in names(flags))


def _model(name: str) -> CpuModel:
    """As libvirt 11.3 defines it, the newest that a host has."""
    catalogues = Catalogues.builtin()
    found = catalogues.definition(name, catalogues.all[1])
    assert found
    return found
