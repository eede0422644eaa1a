"""Everything that is checked and read before the first resource is registered."""

import datetime
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pulumi

from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import CloudError, KubernetesConnection, OpenStackConnection
from novapool.cloud.nova import Nova
from novapool.cloud.update import read_update
from novapool.cpu import CpuInputError
from novapool.fleet import Fleet, FleetError, FleetSpec
from novapool.fleet.packed import pack
from novapool.impact.deployed import Deployed, deployed_by
from novapool.operations.lock import Lock
from novapool.plan import Plan, build_plan
from novapool.render import Workload, render_pool
from novapool.resources.identity import has_deployed, remembered
from novapool.resources.outputs import awaited, load_with_endpoints
from novapool.resources.protection import Protection
from novapool.resources.reporting import log_findings, log_or_stop, stop
from novapool.resources.runner import Runner, take
from novapool.rules import check, site
from novapool.rules.gate import Gate
from novapool.rules.model import Finding, errors_in
from novapool.rules.update import before, missing_inputs
from novapool.schedule.update import Update, is_aggregates_only
from novapool.snapshot.record import Identity

Secrets = Mapping[str, pulumi.Input[str]]


@dataclass(frozen=True)
class Deployment:
    """A plan without errors, and what is deployed now. Every component takes one."""

    plan: Plan
    pools: Mapping[str, Workload]
    secrets: Mapping[str, object] = field(repr=False)
    """Each is text, or in a preview unknown."""
    update: Update
    runner: Runner
    claim: str
    """The stack's setting that lets it take the fleet over from another."""
    identity: pulumi.Resource
    """The stack knows its fleet only while this exists, so `destroy` must come to it last."""
    protection: Protection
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
        protect: bool = True,
    ) -> "Deployment":
        """Check the fleet and read the live state; on any error, stop the program with all of
        them. Pass None for the half that the program does not deploy. `protect` makes
        `pulumi destroy`, which runs no program and so no gate, refuse."""
        try:
            plan = build_plan(load_with_endpoints(fleet))
            packed = pack(plan.fleet)
        except FleetError as error:
            stop(error.problems)
        except CpuInputError as error:
            stop([error])
        today = datetime.date.today()
        findings = check(plan, today)
        renderable = kubernetes and not errors_in(findings)
        pools = {name: render_pool(plan, name) for name in plan.pools if renderable}
        needed = {name for pool in pools.values() if pool.secret for name in pool.secret.needs}
        values = awaited({name: secrets.get(name) for name in needed if secrets is not None})
        if kubernetes and plan.fleet.manages_pods:
            findings += missing_inputs(plan, pools, values)
        if errors_in(findings):
            log_or_stop(findings)

        # A fleet of aggregates only needs no kubeconfig, so the cluster is opened on demand.
        connect = cache(lambda: Cluster(kubernetes)) if kubernetes else None
        wanted = deployed_by(plan, pools.values()) if kubernetes else Deployed({}, {})
        claim = pulumi.Config("novapool").get("claim") or ""

        def read() -> tuple[Gate, list[Finding]]:
            gate = read_update(plan, wanted, connect, nova, packed, today)
            found = [*findings, *before(gate)]
            if gate.update.snapshot.deployed.hosts and not plan.fleet.manages_pods:
                found += missing_inputs(plan, pools, values)
            if errors_in(found):
                log_or_stop(found)
            return gate, found

        try:
            nova = Nova(openstack) if openstack else None
            if nova and openstack and openstack.login and os.environ.get("OS_CLOUD"):
                _refuse_other_login(nova)
            gate, found = read()
            cluster = connect() if connect and gate.update.snapshot.has_cluster else None
            owner, identity = _identify(gate.update, claim, found)
            lock = Lock(cluster, plan.fleet.name, plan.fleet.namespace) if cluster else None
            is_deployed = gate.update.snapshot.namespace_labels is not None
            if lock and is_deployed and not pulumi.runtime.is_dry_run():
                take(lock)
                if lock.has_waited:
                    gate, _ = read()
        except CloudError as error:
            hint = "Without a cluster or a cloud, use `novapool check` and `novapool impact`."
            stop([f"{error}\n{hint}"])
        log_findings(found)
        runner = Runner(gate.update, cluster, nova, lock, owner, packed, bool(gate.undone()))
        protection = Protection(plan.fleet.name, identity, protect)
        return cls(
            plan, pools, values, gate.update, runner, claim, identity, protection, cluster, nova
        )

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


def _refuse_other_login(nova: Nova) -> None:
    """The provider logs in with OS_CLOUD if that is set, whatever login it is given."""
    ours = nova.identity()
    with suppress(CloudError):
        if Nova(OpenStackConnection()).identity() == ours:
            return
    message = f"the stack logs in to the cloud {ours}, but the provider would log in with OS_CLOUD"
    stop([site.WRONG_SITE(message, remedy="Run `unset OS_CLOUD`.")])


def _identify(
    update: Update, claim: str, findings: list[Finding]
) -> tuple[Identity, pulumi.Resource]:
    """This stack at this site. Stops the program if the stack or the fleet belongs elsewhere."""
    plan, snapshot = update.plan, update.snapshot
    has_no_pods = bool(update.own_aggregates) and is_aggregates_only(plan, snapshot.aggregates)
    known, memory = remembered(plan.fleet.name, snapshot.site, has_no_pods=has_no_pods)
    if not known.stack:
        stop(["this stack has no identity yet: run `pulumi up` once without `--target`"])
    owners = site.owners(plan, snapshot)
    others = owners - {known.stack}
    if site.UNMARKED in owners and (known.stack in owners or has_deployed(plan.fleet.name)):
        others.remove(site.UNMARKED)
    found: Sequence[Finding] = list(site.strayed(known, snapshot.site, "this stack"))
    found = found or list(site.claimed(plan, snapshot, others, claim))
    if errors_in(found):
        stop(errors_in(found))
    findings += found
    cloud = snapshot.site.cloud or snapshot.record.owner.cloud
    return Identity(known.stack, snapshot.site.cluster, cloud), memory


@dataclass(frozen=True, kw_only=True)
class WaitingArgs:
    """What every component takes that waits for its resources, and so has an `outcome`."""

    deployment: Deployment
    conclude: bool = True
    """False if the caller passes `outcome` to `conclude` itself, together with others."""
