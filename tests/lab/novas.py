"""The real Nova of Zed and of the newest release, asked about what a pod would give it."""

import json
import os
import select
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from lab.tools import openstack_python, zed_python
from novapool.fleet.releases import RELEASES
from novapool.node import layout

NEWEST = RELEASES[-1].name
NOVAS = {"zed": zed_python, NEWEST: openstack_python}
NASTY = [
    "pa$word",
    "${host}$$",
    "\\$x\\",
    '"quoted"',
    "'quoted'",
    '"a" "b',
    " #spaces; ",
    "@:,%41?&=+[]",
    "naïve\u2028\x85\u00a0",
]
_PATHS = {
    "file": layout.NOVA_CONF,
    "folder": layout.FRAGMENTS,
    "providers": layout.PROVIDERS,
    "work": layout.WORK,
}


def pod_of(folder, nova_conf, host):
    """For `Novas.start`: a pod with this text as its configuration, on that `Hypervisor`."""
    facts = host.facts(folder)
    (file := folder / "nova.conf").write_text(nova_conf.replace(layout.STATE, str(folder)))
    arguments = ["--config-file", str(file)]
    return {
        "arguments": arguments,
        "versions": host.versions,
        "host": facts["cpu"],
        "providers": None,
    }


class Novas(ExitStack):
    """Importing Nova takes seconds, so each script starts once for each release."""

    def __init__(self):
        super().__init__()
        self._running = {}

    def ask(self, action, boxes, release=NEWEST):
        """Each pod's answer to `read` or `ping`."""
        pods = [{key: str(box.path(path)) for key, path in _PATHS.items()} for box in boxes]
        return self._answer("nova_reader.py", release, [action, pods])

    def convert(self, cases, release):
        return self._answer("nova_reader.py", release, ["convert", [{"cases": cases}]])[0]

    def start(self, pods, release):
        return self._answer("nova_startup.py", release, pods)

    def _answer(self, script, release, question):
        process, errors = self._running.pop((script, release), None) or self._run(script, release)
        print(json.dumps(question), file=process.stdin, flush=True)
        answered = select.select([process.stdout], [], [], 300)[0] and process.stdout.readline()
        assert answered, Path(errors.name).read_text()[-2000:]
        self._running[script, release] = process, errors
        return json.loads(answered)

    def _run(self, script, release):
        errors = self.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        process = subprocess.Popen(
            [NOVAS[release](), "-I", Path(__file__).with_name(script)],
            env={"PATH": os.defpath, "LANG": "C.UTF-8"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process, errors
