"""Starts and pauses etcd, the API server, its controllers and the stand-in kubelet."""

import sys
from pathlib import Path

from lab import environment, tools
from lab.cluster.api import Api
from lab.cluster.credentials import write_credentials
from lab.ports import Ports, url
from lab.processes import Processes
from lab.waiting import listening

# Not the node lifecycle controller, which would taint every node for its missing heartbeat.
_CONTROLLERS = (
    "daemonset-controller",
    "garbage-collector-controller",
    "namespace-controller",
    "serviceaccount-controller",
)


class ControlPlane:
    _api_server_options: tuple[str, ...] = ()
    _controller_options: tuple[str, ...] = ()

    def __init__(self, directory: Path, ports: Ports, processes: Processes) -> None:
        self._directory = directory
        self._ports = ports
        self._processes = processes
        self.kubeconfig = directory / "kubeconfig"

    def api(self) -> Api:
        return Api(self._directory)

    def start(self) -> None:
        self._directory.mkdir()
        write_credentials(self._directory, self._ports.kubernetes)
        client, peer = url(self._ports.etcd), url(self._ports.etcd_peer)
        self._run(
            "etcd",
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        self._processes.wait("etcd", lambda: listening(self._ports.etcd))
        self.resume()

    def pause(self) -> None:
        # The API server's clients stop with it: left running, they would back off for up to
        # half a minute after its return.
        for name in ("kubelet", "kube-scheduler", "kube-controller-manager", "kube-apiserver"):
            self._processes.stop(name)

    def resume(self) -> None:
        api = self.api()
        self._run(
            "kube-apiserver",
            f"--etcd-servers={url(self._ports.etcd)}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self._ports.kubernetes}",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=certificate.pem",
            "--tls-private-key-file=key.pem",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--allow-privileged=true",
            "--disable-admission-plugins=TaintNodesByCondition",
            "--service-account-key-file=key.pem",
            "--service-account-signing-key-file=key.pem",
            "--service-account-issuer=novapool-lab",
            "--service-cluster-ip-range=10.96.0.0/24",
            *self._api_server_options,
        )
        self._processes.wait("kube-apiserver", lambda: api.answers("/readyz"))
        client = (
            "--kubeconfig=kubeconfig",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
        )
        controllers = f"--controllers={','.join(_CONTROLLERS)}"
        self._run("kube-controller-manager", *client, controllers, *self._controller_options)
        self._run("kube-scheduler", *client)
        self._start_kubelet()
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        self._processes.wait("kube-controller-manager", lambda: api.answers(account))

    def _start_kubelet(self) -> None:
        kubelet = [sys.executable, "-m", "lab.cluster.kubelet"]
        self._processes.start("kubelet", kubelet, self._directory, environment.for_lab_module())

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(tools.kubernetes_bin() / program), *arguments]
        self._processes.start(program, command, self._directory, environment.isolated())
