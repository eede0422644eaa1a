"""`novapool schema`: the JSON Schema of a fleet file or a hosts file."""

import json
from enum import StrEnum
from typing import Annotated

import typer


class FileKind(StrEnum):
    fleet = "fleet"
    hosts = "hosts"


def schema(
    kind: Annotated[FileKind, typer.Argument(help="The kind of file.")] = FileKind.fleet,
) -> None:
    """Print the JSON Schema with which an editor completes and checks a file."""
    from novapool.fleet.json_schema import fleet_schema, hosts_schema

    print(json.dumps(fleet_schema() if kind is FileKind.fleet else hosts_schema(), indent=2))
