"""A plan's Kubernetes objects, with nova.conf and libvirt's configuration, as plain data."""

# mypy: implicit-reexport
# ruff: noqa: F401

from novapool.render.dump import dump_yaml
from novapool.render.fleet import render_base, render_fleet
from novapool.render.libvirt import render_libvirt
from novapool.render.pool import render_pool
from novapool.render.roster import render_node
from novapool.render.workload import SecretTemplate, Workload
