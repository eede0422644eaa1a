"""Names and addresses on the nodes' networks. Each lab has its own networks, all alike."""

NODES = ("node-1", "node-2")

# eth0 leads to the control plane and to storage. eth1 and eth2 carry nothing but migrations.
# eth3 is a port of Open vSwitch, for guests' traffic and OVN's tunnels.
NETWORKS = {"eth0": "192.0.2", "eth1": "198.51.100", "eth2": "203.0.113", "eth3": "198.18.0"}
SWITCHED = "eth3"
HUB = f"{NETWORKS['eth0']}.1"
BUS_PORT = 5672
# Each node and each guest has a root shell there, which only the hub's networks can reach.
SHELL_PORT = 2323


def address(node: str, interface: str = "eth0") -> str:
    return f"{NETWORKS[interface]}.{11 + NODES.index(node)}"


def port(node: str, interface: str) -> str:
    """The name, in the hub, of the other end of a node's interface."""
    return f"{node}-{interface}"
