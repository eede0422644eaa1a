"""Whether nova-compute starts with a pool's CPU settings."""

from collections import defaultdict
from collections.abc import Iterator

from novapool.cpu import HostCpu, Verdict, check_startup
from novapool.plan.findings import Finding
from novapool.plan.model import Plan, PoolPlan
from novapool.plan.rules.rule import error, rule, warning


@rule("cpu-startup", remedy="Choose models that all of the pool's hosts can run.")
def cpu_startup(plan: Plan) -> Iterator[Finding]:
    """nova-compute exits at start unless its host can run every listed model with the extra
    flags."""
    for pool in plan.pools.values():
        yield from _unknown_models(plan, pool) or _verdicts(plan, pool)


def _unknown_models(plan: Plan, pool: PoolPlan) -> list[Finding]:
    catalogues, found = plan.fleet.catalogues, []
    for model in pool.guest.models:
        if catalogues.canonical_model(model) is None:
            near = catalogues.suggest_models(model)
            hint = f"; did you mean {' or '.join(near)}?" if near else ""
            message = f"pool {pool.name}: libvirt knows no CPU model {model!r}{hint}"
            found.append(error(message, plan.locate_setting(pool.name, "vcpu_type"), pool.hosts))
    return found


def _verdicts(plan: Plan, pool: PoolPlan) -> Iterator[Finding]:
    kinds: dict[HostCpu, list[str]] = defaultdict(list)
    for name in pool.hosts:
        if cpu := plan.hosts[name].cpu:
            kinds[cpu].append(name)
    for cpu, hosts in kinds.items():
        startup = check_startup(
            cpu, pool.guest, nova=plan.fleet.release.nova, virt_type=pool.settings.virt_type
        )
        if startup.verdict is not Verdict.clear:
            report = error if startup.verdict is Verdict.blocked else warning
            at = plan.locate_setting(pool.name, "vcpu_type")
            yield report(f"pool {pool.name}: {startup.reason}", at, hosts, missing=startup.missing)


RULES = (cpu_startup,)
