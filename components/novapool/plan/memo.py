"""Keeps what was derived from a plan for as long as that plan lives."""

import functools
import weakref
from collections.abc import Callable
from typing import TypeVar

from novapool.plan.model import Plan

T = TypeVar("T")


def per_plan(derive: Callable[[Plan], T]) -> Callable[[Plan], T]:
    """Cache by the plan's identity, as a plan has no hash. A result must not refer to its plan."""
    results: dict[int, T] = {}

    @functools.wraps(derive)
    def cached(plan: Plan) -> T:
        if id(plan) not in results:
            results[id(plan)] = derive(plan)
            weakref.finalize(plan, results.pop, id(plan))
        return results[id(plan)]

    return cached
