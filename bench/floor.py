"""The least that any program must do with a fleet: import pydantic and parse the files."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pydantic  # noqa: F401
import yaml


def main(folder: Path) -> None:
    for path in folder.glob("*.yaml"):
        yaml.load(path.read_bytes(), yaml.CSafeLoader)
    for path in (folder / "cpus").iterdir():
        ElementTree.parse(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
