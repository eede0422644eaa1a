"""The lab behaves as CONTRIBUTING.md says, so that other tests can rely on it."""

import json
import os
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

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

    def __init__(self, lab: Lab, name: str) -> None:
        self.name = name
        self.core = client.CoreV1Api(lab.kubernetes())
        self.core.create_namespace({"metadata": {"name": name}})
        labels = {"selftest": name}
        pod = {"nodeSelector": labels, "containers": [{"name": "main", "image": "example/main"}]}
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


def deploy(lab: Lab, name: str, cleanup: ExitStack) -> Workload:
    lab.add_nodes([name], {"selftest": name})
    cleanup.callback(lab.remove_node, name)
    workload = Workload(lab, name)
    cleanup.callback(workload.core.delete_namespace, name)
    return workload


def delete_computes(lab: Lab, hosts: list[str]) -> None:
    compute = lab.openstack().compute
    for service in list(compute.services(binary="nova-compute")):
        if service.host in hosts:
            compute.delete_service(service)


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

    lab.register_computes([name], record_only=True)
    lab.register_computes([name], record_only)
    lab.register_computes([name], record_only)
    assert records() == (1, 1, 1)
    delete_computes(lab, [name])
    assert records() == (0, 0, 0)
    lab.register_computes([name], record_only)
    assert records() == (1, 1, 1)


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
