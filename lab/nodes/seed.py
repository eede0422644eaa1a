"""The files that make the Debian tree one particular node."""

import json
import uuid
from pathlib import Path

from lab.cluster.credentials import SERVICE_ADDRESS
from lab.nodes import authority
from lab.nodes.addresses import HUB, NETWORKS, NODES, address
from lab.nodes.image import PAUSE
from lab.nodes.sandbox import FILES

_CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
disable_apparmor = true
# Lowering the score needs CAP_SYS_RESOURCE, which a sandboxed machine may lack.
restrict_oom_score_adj = true
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "cgroupfs",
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


def write_seed(root: Path, node: str, kubeconfig: Path, ca_directory: Path) -> None:
    access = json.loads(kubeconfig.read_text())
    access["clusters"][0]["cluster"]["server"] = f"https://{SERVICE_ADDRESS}"
    links = [
        "link set lo up",
        *(f"address add {address(node, each)}/24 dev {each}" for each in NETWORKS),
        *(f"link set {each} up" for each in NETWORKS),
        f"route add {SERVICE_ADDRESS} via {HUB}",
    ]
    files = {
        "hostname": node,
        "machine-id": uuid.uuid4().hex,
        "hosts": "\n".join(["127.0.0.1 localhost", *(f"{address(n)} {n}" for n in NODES)]),
        "resolv.conf": "",
        "containerd/config.toml": _CONTAINERD,
        "cni/net.d/none.conflist": json.dumps(_CNI),
        "lab/links": "\n".join(links),
        "lab/address": address(node),
        "lab/kubelet.json": json.dumps(_KUBELET),
        "lab/kubeconfig": json.dumps(access),
        "lab/node.sh": (FILES / "node.sh").read_text(),
    }
    for name, text in files.items():
        path = root / "etc" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    authority.issue(ca_directory, node, root / "etc/novapool/pki")
