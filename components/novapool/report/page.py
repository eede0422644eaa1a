"""The report's HTML page. It has no script and loads nothing."""

import datetime
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from novapool.base.words import count, name_some, spans
from novapool.cpu import Verdict, guest_profile, reported_traits
from novapool.plan import Plan, PoolPlan
from novapool.plan.migration.matrix import Matrix
from novapool.plan.migration.paths import stuck_hosts
from novapool.plan.words import group_title
from novapool.report.findings import entries
from novapool.rules.grouping import hosts_by_cpu
from novapool.rules.model import Finding

_MOST_LINES = 500


def render_page(
    plan: Plan, findings: Sequence[Finding], matrix: Matrix, today: datetime.date
) -> str:
    environment = Environment(
        loader=PackageLoader("novapool.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"code": _code, "some": name_some, "counted": count}
    environment.filters["titled"] = cache(partial(group_title, plan))
    blocked = [stuck for stuck in stuck_hosts(plan) if stuck.verdict is Verdict.blocked]
    return environment.get_template("report.html").render(
        plan=plan,
        today=today,
        findings=entries(plan, findings, _MOST_LINES),
        severities=Counter(finding.severity.value for finding in findings),
        undrainable=sum(len(stuck.hosts) for stuck in blocked),
        matrix=matrix,
        pools=[_pool(plan, pool) for pool in plan.pools.values()],
        groups={name: _summary(plan, hosts) for name, hosts in plan.groups.items()},
        zones={name: _summary(plan, hosts) for name, hosts in plan.zones.items()},
    )


def _pool(plan: Plan, pool: PoolPlan) -> dict[str, Any]:
    cpus = [cpu for cpu in hosts_by_cpu(plan, pool.hosts) if cpu]
    levels = {guest_profile(pool.guest, plan.fleet.catalogues, cpu).level for cpu in cpus}
    nova = plan.fleet.release.nova
    traits = [set(reported_traits(cpu, pool.guest, nova=nova).reported) for cpu in cpus]
    return {
        "plan": pool,
        "levels": sorted(f"v{level}" for level in levels if level),
        "traits": sorted(set.intersection(*traits)) if traits else [],
        **_summary(plan, pool.hosts),
    }


def _summary(plan: Plan, names: Sequence[str]) -> dict[str, Any]:
    hosts = [plan.hosts[name] for name in names]
    described = (cpu.host_model for cpu in hosts_by_cpu(plan, names) if cpu)
    return {
        "hosts": names,
        "pools": _distinct(host.pool for host in hosts),
        "groups": _distinct(host.group for host in hosts),
        "zones": _distinct(host.zone for host in hosts),
        "host_models": _distinct(description.model for description in described if description),
        "qemu": _distinct(host.facts.versions.qemu for host in hosts),
        "kernels": _distinct(host.facts.versions.kernel for host in hosts),
    }


def _distinct(values: Iterable[str | None]) -> list[str]:
    return sorted(set(filter(None, values)))


def _code(text: str) -> Markup:
    """Escapes a message, and sets what it has between backticks as code."""
    tagged = Markup("<code>{}</code>").format
    return Markup().join(tagged(part) if is_code else part for part, is_code in spans(text))
