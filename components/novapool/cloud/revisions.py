"""Loads a fleet as it was at a git revision, with the hosts and CPU files of that revision."""

import dataclasses
import os
import subprocess
import tempfile
from pathlib import Path

from novapool.fleet import Fleet, FleetError, Location, Problem, load_fleet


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
        index, files = f"{temporary}/index", f"{temporary}/tree/"
        for step in (("read-tree", tree), ("checkout-index", "--all", f"--prefix={files}")):
            if _git(Path(root), "-c", "core.sparseCheckout=false", *step, index=index) is None:
                raise FleetError.at(old, None, f"`git {step[0]}` failed for this revision")
        if not inside and not Path(files, relative).exists():
            return _before_its_first_deployment(new)
        try:
            fleet = load_fleet(Path(files, relative))
        except FleetError as error:
            raise FleetError(_at_ref(problem, files, ref) for problem in error.problems) from None
    documents = {
        name: dataclasses.replace(document, file=document.file.replace(files, f"{ref}:"))
        for name, document in vars(fleet.sources).items()
        if document
    }
    return dataclasses.replace(fleet, sources=dataclasses.replace(fleet.sources, **documents))


def _before_its_first_deployment(fleet: Fleet) -> Fleet:
    nothing: dict[str, object] = {
        "hosts": {},
        "pools": {},
        "groups": {},
        "flavors": {},
        "waivers": (),
    }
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
