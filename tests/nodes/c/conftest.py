import pytest

from tests.nodes.c.unlike import HOSTS_FILE, discover, fleet
from tests.nodes.deployment import site_on


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """Begun as an operator begins: discover the Nodes, deploy libvirt, discover the CPUs."""
    with site_on("c", tmp_path_factory) as site:
        site.declare(**fleet())
        if not (site.folder / HOSTS_FILE).exists():
            assert discover(site)["added"] == ["node-1", "node-2"]
            site.up()
            assert discover(site)["sources"] == {"node-1": "libvirt", "node-2": "libvirt"}
        yield site
