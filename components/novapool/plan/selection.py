"""The hosts that a selector names."""

from collections.abc import Callable, Collection, Iterator

from novapool.base.words import name_some
from novapool.fleet.schema import Selector
from novapool.fleet.validation import suggestion
from novapool.plan.model import HostPlan, Plan

_Term = tuple[str, Collection[str], Callable[[HostPlan], str | None]]
"""What is asked about, the values of which a host must have one, and how to read its value."""


def selected(plan: Plan, selector: Selector) -> set[str]:
    """Names alone may also be those of hosts that the plan lacks."""
    if not (terms := list(_terms(selector))):
        return set(plan.hosts if selector.all else selector.hosts)
    hosts = (h for h in plan.hosts.values() if not selector.hosts or h.name in selector.hosts)
    return {h.name for h in hosts if all(value_of(h) in values for _, values, value_of in terms)}


def selector_faults(plan: Plan, selector: Selector) -> Iterator[str]:
    """A misspelt value must not pass for a choice of no host."""
    is_sound = True
    for what, values, value_of in _terms(selector):
        known = sorted(filter(None, {value_of(host) for host in plan.hosts.values()}))
        for value in (value for value in values if value not in known):
            hint = suggestion(value, known) or (f"; hosts have {name_some(known)}" if known else "")
            is_sound = False
            yield f"no host has {what} {value!r}{hint}"
    if is_sound and not selected(plan, selector):
        yield f"no host matches {selector}"


def _terms(selector: Selector) -> Iterator[_Term]:
    def label(key: str) -> Callable[[HostPlan], str | None]:
        return lambda host: host.facts.labels.get(key)

    terms: list[_Term] = [
        *((f"the label {key} with the value", v, label(key)) for key, v in selector.match.items()),
        ("the pool", selector.pool, lambda host: host.pool),
        ("the zone", selector.zone, lambda host: host.zone),
        ("the CPU group", selector.group, lambda host: host.group),
    ]
    return (term for term in terms if term[1])
