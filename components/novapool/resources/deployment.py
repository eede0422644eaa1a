"""Everything that is checked and read before the first resource is registered."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pulumi

from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import CloudError, KubernetesConnection, OpenStackConnection
from novapool.cloud.nova import Nova
from novapool.cloud.update import read_update
from novapool.fleet import Fleet, FleetError, FleetSpec
from novapool.impact.deployed import Deployed, deployed_by
from novapool.plan import Plan, build_plan
from novapool.render import Workload, render_pool
from novapool.resources.outputs import load_with_endpoints
from novapool.resources.reporting import log_or_stop, stop
from novapool.rules import check
from novapool.rules.model import errors_in
from novapool.rules.update import before, missing_inputs
from novapool.schedule.update import Update

Secrets = Mapping[str, pulumi.Input[str]]


@dataclass(frozen=True)
class Deployment:
    """A plan without errors, and what is deployed now. Every component takes one."""

    plan: Plan
    pools: Mapping[str, Workload]
    secrets: Secrets = field(repr=False)
    update: Update
    _cluster: Cluster | None
    _nova: Nova | None

    @classmethod
    def prepare(
        cls,
        fleet: FleetSpec | Fleet | Path | str,
        *,
        kubernetes: KubernetesConnection | None,
        openstack: OpenStackConnection | None,
        secrets: Secrets | None = None,
    ) -> "Deployment":
        """Check the fleet and read the live state; on any error, stop the program with all of
        them. Pass None for the half that the program does not deploy."""
        try:
            plan = build_plan(load_with_endpoints(fleet))
        except FleetError as error:
            stop(error.problems)
        secrets = {} if secrets is None else secrets
        findings = check(plan, datetime.date.today())
        renderable = kubernetes and not errors_in(findings)
        pools = {name: render_pool(plan, name) for name in plan.pools if renderable}
        if kubernetes and plan.fleet.manages_pods:
            findings += missing_inputs(plan, pools, secrets)
        if errors_in(findings):
            log_or_stop(findings)

        # A fleet of aggregates only needs no kubeconfig, so the cluster is opened on demand.
        connect = cache(lambda: Cluster(kubernetes)) if kubernetes else None
        try:
            nova = Nova(openstack) if openstack else None
            wanted = deployed_by(plan, pools.values()) if kubernetes else Deployed({}, {})
            update = read_update(plan, wanted, connect, nova)
        except CloudError as error:
            hint = "Without a cluster or a cloud, use `novapool check` and `novapool impact`."
            stop([f"{error}\n{hint}"])
        if update.snapshot.deployed.hosts and not plan.fleet.manages_pods:
            findings += missing_inputs(plan, pools, secrets)
        findings += before(update)
        log_or_stop(findings)
        cluster = connect() if connect and update.snapshot.has_cluster else None
        return cls(plan, pools, secrets, update, cluster, nova)

    @property
    def has_pods(self) -> bool:
        """False for aggregates only. libvirt's DaemonSet is protected, so it outlasts its last
        pod by one `up`, which lifts that."""
        deployed = self.update.snapshot.deployed
        return bool(self._cluster and (self.plan.fleet.manages_pods or deployed.hosts))

    @property
    def cluster(self) -> Cluster:
        if self._cluster is None:
            raise ValueError("this component needs a Deployment prepared with `kubernetes`")
        return self._cluster

    @property
    def nova(self) -> Nova:
        if self._nova is None:
            raise ValueError("this component needs a Deployment prepared with `openstack`")
        return self._nova


@dataclass(frozen=True, kw_only=True)
class WaitingArgs:
    """What every component takes that waits for its resources, and so has an `outcome`."""

    deployment: Deployment
    conclude: bool = True
    """False if the caller passes `outcome` to `conclude` itself, together with others."""
