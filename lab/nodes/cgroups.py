"""A cgroup for each tier B node, below the caller's own in every version 1 hierarchy."""

import errno
import uuid
from pathlib import Path

from lab.errors import LabError
from lab.waiting import wait_until

_TOP = Path("/sys/fs/cgroup")
_RECORD = "cgroups"


def hierarchies() -> dict[str, Path]:
    """The caller's cgroup in each hierarchy, by the hierarchy's mount option."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {
        name: _TOP / name.removeprefix("name=") / own.lstrip("/") for _, name, own in lines if name
    }


def require_version_1() -> None:
    if "memory" not in hierarchies():
        raise LabError(
            "Tier B needs a machine on cgroup v1 (systemd.unified_cgroup_hierarchy=0). "
            "Tier C runs on either version."
        )


def create(directory: Path) -> list[Path]:
    """Make the cgroups, after noting them in the node's directory."""
    name = f"novapool-lab-{uuid.uuid4().hex[:8]}"
    cgroups = [parent / name for parent in hierarchies().values()]
    (directory / _RECORD).write_text("".join(f"{each}\n" for each in cgroups))
    for cgroup in cgroups:
        cgroup.mkdir()
        for setting in ("cpuset.cpus", "cpuset.mems"):
            if (cgroup / setting).exists():
                (cgroup / setting).write_text((cgroup.parent / setting).read_text())
    return cgroups


def remove(directory: Path) -> None:
    """Remove the cgroups that were made for this directory, as their last processes end."""
    record = directory / _RECORD
    if record.exists():
        tops = [Path(line) for line in record.read_text().splitlines()]
        wait_until(lambda: all(map(_remove_tree, tops)), f"the cgroups in {record} to empty", 120)
        record.unlink()


def _remove_tree(cgroup: Path) -> bool:
    try:
        for child in filter(Path.is_dir, cgroup.iterdir()):
            _remove_tree(child)
        cgroup.rmdir()
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOENT):
            raise
    return not cgroup.exists()
