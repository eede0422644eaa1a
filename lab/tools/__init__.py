"""The programs that the lab runs. Each is installed into the cache when it is first asked for.

This package needs only the standard library: the Makefile uses it to create .venv.
"""

from lab.tools.cache import cache_directory
from lab.tools.conda import kubernetes_bin
from lab.tools.pulumi import pulumi_bin, pulumi_plugins
from lab.tools.python import openstack_python, zed_python

__all__ = [
    "cache_directory",
    "kubernetes_bin",
    "openstack_python",
    "pulumi_bin",
    "pulumi_plugins",
    "zed_python",
]
