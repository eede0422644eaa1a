"""Makes a `pulumi destroy` that is refused delete nothing.

Older engines meet a protection only when they come to delete that resource, and newer ones delete
whatever it does not depend on. So one protected resource depends on all the others. A part cannot
have its own, because `up` could then never remove a pool.
"""

import sys
import traceback
from collections.abc import Callable

import pulumi
from pulumi.runtime.settings import get_root_resource
from pulumi.runtime.stack import run_pulumi_func

from novapool.resources.reporting import stop


class Protection:
    def __init__(self, fleet: str, identity: pulumi.Resource, is_on: bool) -> None:
        self.is_on = is_on
        self.owner: pulumi.Resource | None = None
        """The component that makes all the parts, and then calls `lock`. Without one, that is
        called at the program's end."""
        self._fleet, self._identity = fleet, identity
        self._parts: list[pulumi.ComponentResource] = []

    def cover(self, part: pulumi.ComponentResource) -> None:
        if self.is_on and not self.owner and not _is_in_program():
            remedy = "make them all in the program itself, and none in an `apply`"
            stop([f"a part of the fleet {self._fleet} comes too late to be protected; {remedy}"])
        if not self.owner and not self._parts:
            _after_success(self.lock)
        self._parts.append(part)

    def lock(self) -> None:
        needs = [self._identity, *self._parts]
        opts = pulumi.ResourceOptions(parent=self.owner, depends_on=needs, protect=self.is_on)
        lock = pulumi.ComponentResource("novapool:index:DestroyLock", self._fleet, None, opts)
        lock.register_outputs({})


def _is_in_program() -> bool:
    """False in an `apply` that runs after the program's end, which the SDK does not record."""
    return any(frame.f_code is run_pulumi_func.__code__ for frame, _ in traceback.walk_stack(None))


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
