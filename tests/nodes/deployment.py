"""The fleet on a lab's two real nodes, deployed through the Pulumi CLI."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import yaml

from lab.cluster.api import is_ready
from lab.nodes.addresses import address
from lab.nodes.handle import NodeLab
from lab.nodes.project import FLEET_FILE, STACK
from tests.lab.readback import Readback
from tests.lab.stack import Stack
from tests.nodes.guest import Guest
from tests.nodes.patience import SECONDS, eventually
from tests.nodes.shell import Shell


@contextmanager
def site_on(tier, tmp_path_factory):
    """On a new lab, or on the one that is running in $LAB_NODES_DIR, which is left running."""
    if directory := os.environ.get("LAB_NODES_DIR"):
        lab = NodeLab.attach(Path(directory))
        assert lab.tier == tier, f"these tests need tier {tier}, and {directory} is tier {lab.tier}"
        yield Site(lab)
        return
    lab = NodeLab.start(tmp_path_factory.mktemp(f"tier-{tier}"), tier)
    try:
        yield Site(lab)
    finally:
        lab.stop()


class Site(Stack):
    seconds = 2 * SECONDS

    def __init__(self, lab):
        self.lab, self.name, self.folder = lab, STACK, lab.project
        self.live = Readback(lab, STACK)
        self.environment = lab.pulumi_environment()
        self.fleet_file = self.folder / FLEET_FILE
        self.data = self._deployed = None

    def declare(self, **changes):
        """Write the lab's fleet file with these keys merged in. Earlier changes are gone."""
        self.data = _merged(self.lab.fleet(), {"timeouts": {"registration": SECONDS}}, changes)
        self.fleet_file.write_text(yaml.dump(self.data))

    def deploy(self, **changes):
        """Declare that fleet, and run `pulumi up` unless it is the one that was last deployed."""
        self.declare(**changes)
        if self.data != self._deployed:
            self.up()

    def start(self, *arguments, **options):
        self._deployed = None if arguments[0] == "up" else self._deployed
        return super().start(*arguments, **options)

    def up(self, *options, succeeds=True):
        output = super().up(*options, succeeds=succeeds)
        self._deployed = yaml.safe_load(self.fleet_file.read_text()) if succeeds else None
        return output

    def novapool(self, *arguments):
        """The finished command, run in the project's folder against the lab."""
        return subprocess.run(
            ["novapool", *arguments],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=self.seconds,
        )

    @contextmanager
    def guest(self, host, **devices):
        guest = Guest.create(self.lab, host, **devices)
        try:
            guest.wait_for_boot()
            yield guest
        finally:
            guest.delete()

    def report(self, *arguments, exits=0):
        """The JSON of a live command on the fleet."""
        done = self.novapool(*arguments, self.fleet_file, "--json")
        assert done.returncode == exits, done.stdout + done.stderr
        return json.loads(done.stdout)

    def pods(self, node, component):
        chosen = (f"--field-selector=spec.nodeName={node}", f"-l=novapool/component={component}")
        return self.live.objects("pods", *chosen)

    def pod(self, node, component):
        """The name of the node's one `libvirt` or `nova-compute` pod."""
        (pod,) = self.pods(node, component)
        return pod["metadata"]["name"]

    def run(self, node, component, *command):
        """What a command prints in that pod."""
        pod = self.pod(node, component)
        return self.live.kubectl("exec", pod, "-c", component, "--", *command).decode()

    def on(self, node, script):
        """What a shell script prints on the node itself."""
        with Shell(self.lab, address(node)) as shell:
            return shell.run(script)

    def log(self, node, component, *options):
        pod = self.pod(node, component)
        return self.live.kubectl("logs", pod, "-c", component, *options).decode()

    def replace_pod(self, node, component, *options):
        """Delete the pod, and wait for a ready successor."""
        (old,) = self.pods(node, component)
        self.live.kubectl("delete", "pod", old["metadata"]["name"], *options)
        self.wait_for_successor(node, component, old["metadata"]["uid"])

    def wait_for_successor(self, node, component, uid):
        def replaced():
            pods = self.pods(node, component)
            return len(pods) == 1 and pods[0]["metadata"]["uid"] != uid and is_ready(pods[0])

        eventually(replaced, f"a new {component} pod on {node}")

    def wait_until_enabled(self, node):
        """Nova disables a host while its libvirt is away, and notices the return by itself."""

        def enabled():
            (service,) = self.live.cloud.compute.services(host=node, binary="nova-compute")
            return (service.status, service.state) == ("enabled", "up")

        eventually(enabled, f"Nova to enable {node}")


def _merged(*layers):
    result = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = _merged(result[key], value) if both else value
    return result
