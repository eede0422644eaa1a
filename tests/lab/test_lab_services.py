"""The lab behaves as CONTRIBUTING.md says, so that other tests can rely on it."""

import json
import os
import socket
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest
from kubernetes import client

from lab import Lab, LabError, shell
from lab.processes import Processes
from lab.tools.cache import cached
from lab.waiting import wait_until


@pytest.fixture
def name() -> str:
    return f"selftest-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def cleanup() -> Iterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


class Workload:
    """A DaemonSet in its own namespace, on the nodes labelled with its name."""

    def __init__(self, lab: Lab, name: str, image: str) -> None:
        self.name = name
        self.core = client.CoreV1Api(lab.kubernetes())
        self.core.create_namespace({"metadata": {"name": name}})
        labels = {"selftest": name}
        pod = {"nodeSelector": labels, "containers": [{"name": "main", "image": image}]}
        spec = {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        client.AppsV1Api(self.core.api_client).create_namespaced_daemon_set(
            name, {"metadata": {"name": name}, "spec": spec}
        )

    def pods(self) -> list[Any]:
        return list(self.core.list_namespaced_pod(self.name).items)

    def ready(self) -> list[str]:
        return [
            pod.spec.node_name
            for pod in self.pods()
            if any(c.type == "Ready" and c.status == "True" for c in pod.status.conditions or [])
        ]


def deploy(lab: Lab, name: str, cleanup: ExitStack, image: str = "example/main") -> Workload:
    lab.add_nodes([name], {"selftest": name})
    cleanup.callback(lab.remove_node, name)
    workload = Workload(lab, name, image)
    cleanup.callback(workload.core.delete_namespace, name)
    return workload


def delete_computes(lab: Lab, hosts: list[str]) -> None:
    compute = lab.openstack().compute
    for service in list(compute.services(binary="nova-compute")):
        if service.host in hosts:
            compute.delete_service(service)


def refuses_connections(address: str) -> bool:
    try:
        socket.create_connection(("127.0.0.1", urlsplit(address).port), timeout=5).close()
    except ConnectionRefusedError:
        return True
    return False


def test_pods_follow_their_node(lab: Lab, name: str, cleanup: ExitStack) -> None:
    workload = deploy(lab, name, cleanup)
    wait_until(lambda: workload.ready() == [name], "a ready pod")
    (first,) = workload.pods()

    lab.set_node_ready(name, False)
    assert workload.ready() == []
    taints = workload.core.read_node(name).spec.taints
    assert {taint.effect for taint in taints} == {"NoSchedule", "NoExecute"}
    workload.core.delete_namespaced_pod(first.metadata.name, name)
    with pytest.raises(LabError):
        wait_until(lambda: not workload.pods(), "a deletion that nothing finishes", 1)

    lab.set_node_ready(name, True)
    wait_until(lambda: workload.ready() == [name], "a new pod")
    assert first.metadata.uid not in [pod.metadata.uid for pod in workload.pods()]

    lab.remove_node(name)
    assert workload.ready() == []


def test_a_never_ready_image_backs_off(lab: Lab, name: str, cleanup: ExitStack) -> None:
    workload = deploy(lab, name, cleanup, image="example/never-ready:1")
    wait_until(lambda: any(pod.status.container_statuses for pod in workload.pods()), "a status")

    (pod,) = workload.pods()
    assert pod.status.container_statuses[0].state.waiting.reason == "ImagePullBackOff"
    assert workload.ready() == []


def test_a_deleted_namespace_goes_away(lab: Lab, name: str) -> None:
    with ExitStack() as cleanup:
        workload = deploy(lab, name, cleanup)
        wait_until(workload.ready, "a ready pod")

    def namespaces() -> list[str]:
        return [each.metadata.name for each in workload.core.list_namespace().items]

    wait_until(lambda: name not in namespaces(), "the namespace to go")
    assert workload.pods() == []


def test_a_server_boots_and_migrates_within_its_aggregate(
    lab: Lab, name: str, cleanup: ExitStack
) -> None:
    inside, outside = [f"{name}-a", f"{name}-b"], f"{name}-c"
    lab.register_computes(inside[:1], record_only=True)
    lab.register_computes([*inside, outside])
    cleanup.callback(delete_computes, lab, [*inside, outside])
    compute = lab.openstack().compute
    aggregate = compute.create_aggregate(name=name)
    cleanup.callback(compute.delete_aggregate, aggregate.id)
    compute.set_aggregate_metadata(aggregate.id, {"selftest": name})
    for host in inside:
        compute.add_host_to_aggregate(aggregate.id, host)
        cleanup.callback(compute.remove_host_from_aggregate, aggregate.id, host)
    flavor = compute.create_flavor(name=name, vcpus=1, ram=64, disk=1)
    cleanup.callback(compute.delete_flavor, flavor)
    compute.create_flavor_extra_specs(flavor, {"aggregate_instance_extra_specs:selftest": name})

    server = compute.create_server(
        name=name, image_id=lab.image_id, flavor_id=flavor.id, networks="none"
    )
    cleanup.callback(compute.wait_for_delete, server, interval=0.2, wait=60)
    cleanup.callback(compute.delete_server, server.id)
    source = compute.wait_for_server(server, interval=0.2, wait=60).compute_host
    compute.live_migrate_server(server.id, block_migration="auto")
    wait_until(lambda: compute.get_server(server.id).compute_host != source, "the migration")
    moved = compute.wait_for_server(compute.get_server(server.id), interval=0.2, wait=60)

    assert sorted([source, moved.compute_host]) == inside


@pytest.mark.parametrize("record_only", [False, True])
def test_a_host_registers_once_and_again_after_its_deletion(
    lab: Lab, name: str, cleanup: ExitStack, record_only: bool
) -> None:
    cloud = lab.openstack()
    cleanup.callback(delete_computes, lab, [name])

    def records() -> tuple[int, int, int]:
        return (
            sum(each.state == "up" for each in cloud.compute.services(host=name)),
            sum(each.name == name for each in cloud.compute.hypervisors()),
            len(list(cloud.placement.resource_providers(name=name))),
        )

    lab.register_computes([name], record_only)
    lab.register_computes([name], record_only)
    assert records() == (1, 1, 1)
    delete_computes(lab, [name])
    assert records() == (0, 0, 0)
    lab.register_computes([name], record_only)
    assert records() == (1, 1, 1)


def test_a_paused_nova_refuses_connections(lab: Lab, name: str, cleanup: ExitStack) -> None:
    compute = lab.openstack().compute
    aggregate = compute.create_aggregate(name=name)
    cleanup.callback(compute.delete_aggregate, aggregate.id)

    with lab.pause("nova"):
        assert refuses_connections(compute.get_endpoint())

    assert compute.get_aggregate(aggregate.id).name == name


def test_a_paused_api_server_refuses_connections(lab: Lab, name: str, cleanup: ExitStack) -> None:
    workload = deploy(lab, name, cleanup)
    wait_until(workload.ready, "a ready pod")
    (before,) = workload.pods()

    with lab.pause("kube-apiserver"):
        assert refuses_connections(workload.core.api_client.configuration.host)

    assert [pod.metadata.uid for pod in workload.pods()] == [before.metadata.uid]
    lab.add_nodes([f"{name}-late"], {"selftest": name})
    cleanup.callback(lab.remove_node, f"{name}-late")
    wait_until(lambda: len(workload.ready()) == 2, "a pod on the new node")


@pytest.mark.engine
def test_pulumi_has_its_plugins_and_none_of_the_callers_settings(
    lab: Lab, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    for variable in ("OS_PASSWORD", "KUBE_CONTEXT", "PULUMI_ACCESS_TOKEN"):
        monkeypatch.setenv(variable, "the-callers-own")

    environment = lab.pulumi_environment(state=tmp_path / "state")
    listed = subprocess.check_output(
        ["pulumi", "plugin", "ls", "--json"], env=environment, cwd=tmp_path
    )
    sourced = subprocess.check_output(["sh", "-c", shell.exports(lab) + "env"], text=True)

    assert {plugin["name"] for plugin in json.loads(listed)} >= {"kubernetes", "openstack"}
    assert "the-callers-own" not in environment.values()
    assert "the-callers-own" not in sourced
    assert f"KUBECONFIG={lab.kubeconfig}" in sourced.splitlines()


def test_start_leaves_a_running_lab_and_other_files_alone(lab: Lab, tmp_path: Path) -> None:
    (tmp_path / "notes").write_text("mine")

    with pytest.raises(LabError, match="not a lab's"):
        Lab.start(tmp_path)
    with pytest.raises(LabError, match="has processes"):
        Lab.start(lab.directory)

    assert (tmp_path / "notes").read_text() == "mine"
    assert Lab.attach(lab.directory).kubeconfig.exists()


def test_a_service_that_exits_is_reported_with_its_log(tmp_path: Path) -> None:
    processes = Processes(tmp_path)
    processes.start("broken", [sys.executable, "-c", "exit('no disk')"], tmp_path, os.environ)

    with pytest.raises(LabError, match=r"(?s)broken has exited.*no disk"):
        processes.wait("broken", lambda: False)


def test_a_pid_that_has_passed_to_another_process_is_spared(
    tmp_path: Path, cleanup: ExitStack
) -> None:
    other = cleanup.enter_context(subprocess.Popen(["sleep", "60"]))
    cleanup.callback(other.kill)
    (tmp_path / "pids").mkdir()
    (tmp_path / "pids/etcd").write_text(f"{other.pid} an-earlier-boot/1")

    Processes(tmp_path).stop_all()

    assert other.poll() is None


def test_an_interrupted_install_is_made_again(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("NOVAPOOL_CACHE", str(tmp_path))

    def interrupted(entry: Path) -> None:
        (entry / "half").mkdir(parents=True)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("tool", "installing", interrupted)
    entry = cached("tool", "installing", Path.mkdir)

    assert not (entry / "half").exists()
    assert cached("tool", "installing", interrupted) == entry
