"""Settings that Nova refuses or defeats, and near misses that it takes.

The quick tests hold `check` to these. The lab holds Nova's own start-up code to the same answers.
"""

from typing import NamedTuple

from novapool.fleet.releases import RELEASES
from tests.fleets import ROOT

EVERY_FEATURE = ROOT / "tests" / "fleet" / "stored" / "v1-features" / "fleet.yaml"
NEWEST = RELEASES[-1].name
STARTUP, FUTILE = "feature-startup", "feature-futile"

IDS = {"vendor_id": "10de", "product_id": "2236"}
ALIAS = {"name": "gpu", **IDS}
VF = ALIAS | {"device_type": "type-VF"}
GPU = "0000:84:00.0"
IN_PLACEMENT = {"report_in_placement": True, "schedule_in_placement": True}
PARALLEL = {"live_migration": {"post_copy": True, "parallel_connections": 2}}


class Case(NamedTuple):
    settings: dict
    rule: str | None
    """The one rule that reports it."""
    words: str = ""
    release: str = NEWEST
    versions: dict = {"libvirt": "11.3.0", "qemu": "10.1.0"}  # noqa: RUF012


def file_backed(ratio, reserved, **more):
    return {
        "file_backed_memory": {"size_mb": 4096},
        "allocation_ratios": ratio,
        "reserved": {"memory_mb": reserved},
        **more,
    }


def pci(devices=(), aliases=(), **keys):
    return {"pci": {"devices": list(devices), "aliases": list(aliases), **keys}}


def vgpu(*addresses, **keys):
    types = [{"name": f"t{n}", "addresses": each, **keys} for n, each in enumerate(addresses)]
    return {"vgpu": {"types": types}}


def pmem(*names):
    return {"vpmem": {"namespaces": [{"label": f"L{n}", "names": x} for n, x in enumerate(names)]}}


def pinning(dedicated=None, shared=None, **more):
    return {"cpu_pinning": {"dedicated": dedicated, "shared": shared}, **more}


ON_BOTH = {
    "sets overlap": Case(pinning("2-7", "0-3"), STARTUP, "2 of the CPUs, from CPU 2"),
    "overlap excluded": Case(pinning("2-7,^2-3", "0-3"), None),
    "reserved and dedicated": Case(pinning("2-7", reserved={"cpus": 2}), STARTUP, "reserved.cpus"),
    "reserved and shared": Case(pinning(None, "2", reserved={"cpus": 2}), STARTUP, "reserved.cpus"),
    "none reserved": Case(pinning("2-7", reserved={"cpus": 0}), None),
    "files, no ratio": Case(file_backed({}, 0), STARTUP, "RAM ratio"),
    "files, initial ratio": Case(file_backed({"initial_ram": 1}, 0), STARTUP, "RAM ratio"),
    "files, other ratio": Case(file_backed({"ram": 1.5}, 0), STARTUP, "RAM ratio"),
    "files, all reserved": Case(file_backed({"ram": 1}, 4096), STARTUP, "4096 MiB"),
    "files": Case(file_backed({"ram": 1}, 0), None),
    "address and name": Case(pci([{"address": GPU, "devname": "np0"}]), STARTUP, "both"),
    "name in placement": Case(
        pci([{"devname": "np0"}], report_in_placement=True), STARTUP, "`devname`"
    ),
    "name": Case(pci([{"devname": "np0"}]), None),
    "short addresses": Case(pci([{"address": a} for a in (":0a:00.", "0a:00.0", "*", ".1")]), None),
    "two types of a GPU": Case(vgpu(GPU, GPU), STARTUP, GPU),
    "two GPUs": Case(vgpu(GPU, "0000:85:00.0"), None),
    "namespace twice": Case(pmem("ns0,ns1", "ns1"), STARTUP, "ns1"),
    "namespaces": Case(pmem("ns0,ns1", "ns2"), None),
}
MIGRATABLE = pci([IDS | {"live_migratable": False}])
AT_STARTUP = {
    **ON_BOTH,
    **{f"{name}, zed": case._replace(release="zed") for name, case in ON_BOTH.items()},
    "files, some reserved": Case(file_backed({"ram": 1}, None), STARTUP, "512 MiB"),
    "files, some reserved, zed": Case(file_backed({"ram": 1}, None), None, release="zed"),
    "single use": Case(pci([IDS | {"one_time_use": True}]), STARTUP, "one_time_use"),
    "single use in placement": Case(pci([IDS | {"one_time_use": True}], **IN_PLACEMENT), None),
    "alias without ids": Case(pci([], [{"name": "x", "vendor_id": "10de"}]), STARTUP, "selects no"),
    "alias without ids, zed": Case(pci([], [{"name": "x"}]), FUTILE, "selects no", "zed"),
    "alias by class": Case(pci([], [{"name": "x", "resource_class": "a"}]), STARTUP, "selects no"),
    "placed by class": Case(pci([], [{"name": "x", "resource_class": "a"}], **IN_PLACEMENT), None),
    "alias twice": Case(pci([], [VF, VF | {"product_id": "2237"}]), None),
    "alias twice, placed": Case(pci([], [VF, VF], **IN_PLACEMENT), STARTUP, "several entries"),
    "alias twice, untyped": Case(pci([], [ALIAS, ALIAS]), STARTUP, "one type"),
    "alias of two types": Case(pci([], [VF, VF | {"device_type": "type-PF"}]), STARTUP, "one type"),
    "alias of two policies": Case(pci([], [VF, VF | {"numa_policy": "socket"}]), STARTUP, "policy"),
    "migratable": Case(MIGRATABLE, None),
    "old libvirt": Case(
        MIGRATABLE, STARTUP, "10.0", versions={"libvirt": "9.0.0", "qemu": "9.0.0"}
    ),
    "old QEMU": Case(MIGRATABLE, STARTUP, "8.2.2", versions={"libvirt": "10.0.0", "qemu": "8.2.1"}),
    "parallel": Case(PARALLEL, None),
    "parallel, old QEMU": Case(
        PARALLEL, STARTUP, "QEMU 10.1", versions={"libvirt": "11.3.0", "qemu": "10.0.2"}
    ),
}
PAGES = {"node": 0, "size": "2MB", "count": 1}
LICENCES = {"name": "CUSTOM_LICENCE", "total": 2}
LATER = {
    "versions unknown": Case(PARALLEL | {"pci": {}}, None, versions={}),
    "reserves too much": Case(
        {"provider": {"resources": LICENCES | {"reserved": 3}}}, STARTUP, "CUSTOM_LICENCE"
    ),
    "class twice": Case({"provider": {"resources": [LICENCES] * 2}}, FUTILE, "only the last"),
    "ratio, all pinned": Case(pinning("2-7", allocation_ratios={"cpu": 4}), FUTILE, "shared CPUs"),
    "both ways to converge": Case(
        {"live_migration": {"post_copy": True, "auto_converge": True}}, FUTILE, "auto-converge"
    ),
    "never forced": Case(
        {"live_migration": {"timeout_action": "force_complete", "completion_timeout": 0}},
        FUTILE,
        "never forces",
    ),
    "post-copy, vGPU": Case(vgpu(GPU) | {"live_migration": {"post_copy": True}}, FUTILE, "vGPU"),
    "files and pages": Case(
        file_backed({"ram": 1}, 0, huge_pages={"sizes": "1GB"}), FUTILE, "huge"
    ),
    "pages twice": Case(
        {"huge_pages": {"reserved": [PAGES, PAGES | {"size": "2048"}]}}, FUTILE, "2048 KiB"
    ),
    "network twice": Case({"numa": {"physnets": [{"name": "p", "nodes": 0}] * 2}}, FUTILE, "last"),
    "any device": Case(pci([{"physical_network": "p"}]), FUTILE, "any device"),
    "placed, unreported": Case(pci([IDS], schedule_in_placement=True), FUTILE, "report none"),
    "two types everywhere": Case(vgpu(None, None), FUTILE, "drops types"),
    "one type everywhere": Case(vgpu(GPU, None), None),
    "one type everywhere, zed": Case(vgpu(GPU, None), FUTILE, "drops types", "zed"),
    "class everywhere, zed": Case(vgpu(None, resource_class="CUSTOM_A"), FUTILE, "class", "zed"),
    "SEV on Intel": Case({"sev": {"available": True}}, FUTILE, "only AMD"),
    "architecture twice": Case(
        {"emulation": {"machine_types": "s390x=a,s390x=b"}}, FUTILE, "entry for s390x"
    ),
    "no clean-up": Case(
        {"image_cache": {"interval": -1, "remove_unused": True}}, FUTILE, "are off"
    ),
    "no proxy": Case({"spice": {"enabled": True}}, FUTILE, "127.0.0.1"),
    "only a proxy": Case({"vnc": {"proxy_url": "https://a.example"}}, FUTILE, "cannot reach"),
    "no driver": Case({"notifications": {"format": "both"}}, FUTILE, "nothing is sent"),
}
