"""A lab's environment as commands for a POSIX shell."""

import os
import shlex

from lab.environment import FOREIGN_PREFIXES
from lab.handle import Lab


def exports(lab: Lab, engine: str | None = None) -> str:
    """First unsets the cloud settings of whichever shell reads it, then sets the lab's."""
    foreign = "|".join(FOREIGN_PREFIXES)
    programs = os.pathsep.join(map(str, lab.programs(engine)))
    lines = [
        f"for name in $(env | grep -Eo '^({foreign})[A-Za-z0-9_]*'); do unset \"$name\"; done",
        *(f"export {name}={shlex.quote(value)}" for name, value in lab.settings(engine).items()),
        'export no_proxy="127.0.0.1${no_proxy:+,$no_proxy}"',
        'export NO_PROXY="127.0.0.1${NO_PROXY:+,$NO_PROXY}"',
        f'export PATH={shlex.quote(programs)}:"$PATH"',
    ]
    return "\n".join(lines) + "\n"
