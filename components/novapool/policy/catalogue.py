"""The pack's policies: each rule with its default level, its settings and when it is judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from novapool.plan.rules import RULES
from novapool.plan.rules.rule import RuleOn
from novapool.policy.rules import coverage, objects, shared, standards


@dataclass(frozen=True)
class Policy:
    rule: RuleOn[Any]
    subject: Literal["plan", "stack", "resource"]
    """A rule on `resource` is given each one before it is applied, and at last the whole stack."""
    mandatory: bool = True
    """The level, unless the pack's configuration gives another."""
    settings: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """The JSON Schema of each setting. They are the keyword arguments of the rule's function."""


# The rules of `check` that a Plan rebuilt from resources can answer. The others are about how a
# fleet file is written, or the pack has one that reads more.
_MANDATORY = (
    "cpu-flag-unknown",
    "cpu-startup",
    "cpu-startup-unknown",
    "host-drain-unknown",
    "host-facts",
    "host-undrainable",
    "pool-overlap",
    "zone-missing",
)
_ADVISORY = (
    "cpu-flag-conflict",
    "cpu-flag-unavailable",
    "cpu-flag-unmigratable",
    "cpu-model-order",
    "cpu-model-vendor",
    "host-differs",
    "kernel-skew",
    "migration-hazard",
    "migration-one-way",
    "pool-empty",
    "zone-name",
)

FACTS = Policy(
    coverage.facts,
    "stack",
    settings={
        "file": {"type": "string"},
        "openstack_release": {"type": "string"},
        "waivers": {"type": "array", "items": {"type": "object"}},
    },
)
_FLOOR: dict[str, dict[str, Any]] = {
    "level": {"type": "integer", "minimum": 1, "maximum": 4},
    "mitigations": {"type": "array", "items": {"enum": list(standards.ATTACKS)}},
}
_POLICIES = (
    FACTS,
    Policy(coverage.unreadable, "stack"),
    Policy(coverage.not_judged, "stack", mandatory=False),
    Policy(objects.configmap_credential, "resource"),
    Policy(shared.image_unpinned, "resource", settings={"require_digest": {"type": "boolean"}}),
    Policy(objects.libvirt_update_strategy, "resource"),
    Policy(objects.nova_state, "resource"),
    Policy(objects.migration_insecure, "resource"),
    Policy(shared.console_open, "stack"),
    Policy(objects.zone_conflict, "stack"),
    Policy(standards.cpu_host_mode, "plan"),
    Policy(shared.storage_identity, "stack"),
    Policy(standards.cpu_floor, "plan", settings=_FLOOR),
    Policy(standards.lvm_preview, "plan", mandatory=False),
    *(Policy(RULES[id], "plan", id in _MANDATORY) for id in (*_MANDATORY, *_ADVISORY)),
)
POLICIES = {policy.rule.id: policy for policy in _POLICIES}
"""`facts` comes first, because the others work from its settings."""
