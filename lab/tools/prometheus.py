"""promtool, from Debian's package. It is only unpacked, since installing it starts a server."""

import shutil
from pathlib import Path

from lab.errors import LabError
from lab.tools.cache import cached, run


def promtool() -> Path:
    if found := shutil.which("promtool"):
        return Path(found)
    if not shutil.which("apt-get"):
        raise LabError(
            "The alert rules are tested with promtool. Install Prometheus, which has it."
        )

    def install(entry: Path) -> None:
        entry.mkdir()
        run(entry, ["apt-get", "download", "prometheus"], cwd=entry)
        for package in entry.glob("*.deb"):
            run(entry, ["dpkg-deb", "--extract", package, entry])
            package.unlink()

    return cached("prometheus", "unpacking Debian's prometheus", install) / "usr/bin/promtool"
