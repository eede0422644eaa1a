"""Loads a fleet as it was at a git revision, with the hosts and CPU files of that revision."""

import dataclasses
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from novapool.fleet import Fleet, FleetError, Location, Problem, load_fleet
from novapool.fleet.document import KeyPath
from novapool.fleet.fleet import Sources
from novapool.fleet.load import is_python


def load_earlier(old: str, new: Fleet, new_path: Path) -> Fleet:
    """`old` is a file, a git ref at which to read `new_path`, or REF:PATH."""
    if os.path.isfile(old):  # noqa: PTH113 (Path raises for a name that is too long)
        return load_fleet(old)
    ref, _, inside = old.partition(":")
    folder = new_path.resolve().parent
    root = _git(folder, "rev-parse", "--show-toplevel")
    tree = root and _git(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{tree}}")
    if not (root and tree):
        where = "is neither a file nor a git ref" if root else "is no file, and NEW is not in git"
        raise FleetError.at(old, None, f"{where} (in a shallow clone, fetch the ref first)")
    relative = inside or new_path.resolve().relative_to(Path(root).resolve())
    with tempfile.TemporaryDirectory(prefix="novapool-") as temporary:
        # An index of our own, so that the checkout and its index stay as they are.
        index, files = f"{temporary}/index", f"{Path(temporary).resolve()}/tree/"
        for step in (("read-tree", tree), ("checkout-index", "--all", f"--prefix={files}")):
            if _git(Path(root), "-c", "core.sparseCheckout=false", *step, index=index) is None:
                raise FleetError.at(old, None, f"`git {step[0]}` failed for this revision")
        path = Path(files, relative) if inside else _in_any_language(Path(files, relative))
        if path is None:
            return _before_its_first_deployment(new)
        try:
            with _importing_from(Path(files), instead_of=Path(root).resolve()):
                fleet = load_fleet(path)
        except FleetError as error:
            raise FleetError(_at_ref(problem, files, ref) for problem in error.problems) from None
    sources = _SourcesAtRef(fleet.sources.fleet, fleet.sources.hosts, folder=files, ref=ref)
    return dataclasses.replace(fleet, sources=sources)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _SourcesAtRef(Sources):
    """Names each file as REF:PATH, and not by the folder that it was checked out to."""

    folder: str
    ref: str

    def locate(self, path: KeyPath) -> Location:
        at = super().locate(path)
        return Location(at.file.replace(self.folder, f"{self.ref}:"), at.line)


def _in_any_language(path: Path) -> Path | None:
    """A fleet that goes from fleet.yaml to fleet.py, or back, is not a new one."""
    others = (".yaml", ".yml", ".json") if is_python(path) else (".py",)
    return next(filter(Path.exists, (path, *map(path.with_suffix, others))), None)


@contextmanager
def _importing_from(tree: Path, instead_of: Path) -> Iterator[None]:
    """An earlier Python fleet must not import today's modules, or their changes would not show."""
    search = sys.path[:]
    for index, entry in enumerate(Path(text).resolve() for text in search):
        if entry.is_relative_to(instead_of):
            earlier = tree / entry.relative_to(instead_of)
            sys.path[index] = str(earlier) if earlier.is_dir() else search[index]
    try:
        yield
    finally:
        sys.path[:] = search


def _before_its_first_deployment(fleet: Fleet) -> Fleet:
    nothing: dict[str, object] = {key: {} for key in ("hosts", "pools", "groups", "flavors")}
    nothing["waivers"] = ()
    return dataclasses.replace(fleet, spec=fleet.spec.model_copy(update=nothing), cpus={})


def _at_ref(problem: Problem, folder: str, ref: str) -> Problem:
    location = Location(problem.location.file.replace(folder, f"{ref}:"), problem.location.line)
    return Problem(location, problem.message.replace(folder, f"{ref}:"))


def _git(folder: Path, *arguments: str, index: str | None = None) -> str | None:
    environment = os.environ | ({"GIT_INDEX_FILE": index} if index else {})
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=environment, capture_output=True, text=True
        )
    except FileNotFoundError:
        return None
    return done.stdout.strip() if done.returncode == 0 else None
