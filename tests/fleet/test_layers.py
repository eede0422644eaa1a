import pytest

from novapool.fleet.backends import CephImages, Lvm
from novapool.fleet.schema import Pool
from novapool.fleet.settings import Settings, effective_settings, stated_paths
from novapool.fleet.storage import Encryption

CEPH = {"fsid": "6f1c0c3e-8f0a-4b57-9d55-0d6c1f2a7b11", "monitors": ["192.0.2.10"]}
LVM = {"backend": "lvm", "lvm": {"volume_group": "fast"}, "encryption": {"enabled": True}}


def layered(defaults, pool):
    return effective_settings(Settings.model_validate(defaults), Pool.model_validate(pool))


@pytest.mark.parametrize("mode", ["host-model", "Host-Passthrough"])
def test_a_mode_leaves_no_inherited_model(mode):
    settings = layered({"vcpu_type": "Haswell,Broadwell"}, {"vcpu_type": mode})
    assert settings.vcpu_type == (mode.lower(),)


@pytest.mark.parametrize(("own", "result"), [(["-hle"], ("-hle",)), ([], ()), (None, ())])
def test_a_list_is_replaced_whole(own, result):
    assert layered({"cpu_extra_flags": "pcid"}, {"cpu_extra_flags": own}).cpu_extra_flags == result


def test_mappings_merge_key_by_key():
    defaults = {"images": {"backend": "ceph", "ceph": CEPH}}
    ceph = layered(defaults, {"images": {"ceph": {"pool": "ssd"}}}).images.ceph
    assert (ceph.fsid, ceph.pool) == (CEPH["fsid"], "ssd")


def test_a_pool_can_go_back_to_a_built_in_value():
    defaults = {"virt_type": "qemu", "machine_type": "q35", "cell": "one"}
    settings = layered(defaults, {"virt_type": "kvm", "machine_type": None})
    assert (settings.virt_type, settings.machine_type, settings.cell) == ("kvm", None, "one")


@pytest.mark.parametrize("backend", ["local", "raw", "ceph"])
def test_leaving_lvm_drops_its_volume_group_and_encryption(backend):
    images = layered({"images": LVM}, {"images": {"backend": backend}}).images
    assert (images.lvm, images.encryption) == (Lvm(), Encryption())


def test_leaving_ceph_drops_its_cluster():
    images = layered({"images": {"backend": "ceph", "ceph": CEPH}}, {"images": LVM}).images
    assert images.ceph == CephImages()
    assert images.encryption.enabled


def test_a_pool_inherits_a_section_that_the_default_backend_does_not_use():
    images = layered({"images": {"ceph": CEPH}}, {"images": {"backend": "ceph"}}).images
    assert images.ceph.monitors == ("192.0.2.10",)


def test_a_layer_states_only_what_was_written():
    layer = Settings.model_validate({"virt_type": "kvm", "images": {"lvm": {"volume_group": "a"}}})
    assert list(stated_paths(layer)) == [("virt_type",), ("images", "lvm", "volume_group")]
