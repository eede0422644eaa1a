"""What a stack remembers of itself, its cluster and its cloud.

A program is not handed its earlier state. But a resource gives back the first value of an input
whose changes it ignores, and a provider is the one resource that needs no API.
"""

import secrets

import pulumi
import pulumi_openstack as openstack

from novapool.cloud.connections import CloudError
from novapool.cloud.project import IDENTITY_KEYS, ProjectStack, identity_name
from novapool.resources.outputs import awaited
from novapool.snapshot.record import Identity


def remembered(
    fleet: str, here: Identity, *, has_no_pods: bool
) -> tuple[Identity, pulumi.Resource]:
    """What the stack was first given, and the resource that holds it. A fleet without pods is
    bound to no cluster yet."""
    free = "cluster" if has_no_pods and here.cluster else None
    kept = [key for part, key in IDENTITY_KEYS.items() if part != free]
    memory = openstack.Provider(
        identity_name(fleet),
        user_id=secrets.token_hex(6),
        user_domain_id=here.cluster,
        tenant_id=here.cloud,
        # No resource uses it. These keep the shell's variables out of its inputs.
        auth_url="https://unused.invalid/v3",
        cloud="",
        region="",
        endpoint_type="",
        insecure=False,
        swauth=False,
        allow_reauth=False,
        delayed_auth=True,
        opts=pulumi.ResourceOptions(ignore_changes=kept),
    )
    values = awaited([memory.user_id, memory.user_domain_id, memory.tenant_id])
    return Identity(*(value if isinstance(value, str) else "" for value in values)), memory


def has_deployed(fleet: str) -> bool:
    """Whether the stack's state holds the fleet. Only that tells whose an unmarked fleet is."""
    name = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    try:
        return ProjectStack(name).holds(fleet)
    except CloudError as error:
        pulumi.log.warn(f"cannot tell whether this stack has deployed the fleet {fleet}: {error}")
        return False
