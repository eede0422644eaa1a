"""What each `up` leaves for the next: who owns the fleet, and the inputs that were deployed."""

import base64
import json
import lzma
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from novapool.fleet import FleetError
from novapool.fleet.packed import unpack
from novapool.plan import Plan, build_plan
from novapool.snapshot.pods import Json

_MOST_INPUTS = 12
_MOST_BYTES = 900_000  # A ConfigMap holds 1 MiB.


class Identity(NamedTuple):
    """What a stack keeps in its state. A part is empty if the stack has never deployed it."""

    stack: str = ""
    cluster: str = ""
    cloud: str = ""


@dataclass(frozen=True)
class Applied:
    """The input of one `up`."""

    compressed: bytes
    since: str
    """When it began, by the cluster's clock, as Kubernetes writes times."""
    settled: bool = False
    """An `up` has brought every working host to it."""

    @cached_property
    def text(self) -> str:
        try:
            return lzma.decompress(self.compressed).decode()
        except (lzma.LZMAError, UnicodeDecodeError):
            return ""

    @cached_property
    def plan(self) -> Plan | None:
        """None if it is damaged, or from a later release."""
        try:
            return build_plan(unpack(self.text))
        except (FleetError, ValueError, LookupError):
            return None


@dataclass(frozen=True)
class Record:
    owner: Identity = field(default_factory=Identity)
    stack_name: str = ""
    history: Sequence[Applied] = ()
    """The oldest comes first."""

    @classmethod
    def of(cls, config_map: Json) -> "Record":
        """Raises ValueError or LookupError if it is damaged."""
        data, inputs = config_map["data"], config_map.get("binaryData", {})
        history = [
            Applied(base64.b64decode(inputs[f"{number}.json.xz"]), step["since"], step["settled"])
            for number, step in enumerate(json.loads(data["history"]))
        ]
        return cls(Identity(*(data[key] for key in Identity._fields)), data["stack-name"], history)

    def content(self) -> Json:
        """The ConfigMap's."""
        steps = [{"since": step.since, "settled": step.settled} for step in self.history]
        about = {"stack-name": self.stack_name, "history": json.dumps(steps)}
        inputs = {
            f"{number}.json.xz": base64.b64encode(step.compressed).decode()
            for number, step in enumerate(self.history)
        }
        return {"data": self.owner._asdict() | about, "binaryData": inputs}

    def beginning(self, text: str, now: str) -> "Record":
        """With the input of an `up` that is about to apply it."""
        if self.history and self.history[-1].text == text:
            return self
        history = [*self.history, Applied(lzma.compress(text.encode(), preset=2), now)]
        kept = next((step for step in reversed(history) if step.settled), None)
        while len(history) > _MOST_INPUTS or sum(len(s.compressed) for s in history) > _MOST_BYTES:
            if not (spare := [step for step in history[:-1] if step is not kept]):
                break
            history.remove(spare[0])
        return replace(self, history=history)

    def settling(self, *, reverted: bool) -> "Record":
        """After a revert, the inputs that it undid are not what any guest has run under."""
        earlier = [] if reverted else self.history[:-1]
        return replace(self, history=[*earlier, replace(self.history[-1], settled=True)])
