"""A CPU as Node Feature Discovery labels it, in a form that is short enough for a hosts file."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from novapool.fleet.model import Model, Word, matching

_CPUID = "feature.node.kubernetes.io/cpu-cpuid."
_MODEL = "feature.node.kubernetes.io/cpu-model."
_LABELS = {
    "arch": "kubernetes.io/arch",
    "vendor": f"{_MODEL}vendor_id",
    "family": f"{_MODEL}family",
    "model": f"{_MODEL}id",
}


class NfdCpu(Model):
    arch: Word | None = Field(None, description="The label `kubernetes.io/arch`.")
    vendor: Word | None = Field(None, description="The label `cpu-model.vendor_id`.")
    family: Word | None = Field(None, description="The label `cpu-model.family`.")
    model: Word | None = Field(None, description="The label `cpu-model.id`.")
    cpuid: Annotated[str, matching(r"[A-Za-z0-9_.\s-]*", "names with spaces between them")] = Field(
        "", description="The names of the `cpu-cpuid.*` labels that are true, between spaces."
    )

    def labels(self) -> dict[str, str]:
        named = {label: value for key, label in _LABELS.items() if (value := getattr(self, key))}
        return named | {_CPUID + name: "true" for name in self.cpuid.split()}


def is_cpu_label(key: str) -> bool:
    return key.startswith((_CPUID, _MODEL))


def from_labels(labels: Mapping[str, str]) -> dict[str, str] | None:
    """The data of an NfdCpu, or None where the labels say nothing about the CPU."""
    flags = sorted(
        key.removeprefix(_CPUID)
        for key, value in labels.items()
        if key.startswith(_CPUID) and value.lower() == "true"
    )
    if not flags:
        return None
    named = {key: labels[label] for key, label in _LABELS.items() if labels.get(label)}
    return named | {"cpuid": " ".join(flags)}
