"""Aggregates under names of the operator's own, such as those that a running cloud already has."""

from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from novapool.fleet.model import HostName, Labels, Model, OneOrMore, Text, Unquoted

AggregateName = Annotated[Text, StringConstraints(max_length=255)]


def _without_zone(metadata: dict[str, str]) -> dict[str, str]:
    if "availability_zone" in metadata:
        raise ValueError("give the availability zone as `zone`")
    if reserved := sorted(key for key in metadata if key.startswith("novapool_")):
        raise ValueError(f"{reserved[0]} marks the aggregates that novapool names")
    return metadata


class NamedAggregate(Model):
    zone: Annotated[Text, Unquoted] | None = Field(
        None, description="The availability zone that it gives its hosts."
    )
    metadata: Annotated[Labels, AfterValidator(_without_zone)] = Field(
        default_factory=dict, description="All of its metadata."
    )
    hosts: Annotated[tuple[HostName, ...], OneOrMore] = Field((), description="Hosts by name.")
    match: Labels = Field(default_factory=dict, description="Also hosts with all of these labels.")
