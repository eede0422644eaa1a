"""Everything that is checked and read before the first resource is registered."""

import datetime
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pulumi

from novapool.cloud.cloud_survey import CloudSurvey, is_aggregates_only, survey_cloud
from novapool.cloud.cluster import Cluster
from novapool.cloud.cluster_survey import ClusterSurvey, survey_cluster
from novapool.cloud.connections import CloudError, KubernetesConnection, OpenStackConnection
from novapool.cloud.nova_admin import NovaAdmin
from novapool.fleet import Fleet, FleetError, FleetSpec
from novapool.impact.deployed import deployed_by
from novapool.impact.guard import GuardedChange, guard, guarded_changes, replaced
from novapool.plan import Finding, Plan, Severity, build_plan, check
from novapool.plan.findings import errors_in
from novapool.render import Workload, render_pool
from novapool.resources.outputs import load_with_endpoints
from novapool.resources.reporting import log_findings, stop

Secrets = Mapping[str, pulumi.Input[str]]

_RETIRING = Finding(
    "pods-retiring", Severity.INFO, "this `up` stops the last pods; the next one deletes the rest"
)


@dataclass(frozen=True)
class Deployment:
    """A plan without errors, and what is deployed now. Every component takes one."""

    plan: Plan
    pools: Mapping[str, Workload]
    secrets: Secrets = field(repr=False)
    replaces_libvirt: bool
    """The guard has let a replacement of libvirt's DaemonSet through."""
    _cluster: ClusterSurvey | None
    _cloud: CloudSurvey | None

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
        pools: dict[str, Workload] = {}
        if kubernetes:
            renderable = not errors_in(findings)
            pools = {name: render_pool(plan, name) for name in plan.pools if renderable}
        if kubernetes and plan.fleet.manages_pods:
            findings += (*_control_plane(plan), *_secrets(plan, pools, secrets))
        _stop_on_errors(findings)

        cluster = cloud = None
        changes: list[GuardedChange] = []
        replaces_libvirt = False
        try:
            nova = NovaAdmin(openstack) if openstack else None
            if kubernetes and not (nova and is_aggregates_only(plan, nova)):
                cluster = survey_cluster(plan, Cluster(kubernetes))
                wanted = deployed_by(plan, pools.values())
                changes = guarded_changes(cluster.deployed, wanted)
                replaces_libvirt = replaced(cluster.deployed, wanted, None)
                findings += cluster.findings
                if cluster.deployed.hosts and not plan.fleet.manages_pods:
                    findings += (*_secrets(plan, pools, secrets), _RETIRING)
            if nova:
                cloud = survey_cloud(plan, nova, changes)
                findings += cloud.findings
            else:
                # Without Nova to ask, any host may have servers.
                findings += guard(plan, changes, {change.service for change in changes})
        except CloudError as error:
            hint = "Without a cluster or a cloud, use `novapool check` and `novapool impact`."
            stop([f"{error}\n{hint}"])
        _stop_on_errors(findings)
        log_findings(findings)
        return cls(plan, pools, secrets, replaces_libvirt, cluster, cloud)

    @property
    def has_pods(self) -> bool:
        """False for aggregates only. libvirt's DaemonSet is protected, so it outlasts its last
        pod by one `up`, which lifts that."""
        return bool(
            self._cluster and (self.plan.fleet.manages_pods or self._cluster.deployed.hosts)
        )

    @property
    def cluster(self) -> ClusterSurvey:
        if self._cluster is None:
            raise ValueError("this component needs a Deployment prepared with `kubernetes`")
        return self._cluster

    @property
    def cloud(self) -> CloudSurvey:
        if self._cloud is None:
            raise ValueError("this component needs a Deployment prepared with `openstack`")
        return self._cloud

    def awaited(self, hosts: Iterable[str]) -> list[str]:
        """Those of the hosts that `up` waits for."""
        excused = self._cluster.excused if self._cluster else {}
        return [name for name in hosts if name not in excused]


def _stop_on_errors(findings: list[Finding]) -> None:
    if errors := errors_in(findings):
        log_findings(each for each in findings if each.severity is not Severity.ERROR)
        stop(errors)


def _control_plane(plan: Plan) -> Iterator[Finding]:
    settings = plan.fleet.spec.control_plane
    if lacks := [key for key in ("message_bus", "keystone") if getattr(settings, key) is None]:
        yield Finding(
            "control-plane",
            Severity.ERROR,
            "nova-compute cannot start without its control plane",
            remedy=f"Set {' and '.join(f'`control_plane.{key}`' for key in lacks)}.",
            location=plan.fleet.locate("control_plane"),
        )


def _secrets(plan: Plan, pools: Mapping[str, Workload], secrets: Secrets) -> Iterator[Finding]:
    faults: dict[tuple[str, str], None] = {}
    for template in (pool.secret for pool in pools.values() if pool.secret):
        values = {name: secrets.get(name) for name in template.needs}
        for name in (name for name, value in values.items() if value is None):
            remedy = f"Run `pulumi config set --secret {name}`, or pass it in `secrets`."
            faults[f"the secret {name} is not set", remedy] = None
        plain = {name: value for name, value in values.items() if isinstance(value, str)}
        if len(plain) == len(values):
            try:
                template.fill(plain)
            except ValueError as error:
                faults[str(error), "Set it again."] = None
    at = plan.fleet.locate("control_plane")
    for message, remedy in faults:
        yield Finding("secret", Severity.ERROR, message, remedy=remedy, location=at)
