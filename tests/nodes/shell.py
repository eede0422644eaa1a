"""The root shell that each node and each guest with a port serves."""

import subprocess
import uuid

from lab.nodes.addresses import SHELL_PORT
from tests.nodes.patience import SECONDS


class Shell:
    """One TCP connection to one shell process."""

    def __init__(self, lab, address):
        self._connection = lab.hub.connect(address, SHELL_PORT)
        self._connection.settimeout(SECONDS)
        self._lines = self._connection.makefile("r", errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._lines.close()
        self._connection.close()

    def run(self, script):
        """What it prints, errors included."""
        end = uuid.uuid4().hex
        self._connection.sendall(f"{{ {script}\n}} </dev/null 2>&1; echo {end} $?\n".encode())
        output = ""
        while end not in (line := self._lines.readline()):
            if not line:
                raise ConnectionError(f"the shell closed its connection after: {output}")
            output += line
        rest, _, status = line.partition(end)
        if int(status):
            error = subprocess.CalledProcessError(int(status), script, output + rest)
            error.add_note(output + rest)
            raise error
        return output + rest
