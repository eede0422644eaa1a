"""`python3 -m lab.tools.uv ARGUMENTS` runs the cached uv, installing it first if need be."""

import os
import sys

from lab.errors import LabError
from lab.tools.python import uv, uv_environment

if __name__ == "__main__":
    try:
        os.execve(uv(), ["uv", *sys.argv[1:]], uv_environment())
    except LabError as error:
        sys.exit(f"lab: {error}")
