"""Rules on the raw options in `nova_conf`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from novapool.fleet import Location
from novapool.fleet.raw_conf import spelt
from novapool.plan.findings import Finding
from novapool.plan.model import Plan
from novapool.plan.rules.rule import error, info, rule, warning

if TYPE_CHECKING:
    from novapool.fleet.nova_options.review import Remark, Topic


def _report(plan: Plan, report: Callable[..., Finding], *topics: "Topic") -> Iterator[Finding]:
    """One finding for each line, however many pools inherit it."""
    if not (pools := [pool for pool in plan.pools.values() if pool.settings.nova_conf]):
        return
    from novapool.fleet.nova_options.review import review

    hosts: dict[tuple[Remark, Location], list[str]] = defaultdict(list)
    for pool in pools:
        for remark in review(pool.settings, plan.fleet.release):
            if remark.topic in topics:
                at = plan.locate_setting(pool.name, "nova_conf", *remark.place)
                hosts[remark, at] += pool.hosts
    for (remark, at), names in hosts.items():
        message = f"nova_conf: {spelt(remark.place)} {remark.text}"
        yield report(message, at, names, remedy=remark.remedy)


@rule("nova-conf-override", remedy="Set each option in one place.", waivable=False)
def override(plan: Plan) -> Iterator[Finding]:
    """Verdicts and the guard go by the typed settings, so `nova_conf` cannot change an option
    that one of them, or the pod, sets. Nor can it set one option under two names."""
    return _report(plan, error, "owned", "twice")


@rule("nova-conf-unknown", remedy="Correct it, or waive this rule if your image has the option.")
def unknown(plan: Plan) -> Iterator[Finding]:
    """Nova ignores an option that it does not know, without a word."""
    return _report(plan, error, "unknown")


@rule("nova-conf-value", remedy="Correct the value.")
def value(plan: Plan) -> Iterator[Finding]:
    """Nova fails on a bad value only when it reads it, which may be amid a build or a migration."""
    return _report(plan, error, "value")


@rule("nova-conf-deprecated", remedy="See Nova's release notes for what takes its place.")
def deprecated(plan: Plan) -> Iterator[Finding]:
    """A later release will ignore an old name, or an option that is deprecated for removal."""
    return _report(plan, warning, "deprecated")


@rule("nova-conf-literal", remedy="Write out the value that is meant.")
def literal(plan: Plan) -> Iterator[Finding]:
    """Text in `nova_conf` reaches Nova as it is written, so `$state_path` is not substituted."""
    return _report(plan, warning, "dollar")


@rule("nova-conf-preset", remedy="Remove the option to go back to novapool's choice.")
def preset(plan: Plan) -> Iterator[Finding]:
    """`nova_conf` may replace the few values that novapool picks without a typed setting."""
    return _report(plan, info, "preset")


RULES = (override, unknown, value, deprecated, literal, preset)
