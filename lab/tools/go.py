"""Builds from the Go modules in lab/plugins and lab/engine."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from lab.errors import LabError
from lab.tools.cache import digest, run
from lab.tools.conda import conda_bin


def module_digest(module: Path) -> str:
    return digest(module / "go.mod", *sorted(module.rglob("*.go")))


def build(
    entry: Path,
    module: Path,
    package: str,
    output: Path,
    values: Mapping[str, str],
    *,
    optimised: bool = False,
) -> None:
    """Build one program, with `values` set by the linker."""
    linker = " ".join(["-s -w", *(f"-X {name}={value}" for name, value in values.items())])
    # Without optimisation the build takes little more than half as long.
    compiler = "-dwarf=false" if optimised else "-N -l -dwarf=false"
    flags = ["-v", "-trimpath", f"-gcflags=all={compiler}", f"-ldflags={linker}"]
    run(
        entry,
        [_go(), "build", "-buildvcs=false", *flags, "-o", output, package],
        cwd=module,
        environment={**os.environ, "CGO_ENABLED": "0", "GOWORK": "off"},
    )


def _go() -> Path:
    if found := shutil.which("go"):
        return Path(found)
    try:
        return conda_bin("go-1.26", ["go-nocgo=1.26"]) / "go"
    except LabError as error:
        raise LabError(
            "Building Pulumi's parts needs Go, which is not on PATH and could not be installed "
            f"from conda-forge. Install Go 1.26 or later (https://go.dev/doc/install).\n{error}"
        ) from None
