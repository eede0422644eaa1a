"""From the text of nova.conf files to settings, with no pod or cluster around them."""

import pytest

from novapool.fleet.releases import find_release
from novapool.readback.conf import read_nova_conf
from novapool.readback.host import import_options
from novapool.readback.settings import UnreadableOptions
from tests.render.fleets import FSID

RELEASE = find_release("2025.1")


def imported(text, ceph_conf=""):
    options, faults = read_nova_conf([("nova.conf", text)], RELEASE)
    assert faults == []
    return import_options(options, RELEASE, ceph_conf)


def test_repeated_lines_add_up_and_other_values_are_replaced():
    files = [
        ("a.conf", "[pci]\nalias = 1\nalias = 2\n[Libvirt]\ncpu_model = A\nvirt_type = kvm\n"),
        ("b.conf", "[pci]\nalias = 3\n[libvirt]\ncpu_models = B,\n  C\nstray\n"),
    ]
    options, faults = read_nova_conf(files, RELEASE, [("OS_LIBVIRT__VIRT_TYPE", "qemu")])
    assert options == {
        ("pci", "alias"): ["1", "2", "3"],
        ("libvirt", "cpu_models"): "B,\nC",
        ("libvirt", "virt_type"): "qemu",
    }
    assert faults == ["line 6 of b.conf is not INI"]


def test_basic_settings_features_and_raw_options_all_come_over():
    result = imported(
        "[DEFAULT]\ndebug = true\ncpu_allocation_ratio = 4\n"
        "[libvirt]\ncpu_mode = custom\ncpu_models = Nehalem\nimages_type = rbd\n",
        f"[global]\n  fsid = {FSID} # ours\n  mon host = [v2:192.0.2.1:3300/0]\n",
    )
    ceph = {"fsid": FSID, "pool": "rbd", "monitors": ["v2:192.0.2.1:3300"]}
    assert result.settings == {
        "vcpu_type": "Nehalem",
        "skip_cpu_compare_on_dest": False,
        "images": {"backend": "ceph", "ceph": ceph},
        "allocation_ratios": {"cpu": 4},
        "host_boot": {"resume_guests": False},
        "nova_conf": {"DEFAULT": {"debug": "true"}},
    }
    assert "fill in `images.ceph.user`" in map(str, result.notes)


@pytest.mark.parametrize(
    ("enabled", "encryption"), [("true", {"enabled": True, "key_size": 512}), ("false", None)]
)
def test_encryption_keeps_novas_longer_key(enabled, encryption):
    text = f"[libvirt]\nimages_type = lvm\n[ephemeral_storage_encryption]\nenabled = {enabled}\n"
    assert imported(text).settings["images"].get("encryption") == encryption


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("cpu_mode = CANARY", "[libvirt] cpu_mode must be"),
        ("images_type = CANARY", "[libvirt] images_type must be"),
        ("virt_type = CANARY", "no valid virt_type"),
    ],
)
def test_a_value_that_no_setting_can_hold_is_named_and_not_shown(line, said):
    with pytest.raises(UnreadableOptions) as caught:
        imported(f"[libvirt]\n{line}\n")
    assert said in str(caught.value)
    assert "CANARY" not in str(caught.value)
