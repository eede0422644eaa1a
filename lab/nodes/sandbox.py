"""Commands that run in one of the lab's Debian trees, in namespaces that end with them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

FILES = Path(__file__).parent / "files"
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}

# When `unshare` is killed, the kernel ends every process below it and drops their mounts.
CONTAINED = ("unshare", "--mount", "--pid", "--fork", "--kill-child")

Tree = tuple[Path, ...]
"""A root file system as its layers, the lowest first."""


def sandboxed(
    tree: Tree,
    scratch: Path,
    binds: Mapping[str, Path],
    command: Sequence[str],
    namespaces: Sequence[str] = (),
) -> list[str]:
    """`binds` names the folder to show at each path. Other changes go to `scratch`."""
    mounts = (f"{source}:{target}" for target, source in binds.items())
    script = ["sh", str(FILES / "sandbox.sh"), ":".join(map(str, reversed(tree))), str(scratch)]
    return [*CONTAINED, *namespaces, *script, *mounts, "--", *command]


def script(name: str, *arguments: str) -> list[str]:
    """One of the scripts in files/, as a command that needs no file where it runs."""
    return ["sh", "-c", (FILES / name).read_text(), name, *arguments]
