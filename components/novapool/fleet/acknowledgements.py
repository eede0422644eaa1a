"""A person's consent to one change that `up` would refuse on a host with guests."""

from typing import Annotated, Literal

from pydantic import Field

from novapool.fleet.model import HostName, Model, OneOrMore, Unquoted, matching

ChangeKind = Literal[
    "backend", "zone", "rename", "remove-host", "remove-pool", "replace", "hand-back"
]
Reason = Annotated[str, matching(r"\s*\S[\s\S]*", "a reason")]


class Acknowledgement(Model):
    change: ChangeKind = Field(description="The kind of change, as the refusal names it.")
    hosts: Annotated[tuple[HostName, ...], OneOrMore] = Field(
        min_length=1, description="The hosts on which it may happen."
    )
    old: Annotated[str, Unquoted] = Field("", description="The deployed value, if there is one.")
    new: Annotated[str, Unquoted] = Field("", description="The new value, if there is one.")
    reason: Reason = Field(description="Why this is acceptable.")
