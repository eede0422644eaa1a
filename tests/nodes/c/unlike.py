"""A fleet with a pool for each of the two CPUs, whose facts come from `novapool discover`."""

import json

from lab.nodes.project import FLEET_FILE

RICH, POOR = "node-1", "node-2"
HOSTS_FILE = "hosts.yaml"

_NAME = "kubernetes.io/hostname"


def fleet(rich=None, poor=None, **keys):
    """The keys for `site.deploy`, given each pool's settings."""
    return {
        "hosts": HOSTS_FILE,
        "discovery": {"selector": {"kubernetes.io/os": "linux"}, "labels": [_NAME]},
        "pools": {
            "rich": {"match": {_NAME: RICH}, **(rich or {})},
            "poor": {"match": {_NAME: POOR}, **(poor or {})},
        },
        **keys,
    }


def ask(site, *arguments):
    """A command's JSON, which it prints on exit code 1 too."""
    result = site.novapool(*arguments, "--json")
    assert result.returncode in (0, 1), result.stderr
    return json.loads(result.stdout)


def discover(site):
    return ask(site, "discover", FLEET_FILE, "--timeout=600")
