"""The node labels that KubeVirt makes from its own libvirt's domcapabilities."""

from collections.abc import Collection

from novapool.base.data import intersection, union
from novapool.cpu.catalogue import QEMU_MAY_WAIVE, Catalogues
from novapool.cpu.description import (
    X86_ARCHES,
    Description,
    Format,
    QemuModel,
    flag_mask,
    libvirt_vendor,
)
from novapool.cpu.files import CpuInputError
from novapool.cpu.flags import EVERY_FLAG, X86_64, Bounds, mask, vmx_details

DOMAIN = ".node.kubevirt.io/"
KINDS = ("cpu-feature", "cpu-model", "cpu-vendor", "host-model-cpu", "host-model-required-features")


def read_labels(true: Collection[str], arch: str, may_go_on: bool) -> Description | None:
    """From the keys of the labels that are true. None if they say nothing of the CPU."""
    features, usable, vendors, hosts, required = (
        sorted(key.partition("/")[2] for key in true if key.startswith(kind + DOMAIN))
        for kind in KINDS
    )
    if not (features or usable or hosts):
        return None
    if len(hosts) > 1 or len(vendors) > 1:
        raise CpuInputError("KubeVirt's labels name two CPUs; keep each node in a file of its own")
    vendor, model = libvirt_vendor(next(iter(vendors), None)), next(iter(hosts), None)
    present = flag_mask(features + required)
    if arch not in X86_ARCHES:
        return Description(Format.kubevirt, arch, vendor, present=present, hidden=EVERY_FLAG)
    # The features are all that KVM offers, but some releases leave out those of a least model.
    is_whole = bool(present & mask("fpu"))
    if not is_whole:
        present |= X86_64 | union(_flags_of(name).sure for name in usable)
    # No label says which of its model's flags the host lacks.
    others = _flags_of(model).possible & ~present if model else 0
    hidden = EVERY_FLAG if not model or (may_go_on and not is_whole) else 0 if is_whole else others
    return Description(
        Format.kubevirt,
        arch,
        vendor,
        model=model,
        present=present,
        disabled=others,
        hidden=hidden,
        # A model without a label may only be one that KubeVirt calls obsolete.
        qemu_models=tuple(QemuModel(name, True, 0) for name in usable),
    )


def _flags_of(name: str) -> Bounds:
    """What a model has for certain when QEMU can run it, and what any libvirt counts to it."""
    found = [m.features for each in Catalogues.builtin().all if (m := each.model(name))]
    if not found:
        return Bounds(0, 0)
    common = intersection(found)
    return Bounds(common & ~QEMU_MAY_WAIVE & ~vmx_details(common), union(found))
