import pytest

from tests.nodes.deployment import site_on


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    with site_on("c", tmp_path_factory) as site:
        yield site
