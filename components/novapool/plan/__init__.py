"""From a fleet to a plan: pools, groups, zones, migration verdicts and findings."""

from novapool.plan.build import build_plan
from novapool.plan.findings import Finding, Severity
from novapool.plan.model import AggregatePlan, FlavorPlan, HostPlan, Plan, PoolPlan
from novapool.plan.rules import check

__all__ = [
    "AggregatePlan",
    "Finding",
    "FlavorPlan",
    "HostPlan",
    "Plan",
    "PoolPlan",
    "Severity",
    "build_plan",
    "check",
]
