"""A cloud that a Helm chart runs: adopted, handed over host by host, and given back."""

import json
import subprocess

import pytest
import yaml

from lab import tools
from lab.waiting import wait_until
from tests.lab.stack import reported

FSID = "6f1c0c3e-8f0a-4b57-9d55-0d6c1f2a7b11"
A, B, C, STRANGER = "old-a.example.net", "old-b", "old-c", "old-stranger"
AGGREGATES = {
    "East :: rack 1": ("old-east", {"rack": "1"}, [A]),
    "east-2": ("old-east", {}, [B]),
    "west": ("old-west", {}, [C, STRANGER]),
    "ssd": (None, {"ssd": "true", "ratio": "1.50"}, [A, C]),
}
NOVA_CONF = """
[DEFAULT]
transport_url = rabbit://nova:hunter2@mq-0.example.net:5672,nova:hunter2@mq-1.example.net/cell1
[placement]
auth_url = https://keystone.example.net/v3
username = placement
password = hunter2
[libvirt]
"""
LOCAL = "cpu_mode = host-passthrough\nswtpm_group = tss\nnum_pcie_ports = 16\n"
CEPH = "cpu_mode = custom\ncpu_models = Nehalem\nimages_type = rbd\nrbd_user = cinder\n"
CEPH_CONF = f"[global]\nfsid = {FSID}\nmon host = [v2:192.0.2.10:3300/0,v1:192.0.2.10:6789/0]\n"


def chart_objects():
    def daemon_set(name, container, selector):
        marks = {"application": container, "set": name}
        volumes = [
            {"name": "state", "hostPath": {"path": "/var/lib/nova"}},
            {"name": "etc", "secret": {"secretName": name, "optional": True}},
        ]
        mounts = [
            {"name": "etc", "mountPath": f"/etc/{each}/{each}.conf", "subPath": f"{each}.conf"}
            for each in ("nova", "ceph")
        ]
        pod = {
            "nodeSelector": {"chart": "enabled", **selector},
            "containers": [{"name": container, "image": "chart:1", "volumeMounts": mounts}],
            "volumes": volumes,
        }
        template = {"metadata": {"labels": marks}, "spec": pod}
        spec = {"selector": {"matchLabels": marks}, "template": template}
        return {
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": {"name": name},
            "spec": spec,
        }

    yield daemon_set("libvirt", "libvirt", {})
    for disk, options in (("local", LOCAL), ("ceph", CEPH)):
        name = f"nova-compute-{disk}"
        files = {"nova.conf": NOVA_CONF + options, "ceph.conf": CEPH_CONF}
        yield {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name},
            "stringData": files,
        }
        yield daemon_set(name, "nova-compute", {"disk": disk})


class Chart:
    def __init__(self, lab):
        self.lab = lab

    def kubectl(self, *arguments, text=None):
        command = [tools.kubernetes_bin() / "kubectl", "-n", "old-chart", *arguments]
        options = {"env": self.lab.settings(), "input": text, "text": True}
        return subprocess.run(command, check=True, capture_output=True, **options).stdout

    def pods(self):
        listed = json.loads(self.kubectl("get", "pods", "-o", "json"))["items"]
        return {each["metadata"]["uid"]: each["spec"].get("nodeName") for each in listed}

    def run_on(self, node, enabled):
        self.kubectl(
            "label", "--overwrite", "node", node, f"chart={'enabled' if enabled else 'no'}"
        )
        count = 2 if enabled else 0
        wait_until(lambda: list(self.pods().values()).count(node) == count, "the chart's pods", 60)


@pytest.fixture(scope="module")
def chart(lab):
    chart = Chart(lab)
    lab.add_nodes(["old-a", "old-b"], {"role": "old", "disk": "local"})
    lab.add_nodes(["old-c"], {"role": "old", "disk": "ceph"})
    chart.kubectl("create", "namespace", "old-chart")
    chart.kubectl("apply", "-f", "-", text=yaml.dump_all(chart_objects()))
    for node in ("old-a", "old-b", "old-c"):
        chart.run_on(node, True)
    yield chart
    chart.kubectl("delete", "namespace", "old-chart", "--wait=false")


@pytest.fixture(scope="module")
def stack(lab, chart, new_stack):
    stack = new_stack("old").declare({}).init()
    stack.fleet_file.unlink()
    lab.register_computes([A, B, C, STRANGER], record_only=False)
    compute = stack.live.cloud.compute
    for name, (zone, metadata, hosts) in AGGREGATES.items():
        aggregate = compute.create_aggregate(name=name, availability_zone=zone)
        compute.set_aggregate_metadata(aggregate, metadata) if metadata else None
        for host in hosts:
            compute.add_host_to_aggregate(aggregate, host)
    with stack.live.server(host=A), stack.live.server(host=C):
        stack.original = as_it_is(stack)
        yield stack
    for aggregate in (each for each in compute.aggregates() if each.name in AGGREGATES):
        for host in aggregate.hosts:
            compute.remove_host_from_aggregate(aggregate, host)
        compute.delete_aggregate(aggregate)


def as_it_is(stack):
    """Nova's whole records, with the times of their last changes."""
    compute = stack.live.cloud.compute
    aggregates = compute.get("/os-aggregates", microversion="2.41").json()["aggregates"]
    servers = compute.get("/servers/detail").json()["servers"]
    return (
        {each["name"]: each for each in aggregates if each["name"] in AGGREGATES},
        {each["id"]: each for each in servers if each["OS-EXT-SRV-ATTR:host"] in (A, C)},
    )


@pytest.mark.engine  # The next test deploys the file that this one writes.
def test_adopt_keeps_names_ids_aggregates_and_settings(stack):
    arguments = ("adopt", stack.fleet_file, "--release=2025.1", "--name=old", "--selector=role=old")
    said = stack.novapool(*arguments, "--timeout=5")
    text = stack.fleet_file.read_text()
    stack.data = data = yaml.safe_load(text)
    hosts = yaml.safe_load(stack.fleet_file.with_name("hosts.yaml").read_text())

    listed = stack.live.cloud.compute.get("/os-hypervisors", microversion="2.53").json()
    ids = {each["hypervisor_hostname"]: each["id"] for each in listed["hypervisors"]}
    assert {name: each["compute_id"] for name, each in hosts.items()} == {
        name: ids[name] for name in (A, B, C)
    }
    assert hosts[A]["node"] == "old-a"
    assert data["aggregates"]["ssd"] == {"metadata": AGGREGATES["ssd"][1], "hosts": [A, C]}
    assert data["aggregates"]["west"] == {"zone": "old-west", "hosts": [C]}
    assert data["pools"]["local"]["vcpu_type"] == "host-passthrough"
    assert data["pools"]["ceph"]["images"]["ceph"] == {
        "fsid": FSID,
        "monitors": ["v2:192.0.2.10:3300", "v1:192.0.2.10:6789"],
        "pool": "rbd",
        "user": "cinder",
    }
    assert data["control_plane"]["message_bus"] == {
        "hosts": ["mq-0.example.net:5672", "mq-1.example.net"],
        "virtual_host": "cell1",
    }
    assert data["discovery"]["libvirt_pods"]["namespace"] == "old-chart"
    assert data["pools"]["local"]["vtpm"] == {"group": "tss"}
    assert data["pools"]["local"]["nova_conf"] == {"libvirt": {"num_pcie_ports": "16"}}
    assert "[placement] password" in said
    assert "hunter2" not in said + text

    assert "overwrites nothing" in stack.novapool(*arguments, succeeds=False)
    assert stack.fleet_file.read_text() == text


@pytest.mark.engine
def test_the_first_up_only_imports_and_adds(stack, chart):
    pods = chart.pods()
    changes = stack.changes()
    assert {operation for operation, _ in changes} == {"import", "create"}
    assert len([name for operation, name in changes if operation == "import"]) == len(AGGREGATES)
    stack.up()
    assert as_it_is(stack) == stack.original
    assert stack.live.aggregates()["pool-local"] == [A, B]
    assert chart.pods() == pods
    assert "novapool-old" not in stack.live.named("namespaces")
    stack.environment["KUBECONFIG"], kubeconfig = "/nonexistent", stack.environment["KUBECONFIG"]
    assert stack.changes() == []
    stack.environment["KUBECONFIG"] = kubeconfig


def test_a_host_is_handed_over_only_once_the_charts_pods_have_left(stack, chart):
    with stack.edit() as fleet:
        fleet["manage_pods"] = [A]
        fleet.setdefault("defaults", {})["live_migration_interface"] = "eth1"
    stack.pulumi("config", "set", "--secret", "ceph_key", "AQ" + "A" * 36 + "==")
    assert reported(stack.up("--refresh=false", succeeds=False), "foreign-pods") == {A}

    chart.run_on("old-a", False)
    others = chart.pods()
    stack.up()
    assert stack.live.running() == {"old-a": ["libvirt", "nova-compute-local"]}
    assert stack.live.marks("old-b") == {}
    assert chart.pods() == others
    assert as_it_is(stack) == stack.original


def test_the_way_out_leaves_the_cloud_as_it_was(stack, chart):
    with stack.edit() as fleet:
        fleet["manage_pods"] = "none"
        fleet["acknowledge"] = [{"change": "hand-back", "hosts": [A], "reason": "leaving"}]
    stack.up()
    wait_until(lambda: not stack.live.running(), "our pods to end", 60)
    chart.run_on("old-a", True)
    stack.destroy()
    assert stack.live.aggregates() == {}
    assert stack.live.marks("old-a") == {}
    assert as_it_is(stack) == stack.original
