"""Makes a `pulumi destroy` that is refused delete nothing.

Older engines meet a protection only when they come to delete that resource, and newer ones delete
whatever it does not depend on. So one protected resource depends on all the others. A part cannot
have its own, because `up` could then never remove a pool.
"""

import sys
from collections.abc import Callable

import pulumi
from pulumi.runtime.settings import get_root_resource

from novapool.resources.reporting import stop


class Protection:
    """The lock is registered by `close`, or else when the program has ended."""

    def __init__(self, fleet: str, identity: pulumi.Resource, is_on: bool) -> None:
        self.is_on = is_on
        self._fleet, self._identity = fleet, identity
        self._parts: list[pulumi.ComponentResource] = []
        self._is_closed = False
        _after_success(self.close)

    def cover(self, part: pulumi.ComponentResource) -> None:
        if self._is_closed and self.is_on:
            remedy = "make them all in the program itself, and none in an `apply`"
            stop([f"a part of the fleet {self._fleet} comes too late to be protected; {remedy}"])
        self._parts.append(part)

    def close(self, parent: pulumi.Resource | None = None) -> None:
        if self._parts and not self._is_closed:
            needs = [self._identity, *self._parts]
            opts = pulumi.ResourceOptions(parent=parent, depends_on=needs, protect=self.is_on)
            lock = pulumi.ComponentResource("novapool:index:DestroyLock", self._fleet, None, opts)
            lock.register_outputs({})
        self._is_closed = True


def _after_success(function: Callable[[], None]) -> None:
    """The SDK has no such hook, but it registers the stack's outputs in the program's `finally`.

    A program that failed has not made all its parts, so the earlier lock must stay as it is.
    """
    stack = get_root_resource()
    if not isinstance(stack, pulumi.ComponentResource):
        return
    register = stack.register_outputs

    def at_the_end(outputs: pulumi.Inputs) -> None:
        if sys.exception() is None:
            function()
        register(outputs)

    stack.register_outputs = at_the_end  # type: ignore[method-assign]
