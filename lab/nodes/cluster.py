"""The lab's Kubernetes control plane, set up for real kubelets."""

import json

from lab.cluster.control_plane import ControlPlane
from lab.nodes.relay import TUNNEL


class ControlPlaneForNodes(ControlPlane):
    _api_server_options = (
        "--kubelet-preferred-address-types=InternalIP",
        "--egress-selector-config-file=egress.json",
    )
    _controller_options = (
        "--controllers=root-ca-certificate-publisher-controller",
        "--root-ca-file=certificate.pem",
    )

    def resume(self) -> None:
        # `kubectl exec` and `logs` need a way from the API server into the hub.
        tunnel = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": f"../{TUNNEL}"}}}
        egress = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": tunnel}],
        }
        (self._directory / "egress.json").write_text(json.dumps(egress))
        super().resume()

    def _start_kubelet(self) -> None:
        """Each node starts its own."""
