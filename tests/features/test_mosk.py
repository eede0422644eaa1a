import copy
import json

import pytest
import yaml

from novapool.fleet import load_fleet
from novapool.fleet.features.feature import Context
from novapool.plan import build_plan
from novapool.render import render_pool
from tests.cli.test_import_mosk import imported, run  # noqa: F401
from tests.features.cases import EVERY_FEATURE, IDS

# ruff: noqa: F811


def osdpl(features=None, raw=None, own_features=None, own_raw=None):
    def values(conf):
        return {"values": {"conf": {"nova": conf or {}}}}

    features = copy.deepcopy(features or {})
    features.setdefault("nova", {})["live_migration_interface"] = "eth1"
    own = {"compute": {"nova": {"nova_compute": values(own_raw)}}}
    spec = {
        "openstack_version": "gazpacho",
        "features": features,
        "services": {"compute": {"nova": values(raw)}},
        "nodes": {"k::v": {"features": own_features or {}, "services": own}},
    }
    return yaml.safe_dump({"spec": spec})


def as_chart_values(conf):
    values, section = {}, {}
    for line in filter(None, conf.replace("\\$", "$").split("\n")):
        name, _, value = line.partition(" = ")
        if line.startswith("["):
            section = values[line[1:-1]] = {}
        elif name in section:
            known = section[name]
            known = known["values"] if isinstance(known, dict) else [known]
            section[name] = {"type": "multistring", "values": [*known, value]}
        else:
            section[name] = value
    return values


@pytest.mark.parametrize("pool", ["pinned", "devices", "ports"])
def test_a_pools_own_nova_conf_is_imported_to_the_same_options(imported, pool):
    def options(settings):
        context = Context(settings, 33)
        found = {k: v for _, each in settings.features() for k, v in each.options(context).items()}
        found.pop("api.vendordata_jsonfile_path", None)  # MOSK holds only the file's name.
        return found

    plan = build_plan(load_fleet(EVERY_FEATURE))
    raw = as_chart_values(render_pool(plan, pool).config_map["data"]["nova.conf"])
    result, wanted = imported(osdpl(own_raw=raw)).settings(), plan.pools[pool].settings
    assert options(result) == options(wanted)
    assert result.emulation.machine_types == wanted.emulation.machine_types


def test_what_mosk_sets_without_a_key_is_written_out(imported):
    result = imported(osdpl())
    settings = result.settings("default")
    ratios = settings.allocation_ratios
    assert (ratios.initial_cpu, ratios.initial_ram, ratios.initial_disk) == (8, 1, 1.6)
    assert ratios.cpu is None
    assert settings.live_migration.auto_converge
    assert settings.host_boot.resume_guests
    assert "vnc.proxy_url" in result.report
    assert "vtpm.enabled" in result.report


def rendered(result, pool="default"):
    lines = render_pool(result.plan, pool).nova_conf
    return {".".join(place): value for place, (value, *_) in lines.items()}


def test_what_mosk_sets_for_open_vswitch_and_signatures_is_rendered_or_named(imported):
    signature = {"signature": {"enabled": True, "certificate_validation": True}}
    result = imported(osdpl({"glance": signature, "neutron": {"backend": "ml2"}}))
    assert {
        "DEFAULT.default_ephemeral_format": "ext4",
        "glance.verify_glance_signatures": "true",
        "glance.enable_certificate_validation": "true",
        "workarounds.enable_qemu_monitor_announce_self": "true",
    }.items() <= rendered(result).items()
    assert "compute.live_migration_wait_for_vif_plug" not in rendered(result)
    assert "[os_vif_ovs] isolate_vif" in result.report
    assert "features.glance" not in result.report
    assert not result.errors()


def test_tungsten_fabric_migrates_without_waiting_for_an_event(imported):
    result = imported(osdpl({"neutron": {"backend": "tungstenfabric"}}))
    assert rendered(result)["compute.live_migration_wait_for_vif_plug"] == "false"
    assert "announce_self" not in result.text
    assert "verify_glance_signatures" not in result.text
    assert "[workarounds] skip_migration_revert_events" in result.report
    assert not result.errors()


def test_a_stated_value_beats_what_mosk_sets_by_itself(imported):
    def ephemeral(name):
        return {"DEFAULT": {"default_ephemeral_format": name}}

    raw = ephemeral("xfs") | {"os_vif_ovs": {"isolate_vif": False}}
    result = imported(osdpl(raw=raw, own_raw=ephemeral("ext3")))
    formats = [
        rendered(result, pool)["DEFAULT.default_ephemeral_format"] for pool in ("default", "v")
    ]
    assert formats == ["xfs", "ext3"]
    assert "isolate_vif" not in result.report


def test_a_label_beats_the_global_values_and_raw_values_beat_features(imported):
    def ratios(**values):
        return {"nova": {"allocation_ratios": values}}

    def raw(**values):
        return {"DEFAULT": {f"initial_{k}_allocation_ratio": v for k, v in values.items()}}

    text = osdpl(
        ratios(cpu=2, ram=2, disk=2), raw(cpu=3, ram=3), ratios(cpu=4, disk=4), raw(disk=5)
    )
    result = imported(text)
    for pool, wanted in (("default", [3, 3, 2]), ("v", [4, 3, 5])):
        assert [value for _, value in result.settings(pool).allocation_ratios][3:] == wanted
    assert "initial_ram" not in yaml.safe_load(result.text)["pools"]["v"]["allocation_ratios"]


def test_consoles_and_sriov_come_from_features(imported):
    nic = {"device": "ens2f0", "num_vfs": 8, "physnet": "fast", "trusted": "true"}
    consoles = {
        "nova": {
            "console": {
                "novnc": {"enabled": False, "tls": {"enabled": True}},
                "spice": {"enabled": True},
            }
        }
    }
    result = imported(
        osdpl(consoles, None, {"neutron": {"sriov": {"enabled": True, "nics": [nic]}}})
    )
    (device,) = result.settings().pci.devices
    assert (device.devname, device.physical_network, device.trusted) == ("ens2f0", "fast", True)
    assert (result.settings().vnc.enabled, result.settings().spice.enabled) == (False, True)
    assert not result.settings("default").pci.devices
    assert result.plan.fleet.spec.libvirt.vnc_tls
    assert "num_vfs" in result.report


def test_older_names_and_json_lists_are_read(imported):
    raw = {
        "pci": {
            "passthrough_whitelist": json.dumps([IDS, {"vendor_id": "8086", "product_id": "*"}])
        },
        "devices": {"enabled_vgpu_types": "nvidia-35"},
    }
    result = imported(
        osdpl(None, raw, None, {"vgpu_nvidia-35": {"device_addresses": "0000:84:00.0"}})
    )
    assert [each.product_id for each in result.settings().pci.devices] == ["2236", None]
    assert result.settings().vgpu.types[0].addresses == ("0000:84:00.0",)
    assert result.settings("default").vgpu.types[0].addresses == ()


def test_escaped_dollars_reach_nova_as_they_did(imported):
    raw = {
        "DEFAULT": {"instance_name_template": "a$$b\\$c"},
        "vnc": {"novncproxy_base_url": "https://a/$$b"},
    }
    settings = imported(osdpl(raw=raw)).settings()
    assert settings.nova_conf["DEFAULT"]["instance_name_template"] == "a$b$c"
    assert settings.vnc.proxy_url == "https://a/$b"


def test_the_backend_called_default_follows_use_cow_images(imported):
    raw, own = {"libvirt": {"images_type": "default"}}, {"DEFAULT": {"use_cow_images": False}}
    result = imported(osdpl(raw=raw, own_raw=own))
    assert [result.settings(pool).images.kind for pool in ("default", "v")] == ["qcow2", "raw"]
    assert "use_cow_images" not in result.report


@pytest.mark.parametrize(
    ("url", "why"), [("https://a/?token=CANARY", "is a secret"), ("http://$my_ip/CANARY", "$my_ip")]
)
def test_no_setting_takes_a_secret_or_a_reference(imported, url, why):
    result = imported(osdpl(raw={"vnc": {"novncproxy_base_url": url}}))
    assert why in result.report
    assert "CANARY" not in result.text


@pytest.mark.parametrize(
    ("raw", "key"),
    [
        ({"pci": {"device_spec": '{"own_tag": "CANARY"}'}}, "pci.devices"),
        ({"pci": {"alias": "{CANARY"}}, "pci.aliases"),
        ({"DEFAULT": {"reserved_huge_pages": {"CANARY": []}}}, "huge_pages.reserved"),
        ({"compute": {"cpu_shared_set": "CANARY"}}, "cpu_pinning.shared"),
    ],
)
def test_a_value_that_does_not_fit_is_reported_without_its_text(imported, raw, key):
    result = imported(osdpl(raw=raw))
    assert f"`{key}` cannot hold" in result.report
    assert "CANARY" not in result.text
