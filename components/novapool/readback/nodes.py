"""The Nodes' labels once the stack is applied, and the hosts that a pod selects by them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from novapool.readback.facts import Facts
from novapool.readback.resource import Resource, dig, holds_unknown, listed, mapping
from novapool.render import FLEET_LABEL, pool_label, render_node

_NAME = "metadata.name"


@dataclass(frozen=True)
class _Requirement:
    key: str
    operator: str
    values: tuple[str, ...]

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        try:
            above = int(value or "") - int(self.values[0])
        except (ValueError, IndexError):
            return False
        return above > 0 if self.operator == "Gt" else above < 0


class Nodes:
    def __init__(self, facts: Facts, resources: Iterable[Resource]) -> None:
        plan = facts.plan
        self.labels: dict[str, dict[str, str]] = {}
        """By host, or by Node for one that the facts lack."""
        self.unreadable: list[Resource] = []
        self._own_keys: set[str] = set()

        patched: dict[str, dict[str, str]] = {}
        for each in (each for each in resources if each.kind == "Node"):
            name, labels = each.get("metadata", "name"), each.get("metadata", "labels")
            if holds_unknown([name, labels]):
                self.unreadable.append(each)
            else:
                patched.setdefault(each.name, {}).update(mapping(labels))
                self._own_keys.update(mapping(labels))
        if facts.from_fleet_file:
            self._own_keys |= {FLEET_LABEL, pool_label(plan.fleet.name)}

        for name, host in plan.hosts.items():
            labels = patched.pop(host.node, None)
            if labels is None and facts.from_fleet_file:
                # The program labels only Nodes that exist, and this one later.
                labels = render_node(plan, host)["metadata"]["labels"]
            arch = "arm64" if host.cpu and host.cpu.arch == "aarch64" else "amd64"
            self.labels[name] = _built_in(host.node, arch) | host.facts.labels | (labels or {})
        for node, labels in patched.items():
            self.labels.setdefault(node, _built_in(node, "amd64") | labels)

    def selected_by(self, pod: Any) -> tuple[str, ...] | None:
        """The hosts that the pod may run on, whatever their taints; None if that is unknown."""
        if (terms := _terms(pod)) is None:
            return None
        found: set[str] = set()
        for term in terms:
            hosts: Iterable[str] = self.labels
            for requirement in term:
                hosts = [host for host in hosts if requirement.holds(self.labels[host])]
            found.update(hosts)
        return tuple(sorted(found))

    def labels_all_of(self, pod: Any) -> bool:
        """Whether the pod needs a label that the stack sets, and so runs on no unlisted Node."""
        return all(
            any(each.key in self._own_keys and each.operator in ("In", "Exists") for each in term)
            for term in _terms(pod) or ()
        )


def _built_in(node: str, arch: str) -> dict[str, str]:
    known = {"hostname": node, "os": "linux", "arch": arch}
    return {_NAME: node} | {f"kubernetes.io/{key}": value for key, value in known.items()}


def _terms(pod: Any) -> list[list[_Requirement]] | None:
    """Alternatives, each a list of requirements that must all hold."""
    selector, name = dig(pod, "nodeSelector"), dig(pod, "nodeName")
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    terms = dig(pod, "affinity", "nodeAffinity", required, "nodeSelectorTerms")
    if holds_unknown([selector, name, terms]):
        return None
    wanted = mapping(selector) | ({_NAME: name} if name else {})
    always = [_Requirement(key, "In", (value,)) for key, value in wanted.items()]
    if not terms:
        return [always]
    alternatives = (
        [
            _Requirement(dig(each, "key"), dig(each, "operator"), (*listed(dig(each, "values")),))
            for field in ("matchExpressions", "matchFields")
            for each in listed(dig(term, field))
        ]
        for term in listed(terms)
    )
    return [always + term for term in alternatives if term]
