"""The least that any program must do with a fleet: import pydantic and parse the files.

The arguments are the YAML files. The CPUs' descriptions are in `cpus` beside the first.
"""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pydantic  # noqa: F401
import yaml


def main(files: list[Path]) -> None:
    for path in files:
        yaml.load(path.read_bytes(), yaml.CSafeLoader)
    for path in (files[0].parent / "cpus").iterdir():
        ElementTree.parse(path)


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
