"""Each setting's releases agree with the options that those releases of Nova register."""

import pytest

from novapool.fleet.features import FEATURES
from novapool.fleet.features.devices import MdevType
from novapool.fleet.features.feature import declared
from novapool.fleet.nova_options import registry
from novapool.fleet.releases import RELEASES


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_setting_is_taken_exactly_where_nova_has_its_option(release):
    def has(name):
        place = tuple(name.replace("*", "x").split("."))
        return any(each.place[1] == place[1] for each in registry(release.nova).find(place))

    options = [each for feature in FEATURES.values() for each in declared(feature).values()]
    lacks = {each.name: bool(each.lacking(release.nova)) for each in options if each.name}
    lacks |= {name: False for feature in FEATURES.values() for name in feature.also_sets}
    lacks["mdev_*.max_instances"] = bool(declared(MdevType)["max_instances"].lacking(release.nova))
    assert [name for name, lacking in lacks.items() if has(name) == lacking] == []
