"""sshd's ForceCommand: runs what Nova asks of another host, on guests' folders, and nothing else.

Arguments: the folder that holds them, and `vetted` if the other host compares the two backends.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
from pathlib import Path

from .pod import say
from .ssh_moves import opened_by

_WRITES = re.compile(r"touch|rm|rm -rf|mkdir -p|scp( -[dprv])* -t")
# Where Glance has lost an image, Nova copies it from the source host's cache.
_READS = re.compile(r"scp( -[dprv])* -f")
_GUEST = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def permitted(line: str, instances: Path) -> list[str] | None:
    """The command to run, without a shell and with its path resolved."""
    try:
        *words, last = shlex.split(line)
        path = Path(last).resolve()
        folder, *_ = path.relative_to(instances.resolve()).parts
    except (ValueError, RuntimeError):
        return None
    action = " ".join(words)
    allowed = _READS.fullmatch(action) or (_WRITES.fullmatch(action) and _GUEST.fullmatch(folder))
    return [*action.split(), str(path)] if allowed and last.startswith("/") else None


def main(instances: str, peer: str) -> int:
    line = os.environ.get("SSH_ORIGINAL_COMMAND", "")
    if peer != "vetted" and opened_by(line):
        say(
            "no cold migration or resize: the source's nova-compute pod does not say where it "
            "keeps disks; replace that pod"
        )
        return 126
    if command := permitted(line, Path(instances)):
        os.execvp(command[0], command)
    say(f"refused {line!r}: this sshd only serves Nova's copies in {instances}")
    return 126


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
