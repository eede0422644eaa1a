"""The component for one pool: its nova-compute DaemonSet, ConfigMap and Secret."""

import base64
import functools
import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pulumi

from novapool.render.labels import CREDENTIALS_ANNOTATION
from novapool.resources.deployment import Deployment
from novapool.resources.nodes import ComputeNodes
from novapool.resources.objects import annotated, await_rollout, register
from novapool.resources.outputs import resolved
from novapool.resources.reporting import Outcome, conclude


@dataclass(frozen=True, kw_only=True)
class ComputePoolArgs:
    deployment: Deployment
    nodes: ComputeNodes
    pool: str
    """The pool's name in the fleet file, or `default`."""
    conclude: bool = True
    """False if the caller passes `outcome` to `conclude` itself, together with others."""


class ComputePool(pulumi.ComponentResource):
    daemon_set: pulumi.CustomResource
    daemon_set_name: pulumi.Output[str]
    hosts: pulumi.Output[list[str]]
    """The hosts that run nova-compute in this pool."""
    outcome: Outcome

    def __init__(
        self, name: str, args: ComputePoolArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        deployment, plan = args.deployment, args.deployment.plan
        if args.pool not in plan.pools:
            raise ValueError(f"no pool {args.pool!r}; the fleet has {', '.join(plan.pools)}")
        super().__init__("novapool:index:ComputePool", name, None, opts)
        stuck = deployment.cluster.stuck_pods.get(args.pool, 0)
        workload = deployment.pools[args.pool]
        object_name = workload.daemon_set["metadata"]["name"]
        hosts = [host for host in plan.pools[args.pool].hosts if plan.hosts[host].has_our_compute]

        # The DaemonSet names these literally: with an output of theirs in its spec, a provider
        # that replaces a changed ConfigMap would replace the DaemonSet too.
        mounted = [register(workload.config_map, self, args.nodes.prerequisites())]
        spec = dict(workload.daemon_set["spec"])
        if workload.secret:
            values: dict[str, pulumi.Input[str]] = {
                key: pulumi.Output.secret(deployment.secrets[key]) for key in workload.secret.needs
            }
            confidential: pulumi.Output[dict[str, str]] = resolved(values)
            data = confidential.apply(workload.secret.fill)
            secret = {**workload.secret.manifest, "data": data.apply(_encoded)}
            mounted.append(register(secret, self, args.nodes.prerequisites()))
            digest = data.apply(lambda files: _digest(json.dumps(files), plan.fleet.name))
            spec["template"] = annotated(spec["template"], {CREDENTIALS_ANNOTATION: digest})
        spec["updateStrategy"] = _widened(spec["updateStrategy"], stuck, len(hosts))
        self.daemon_set = register(
            {**workload.daemon_set, "spec": spec}, self, mounted + args.nodes.prerequisites(hosts)
        )

        self.daemon_set_name = pulumi.Output.from_input(object_name)
        self.hosts = pulumi.Output.from_input(hosts)
        self.outcome = await_rollout(deployment, self.daemon_set, object_name, hosts)
        if args.conclude:
            conclude(self.outcome)
        self.register_outputs({"daemonSet": self.daemon_set_name})


def _encoded(files: Mapping[str, str]) -> dict[str, str]:
    # The API server never removes a key that was written as `stringData`, nor shows its drift.
    return {name: base64.b64encode(text.encode()).decode() for name, text in files.items()}


@functools.cache
def _digest(credentials: str, salt: str) -> str:
    """Restarts pods when credentials change. Slow, since whoever can read pods can read it."""
    return hashlib.scrypt(
        credentials.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=8
    ).hex()


def _widened(strategy: Mapping[str, Any], stuck: int, hosts: int) -> Mapping[str, Any]:
    """A pod on a dead Node uses up the budget for ever, which would stall the rest of the pool."""
    if not stuck or strategy["type"] != "RollingUpdate":
        return strategy
    budget = strategy["rollingUpdate"]["maxUnavailable"]
    if isinstance(budget, str):
        budget = math.ceil(int(budget.removesuffix("%")) * (hosts - stuck) / 100) or 1
    return {**strategy, "rollingUpdate": {"maxUnavailable": budget + stuck}}
