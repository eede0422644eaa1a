"""What every step works with: the pod's files, Nova's user, waiting and failing."""

from __future__ import annotations

import os
import pwd
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from . import layout

T = TypeVar("T")


class Failure(Exception):
    """Why the pod cannot start, in words for the operator."""


class NotYet(Failure):
    """A failure that may pass by itself."""


def say(message: str) -> None:
    print(f"novapool: {message}", file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Pod:
    root: Path = Path("/")
    user_name: str = "nova"
    patience: float = 1.0
    """Scales every wait."""

    @property
    def user(self) -> pwd.struct_passwd:
        """Looked up by name, because image families give Nova different uids."""
        try:
            return pwd.getpwnam(self.user_name)
        except KeyError:
            raise Failure(f"the image has no user {self.user_name!r}") from None

    def become_nova(self) -> None:
        user = self.user
        if os.getuid() != user.pw_uid:
            os.initgroups(user.pw_name, user.pw_gid)
            os.setgid(user.pw_gid)
            os.setuid(user.pw_uid)

    def path(self, absolute: str) -> Path:
        return self.root / absolute.lstrip("/")

    def write(self, absolute: str, text: str, mode: int = 0o644, *, nova: bool = False) -> None:
        """Replace a file in one step. With `nova`, it belongs to Nova's user."""
        path = self.path(absolute)
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".")
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            os.fchmod(descriptor, mode)
            if nova:
                os.fchown(descriptor, self.user.pw_uid, self.user.pw_gid)
        Path(draft).replace(path)

    def configure(self, absolute: str, sections: Mapping[str, Mapping[str, object]]) -> None:
        """Write options for Nova. Their values must need no quotes."""
        blocks = (
            f"[{section}]\n" + "".join(f"{name} = {value}\n" for name, value in options.items())
            for section, options in sections.items()
        )
        self.write(absolute, "\n".join(blocks))

    def nova_arguments(self) -> list[str]:
        """The arguments that make oslo.config read what nova-compute reads."""
        file, folder = self.path(layout.NOVA_CONF), self.path(layout.FRAGMENTS)
        return ["--config-file", str(file), "--config-dir", str(folder)]

    def command(self, module: str, *arguments: str) -> str:
        """A shell command that runs one of the modules here, from any folder."""
        python = ["env", "-C", str(self.path(layout.WORK)), sys.executable, "-B", "-m"]
        return shlex.join([*python, f"{__package__}.{module}", *arguments])

    def search_path(self) -> str:
        image = os.environ.get("PATH", os.defpath)
        return f"{self.path(layout.HOST_TOOLS)}:{image}:/usr/sbin:/sbin"

    def retry(self, attempt: Callable[[], T], seconds: float) -> T:
        """Call `attempt` until it stops raising NotYet, for a limited time."""
        seconds *= self.patience
        deadline, pause, reported = time.monotonic() + seconds, 0.1, ""
        while True:
            try:
                return attempt()
            except NotYet as reason:
                left = deadline - time.monotonic()
                if left <= 0:
                    raise Failure(f"{reason} (waited {seconds:g} s)") from None
                if str(reason) != reported:
                    reported = str(reason)
                    say(f"waiting: {reason}")
            time.sleep(min(pause, left))
            pause = min(pause * 2, 5)
