"""From a fleet to a plan: pools, groups, zones and migration verdicts."""

from novapool.plan.build import build_plan
from novapool.plan.model import AggregatePlan, FlavorPlan, HostPlan, Plan, PoolPlan

__all__ = ["AggregatePlan", "FlavorPlan", "HostPlan", "Plan", "PoolPlan", "build_plan"]
