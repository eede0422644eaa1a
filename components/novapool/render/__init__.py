"""A plan's Kubernetes objects, with nova.conf and libvirt's configuration, as plain data."""

from novapool.render.dump import dump_yaml
from novapool.render.fleet import render_base, render_fleet, render_node
from novapool.render.labels import (
    COMPONENT_LABEL,
    COMPUTE_ID_ANNOTATION,
    CREDENTIALS_ANNOTATION,
    FLEET_LABEL,
    GROUP_TRAIT_ANNOTATION,
    HOST_ANNOTATION,
    POOL_OBJECT_LABEL,
    SERVICE_ANNOTATION,
    pool_label,
)
from novapool.render.libvirt import render_libvirt
from novapool.render.objects import Manifest
from novapool.render.pool import render_pool
from novapool.render.workload import SecretTemplate, Workload

__all__ = [
    "COMPONENT_LABEL",
    "COMPUTE_ID_ANNOTATION",
    "CREDENTIALS_ANNOTATION",
    "FLEET_LABEL",
    "GROUP_TRAIT_ANNOTATION",
    "HOST_ANNOTATION",
    "POOL_OBJECT_LABEL",
    "SERVICE_ANNOTATION",
    "Manifest",
    "SecretTemplate",
    "Workload",
    "dump_yaml",
    "pool_label",
    "render_base",
    "render_fleet",
    "render_libvirt",
    "render_node",
    "render_pool",
]
