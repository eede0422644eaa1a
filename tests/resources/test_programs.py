"""The components in programs of one's own, and what stops a program before its first resource."""

import socket

import pulumi
import pulumi_kubernetes as k8s
import pytest
import yaml

from novapool import ControlPlane, FleetSpec, Images, Keystone, MessageBus, Pool
from novapool.cloud.cluster import Cluster
from novapool.cloud.nova import Nova
from novapool.resources import (
    ComputeFleet,
    ComputeFleetArgs,
    ComputeNodes,
    ComputeNodesArgs,
    ComputePool,
    ComputePoolArgs,
    Deployment,
    HostAggregates,
    HostAggregatesArgs,
    KubernetesConnection,
    Libvirt,
    LibvirtArgs,
    OpenStackConnection,
    kubernetes_provider,
)
from tests.fleets import CONTROL_PLANE, SECRETS, host


@pytest.fixture
def stack(stack):
    hosts = {"a": host(), "b": host("rome", processor="amd")}
    pools = {"epyc": {"match": {"processor": "amd"}, "images": {"backend": "raw"}}}
    return stack.declare(hosts, pools=pools).provide_hosts()


def kinds(run):
    return {name.partition("/")[0] for name in run.resources}


def test_renaming_the_component_renames_none_of_its_children(stack):
    before = {resource.urn for resource in stack.preview().resources.values()}
    args = ComputeFleetArgs(fleet=stack.fleet_file, secrets=SECRETS)
    stack.program = lambda: ComputeFleet("renamed", args)

    resources = stack.preview().resources

    assert [name for name in resources if resources[name].urn not in before] == [
        "ComputeFleet/renamed"
    ]


def test_a_provider_of_ones_own_is_used(stack):
    def program():
        own = pulumi.ResourceOptions(providers=[kubernetes_provider("own", KubernetesConnection())])
        ComputeFleet("fleet", ComputeFleetArgs(fleet=stack.fleet_file, secrets=SECRETS), own)

    stack.program = program
    run = stack.up()
    assert "kubernetes/f-kubernetes" not in run.resources
    assert run["DaemonSet/f-libvirt"].options.provider.endswith("::own::id-own")


def pods_alone(stack, pool="epyc"):
    def program():
        deployment = Deployment.prepare(
            stack.fleet_file, kubernetes=KubernetesConnection(), openstack=None, secrets=SECRETS
        )
        nodes = ComputeNodes("nodes", ComputeNodesArgs(deployment=deployment))
        Libvirt("libvirt", LibvirtArgs(deployment=deployment, nodes=nodes))
        made = ComputePool("pool", ComputePoolArgs(deployment=deployment, nodes=nodes, pool=pool))
        pulumi.export("pool", [made.daemon_set_name, made.hosts, nodes.labelled])

    stack.program = program
    return stack


def test_a_pool_deploys_without_a_cloud_and_leaves_its_restarts_to_rollout(stack):
    run = pods_alone(stack).up()
    assert run.outputs == {"pool": ["f-nova-compute-epyc", ["b"], ["a", "b"]]}
    assert sorted(stack.cluster.running()["b"]) == ["f-libvirt", "f-nova-compute-epyc"]
    assert (list(stack.cluster.running()["a"]), stack.nova.held) == (["f-libvirt"], {})

    with stack.edit() as fleet:
        fleet["pools"]["epyc"]["nova_compute_image"] = "localhost/never-ready:1"
    assert stack.up().reported("pods-outdated") == {"b"}


def test_only_the_stack_that_deployed_an_unmarked_fleet_takes_it_over_with_a_part(stack):
    pods_alone(stack)
    stack.up()
    del stack.cluster.objects["ConfigMap", "f-record"]
    first, stack.state = stack.state, {}

    assert "novapool:claim unmarked" in stack.up(succeeds=False).said
    stack.state = first
    stack.up()


def test_an_unknown_pool_is_named_with_the_known_ones(stack):
    with pytest.raises(ValueError, match="no pool 'epic'; the fleet has default, epyc"):
        pods_alone(stack, "epic").preview()


def test_aggregates_deploy_without_a_cluster_or_secrets_and_are_read_back(stack):
    def program():
        deployment = Deployment.prepare(
            stack.fleet_file, kubernetes=None, openstack=OpenStackConnection()
        )
        made = HostAggregates("aggregates", HostAggregatesArgs(deployment=deployment))
        pulumi.export("members", made.members)

    stack.program = program
    run = stack.up()
    assert kinds(run) == {"openstack", "HostAggregates", "AggregateV2", "DestroyLock"}
    assert run.outputs["members"] == stack.nova.members()
    assert run.outputs["members"]["f-pool-epyc"] == ["b"]

    stack.nova.lost_by_placement.add("b")
    assert stack.up(succeeds=False).reported("aggregate-mismatch") == {"b"}


def test_a_fleet_of_aggregates_only_never_opens_the_cluster(stack, monkeypatch):
    monkeypatch.setattr("novapool.resources.deployment.Cluster", pytest.fail)
    stack.secrets = {}
    with stack.edit() as fleet:
        fleet["manage_pods"] = "none"

    assert kinds(stack.up()) == {
        "ComputeFleet",
        "openstack",
        "HostAggregates",
        "AggregateV2",
        "DestroyLock",
    }
    assert stack.preview().changes == {}


def test_a_typed_fleet_with_outputs_registers_what_its_yaml_twin_does(stack):
    def program():
        made = k8s.core.v1.Namespace("control", metadata={"name": "control"})
        plane = ControlPlane(
            message_bus=MessageBus(hosts=pulumi.Output.from_input(["rabbitmq.example.net"])),
            keystone=Keystone(
                auth_url=made.id.apply(lambda _: CONTROL_PLANE["keystone"]["auth_url"])
            ),
        )
        epyc = Pool(match={"processor": "amd"}, images=Images(backend="raw"))
        fleet = FleetSpec(
            name="f",
            openstack_release="2025.1",
            hosts=stack.data["hosts"],
            defaults=stack.data["defaults"],
            pools={"epyc": epyc},
            control_plane=plane,
        )
        secrets = {name: pulumi.Output.secret(value) for name, value in SECRETS.items()}
        ComputeFleet("fleet", ComputeFleetArgs(fleet=fleet, secrets=secrets))

    stack.up()
    stack.program = program
    assert "control_plane.keystone.auth_url is not known before `up`" in stack.preview().said
    assert stack.up().changes == {"Namespace/control": "create"}


def test_all_errors_of_the_fleet_come_at_once(stack):
    with stack.edit() as fleet:
        fleet["pools"]["epyc"]["vcpu_type"] = "Icelake-Server"
        del fleet["control_plane"]
    run = stack.up(succeeds=False)
    assert (run.reported("cpu-startup"), run.resources) == ({"b"}, {})
    assert "[control-plane]" in run.said


def test_a_stack_that_names_no_fleet_file_is_told_how(stack):
    stack.config["fleet"] = ""
    assert "pulumi config set fleet PATH" in stack.preview(succeeds=False).said


@pytest.mark.parametrize(
    ("client", "words"), [(Nova, "from Nova"), (Cluster, "cannot reach the Kubernetes API")]
)
def test_an_api_that_is_down_stops_the_program_and_points_to_impact(
    stack, monkeypatch, client, words
):
    monkeypatch.setattr(f"novapool.resources.deployment.{client.__name__}", client)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        kubeconfig = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": url}}],
        }
        stack.config = {"openstack:authUrl": f"{url}/v3", "openstack:userName": "u"}
        stack.secrets |= {"openstack:password": "p", "kubernetes:kubeconfig": yaml.dump(kubeconfig)}
        run = stack.up(succeeds=False)
    assert words in run.said
    assert "novapool impact" in run.said
    assert run.resources == {}
