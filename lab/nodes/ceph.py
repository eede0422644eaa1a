"""A one-node Ceph cluster from Debian's packages, in the hub."""

from lab.nodes.addresses import HUB
from lab.nodes.hub import Hub
from lab.nodes.sandbox import script

FSID = "1ab00000-0000-4000-8000-00000000ce94"
# A fleet file's `images` and `volumes` for this cluster.
IMAGES = {"backend": "ceph", "ceph": {"fsid": FSID, "monitors": [HUB]}}
VOLUMES = {"ceph": [{"fsid": FSID, "monitors": [HUB]}]}


def start(hub: Hub) -> dict[str, str]:
    """Returns the users' keys, by the names that a fleet's secrets have by default."""
    hub.run("ceph", script("ceph.sh", HUB, FSID), (hub.shared / "ceph/ready").exists)
    users = {"ceph_key": "nova", "cinder_ceph_key": "cinder"}
    return {name: (hub.shared / f"ceph/{user}.key").read_text() for name, user in users.items()}
