"""The files of a new Pulumi project, or of a new stack in one. All are written, or none."""

import base64
import hashlib
import io
import json
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import jinja2

from novapool.fleet import FleetError, Location, Problem, fleet_from_data
from novapool.fleet.document import parse_documents, read_document
from novapool.fleet.json_schema import fleet_schema, hosts_schema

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

_PACKAGE = Path(__file__).parents[1]
# Each asks for the Pulumi plugin of its own version, so a project must not drift between them.
_PROVIDERS = ("pulumi-kubernetes", "pulumi-openstack")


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


class Draft(NamedTuple):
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
            for parent in (above for above in reversed(path.parents) if not above.is_dir()):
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
        loader=jinja2.PackageLoader("novapool.importers"),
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


def requirement_files(given: str | None) -> dict[str, bytes]:
    """requirements.txt, and the wheel that it names if the package has no lasting address."""
    own, files = metadata.distribution("novapool"), {}
    if given or (given := _repository(own.read_text("direct_url.json"))):
        line = f"novapool[policy] @ {given}"
    else:
        path = f"vendor/novapool-{own.version}-py3-none-any.whl"
        files[path], line = _wheel(own), f"./{path}[policy]"
    lines = [line, *(f"{name}=={metadata.version(name)}" for name in _PROVIDERS), ""]
    return {"requirements.txt": "\n".join(lines).encode(), **files}


def _repository(direct_url: str | None) -> str | None:
    """The commit that was installed, if other machines can reach it too."""
    origin = json.loads(direct_url or "{}")
    url = urlsplit(origin.get("url", ""))
    if "vcs_info" not in origin or url.scheme == "file":
        return None
    if url.scheme != "ssh":  # There the user is `git`; elsewhere it may be a token.
        url = url._replace(netloc=url.netloc.rpartition("@")[2])
    folder = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    return f"{origin['vcs_info']['vcs']}+{url.geturl()}@{origin['vcs_info']['commit_id']}{folder}"


def _wheel(own: metadata.Distribution) -> bytes:
    """Packs the installed files again: the wheel or clone that they came from may be gone."""
    info = f"novapool-{own.version}.dist-info"
    files = {
        path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes()
        for path in sorted(_PACKAGE.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    for name in ("METADATA", "WHEEL", "entry_points.txt"):
        files[f"{info}/{name}"] = (own.read_text(name) or "").encode()
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # Without today's date, so that equal files pack equally.
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
