"""Works out every file first, and then writes all of them or none."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from novapool.fleet import FleetError, Location, Problem, fleet_from_data
from novapool.fleet.document import parse_documents, read_document
from novapool.fleet.json_schema import fleet_schema, hosts_schema
from novapool.importers.scaffold.requirement import requirement_files

_PULUMI_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_SOURCE = re.compile(r"[a-z+]+://(?![^/]*:[^/]*@)[!-~]+")
_PRODUCTION = re.compile(r"(?<![a-z])(prod|production|prd|live)(?![a-z])")
_PROJECT = {
    "Pulumi.yaml": "project.yaml",
    "__main__.py": "program.py",
    "policy/PulumiPolicy.yaml": "pack.yaml",
    "policy/__main__.py": "pack.py",
}
_IGNORED = b".venv\n__pycache__/\n"


@dataclass(frozen=True, kw_only=True)
class Wishes:
    stack: str
    project: str | None
    name: str | None
    release: str
    interface: str
    message_bus: Sequence[str]
    keystone: str
    source: str | None


@dataclass(frozen=True)
class Draft:
    folder: Path
    files: Mapping[str, bytes]
    fleet: str
    """The fleet file, relative to the folder."""
    is_new_project: bool
    has_settings: bool
    """The stack has a settings file already, which is left as it is."""


def draft(folder: Path, wishes: Wishes) -> Draft:
    """Raises FleetError if a wish is invalid or a file is in the way."""
    for what, name in (("STACK", wishes.stack), ("--project", wishes.project or "x")):
        if not _PULUMI_NAME.fullmatch(name):
            raise FleetError.at(what, None, "must be up to 100 letters, digits and `_.-`")
    if wishes.source and not _SOURCE.fullmatch(wishes.source):
        raise FleetError.at("--source", None, "must be a git+ or wheel URL, without a password")
    existing = _existing_project(folder, wishes)
    project = existing or {"name": wishes.project or "novapool", "stackConfigDir": "stacks"}
    home = f"stacks/{wishes.stack}"
    values: dict[str, Any] = vars(wishes) | {
        "project": project["name"],
        "name": wishes.name or re.sub(r"[_.]", "-", wishes.stack.lower()),
        "fleet": f"{home}/fleet.yaml",
        "is_production": bool(_PRODUCTION.search(wishes.stack.lower())),
    }
    templates = {f"{home}/fleet.yaml": "fleet.yaml", f"{home}/hosts.yaml": "hosts.yaml"}
    settings = Path(project.get("stackConfigDir") or "", f"Pulumi.{wishes.stack}.yaml").as_posix()
    if not (has_settings := (folder / settings).exists()):
        templates[settings] = "stack.yaml"
    if not existing or (folder / "policy").is_dir():
        templates[f"policy/{wishes.stack}.json"] = "levels.json"
    if not existing:
        templates |= _PROJECT
    files = {path: _render(template, values).encode() for path, template in templates.items()}
    _validate(files[values["fleet"]].decode())
    if not existing:
        files |= requirement_files(wishes.source)
    files |= _if_missing(folder, new_project=not existing)

    if taken := [path for path in sorted(files) if os.path.lexists(folder / path)]:
        message = "exists, and init overwrites nothing"
        raise FleetError(Problem(Location(str(folder / path)), message) for path in taken)
    return Draft(folder, dict(sorted(files.items())), values["fleet"], not existing, has_settings)


def write(drafted: Draft) -> None:
    """Raises FleetError, with nothing left behind, if a file cannot be written."""
    made: list[Path] = []
    try:
        for name, data in drafted.files.items():
            path = drafted.folder / name
            for parent in (each for each in reversed(path.parents) if not each.is_dir()):
                parent.mkdir()
                made.append(parent)
            with path.open("xb") as file:
                made.append(path)
                file.write(data)
    except OSError as error:
        for path in reversed(made):
            with suppress(OSError):
                path.rmdir() if path.is_dir() else path.unlink()
        where = str(error.filename or drafted.folder)
        raise FleetError.at(where, None, f"cannot be written: {error.strerror}") from None


def _existing_project(folder: Path, wishes: Wishes) -> Mapping[str, Any] | None:
    if not (paths := [p for p in (folder / "Pulumi.yaml", folder / "Pulumi.yml") if p.exists()]):
        return None
    project, file = read_document(paths[0]).data, str(paths[0])
    if not (isinstance(project, dict) and isinstance(project.get("name"), str)):
        raise FleetError.at(file, 1, "names no project")
    settings = project.get("stackConfigDir") or ""
    if not isinstance(settings, str) or "\0" in settings:
        raise FleetError.at(file, 1, "`stackConfigDir` must be a path")
    if wishes.source or wishes.project not in (None, project["name"]):
        raise FleetError.at(file, None, "is a project already; leave out --project and --source")
    return project


def _if_missing(folder: Path, *, new_project: bool) -> dict[str, bytes]:
    schemas = {"fleet": fleet_schema, "hosts": hosts_schema}
    files = {".gitignore": _IGNORED} if new_project else {}
    for name, schema in schemas.items():
        files[f"schema/{name}.schema.json"] = (json.dumps(schema(), indent=2) + "\n").encode()
    return {path: data for path, data in files.items() if not os.path.lexists(folder / path)}


def _render(template: str, values: Mapping[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("novapool.importers.scaffold"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
    )
    return environment.get_template(f"{template}.jinja").render(values)


def _validate(fleet: str) -> None:
    """The values come from the command line, so no line of the unwritten file is named."""
    (document,) = parse_documents(fleet, "options")
    try:
        fleet_from_data(document.data | {"hosts": {}})
    except FleetError as error:
        raise FleetError(Problem(Location("options"), p.message) for p in error.problems) from None
