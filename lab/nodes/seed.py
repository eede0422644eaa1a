"""The files that make the nodes' tree one particular node."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lab.cluster.credentials import SERVICE_ADDRESS
from lab.nodes import authority, neutron
from lab.nodes.addresses import HUB, NETWORKS, NODES, SHELL_PORT, SWITCHED, address
from lab.nodes.image import PAUSE
from lab.nodes.sandbox import FILES

_CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "20Mi"},
    # Measuring the containers' disk use would take much of an emulated CPU.
    "localStorageCapacityIsolation": False,
    "runtimeRequestTimeout": "5m",
    "clusterDNS": [HUB],
    # Only the hub can reach a kubelet.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
}
# A node is Ready only with some network plugin, though host-network pods use none.
_CNI = {"cniVersion": "0.4.0", "name": "none", "plugins": [{"type": "loopback"}]}


@dataclass(frozen=True)
class Additions:
    """What a tier adds to the settings of every node."""

    containerd: str
    kubelet: Mapping[str, object]
    files: Mapping[str, str]
    """Below /etc."""


def write_seed(root: Path, node: str, kubeconfig: Path, ca_directory: Path, own: Additions) -> None:
    access = json.loads(kubeconfig.read_text())
    access["clusters"][0]["cluster"]["server"] = f"https://{SERVICE_ADDRESS}"
    links = [
        "link set lo up",
        *(
            f"address add {address(node, each)}/24 dev {each}"
            for each in NETWORKS
            if each != SWITCHED
        ),
        *(f"link set {each} up" for each in NETWORKS),
        f"route add {SERVICE_ADDRESS} via {HUB}",
    ]
    files = {
        "hostname": node,
        "machine-id": uuid.uuid4().hex,
        "hosts": "\n".join(["127.0.0.1 localhost", *(f"{address(n)} {n}" for n in NODES)]),
        "resolv.conf": "",
        "containerd/config.toml": _CONTAINERD + own.containerd,
        "cni/net.d/none.conflist": json.dumps(_CNI),
        "lab/links": "\n".join(links),
        "lab/switch": f'set -- "$1" {SWITCHED} {address(node, SWITCHED)} {neutron.NETWORK} '
        f"{neutron.SOUTHBOUND}\n{(FILES / 'switch.sh').read_text()}",
        "lab/shell": f"exec busybox nc -ll -p {SHELL_PORT} -e /bin/sh",
        "lab/kubelet": "exec /opt/kubernetes/kubelet --config /etc/lab/kubelet.json "
        f"--kubeconfig /etc/lab/kubeconfig --node-ip {address(node)} --housekeeping-interval 1m",
        "lab/kubelet.json": json.dumps({**_KUBELET, **own.kubelet}),
        "lab/kubeconfig": json.dumps(access),
        **own.files,
    }
    for name, text in files.items():
        path = root / "etc" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    authority.issue(ca_directory, node, root / "etc/novapool/pki")
