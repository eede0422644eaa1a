import json
import re
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from novapool.cli.main import app
from novapool.fleet import FleetError
from novapool.fleet.nova_options import registry
from novapool.fleet.nova_options.written import owner_of, presets
from novapool.fleet.releases import RELEASES
from novapool.readback.carry import STORAGE_ADDRESS
from novapool.render import render_pool
from novapool.rules import check
from novapool.rules.change import impact_of
from tests.fleet.files import HEAD, write
from tests.fleets import ROOT, TODAY
from tests.manual import examples
from tests.render.fleets import EVERYTHING, SMALL, plan_of, sections

(GOOD,) = examples("fleet-file.md", "Raw options", "yaml")
HOSTS = "hosts: {a: {}, b: {labels: {use: batch}}}\n"
FLEET = yaml.safe_load(HEAD + GOOD + HOSTS)


def plan_with(option, value, release="2025.1"):
    section, name = option.split(".")
    conf = {section: {name: value}}
    return plan_of(SMALL, {"openstack_release": release, "defaults/nova_conf": conf})


def found(plan):
    return [each for each in check(plan, TODAY) if each.rule.startswith("nova-conf")]


def conf_of(plan, pool="default"):
    return render_pool(plan, pool).config_map["data"]["nova.conf"]


def test_a_pool_merges_option_by_option():
    plan = plan_of(FLEET)
    assert found(plan) == []
    default, batch = (sections(conf_of(plan, pool)) for pool in ("default", "batch"))
    assert (default["DEFAULT"]["debug"], batch["DEFAULT"].get("debug")) == ("true", None)
    assert batch["DEFAULT"]["max_concurrent_builds"] == "20"
    assert batch["libvirt"]["disk_cachemodes"] == "file=none,block=none"
    assert "vault" not in batch
    filled = render_pool(plan, "batch").secret.fill({"vault_secret_id": "a$b"})
    assert filled == {"credentials.conf": "[vault]\napprole_secret_id = a\\$b\n"}


def test_all_mistakes_are_reported_together():
    conf = {
        "DEFAULT": {"max_concurent_builds": "4"},
        "libvirt": {"cpu_model": "Nehalem", "volume_clear": "zeros"},
    }
    assert [finding.message for finding in found(plan_of(SMALL, {"defaults/nova_conf": conf}))] == [
        "nova_conf: [libvirt] cpu_model belongs to `vcpu_type`",
        "nova_conf: [DEFAULT] max_concurent_builds is no option of 2025.1; "
        "did you mean 'max_concurrent_builds'?",
        "nova_conf: [libvirt] volume_clear must be one of zero, shred, none; did you mean 'zero'?",
    ]


@pytest.mark.parametrize(
    ("option", "value", "release", "rule", "text"),
    [
        ("libvert.disk_prefix", "vd", "zed", "unknown", "no such section; did you mean 'libvirt'"),
        ("DEFAULT.disk_prefix", "vd", "zed", "unknown", "it exists in [libvirt]"),
        ("default.debug", "true", "zed", "unknown", "write it as [DEFAULT] debug"),
        ("libvirt.Disk-Prefix", "vd", "zed", "unknown", "write it as [libvirt] disk_prefix"),
        ("libvirt.tb_cache_size", "128", "zed", "unknown", "it came with 2023.2"),
        ("hyperv.use_multipath_io", "true", "2026.2", "unknown", "removed after 2023.2"),
        ("DEFAULT.debug", "maybe", "zed", "value", "must be true or false"),
        ("DEFAULT.debug", ["true"], "zed", "value", "takes one value"),
        ("DEFAULT.debug", {"secret": "s"}, "zed", "value", "cannot come from a secret"),
        ("DEFAULT.max_concurrent_builds", "1.5", "zed", "value", "must be a whole number"),
        ("DEFAULT.max_concurrent_builds", "-1", "zed", "value", "must be at least 0"),
        ("DEFAULT.default_log_levels", ["a,b"], "zed", "value", "holds a comma"),
        ("oslo_messaging_rabbit.kombu_reconnect_delay", "x", "zed", "value", "must be a number"),
        ("oslo_messaging_rabbit.kombu_ssl_keyfile", "/k", "zed", "deprecated", "] ssl_key_file"),
        ("libvirt.sparse_logical_volumes", "true", "zed", "deprecated", "for removal"),
        ("DEFAULT.tempdir", "${state_path}/tmp", "zed", "literal", "`$state_path`, which stays"),
        ("upgrade_levels.compute", "zed", "zed", "preset", "replaces novapool's own choice"),
    ],
)
def test_a_finding_names_the_cause(option, value, release, rule, text):
    (finding,) = found(plan_with(option, value, release))
    assert (finding.rule, finding.hosts) == (f"nova-conf-{rule}", ("cmp-1",))
    assert text in finding.message


@pytest.mark.parametrize("release", [each.name for each in RELEASES])
def test_every_release_knows_its_libraries_and_dynamic_sections(release):
    options = registry(next(each.nova for each in RELEASES if each.name == release))
    for option in (
        "DEFAULT.debug",
        "DEFAULT.rpc_response_timeout",
        "placement.timeout",
        "os_vif_ovs.isolate_vif",
        "nova_sys_admin.thread_pool_size",
        "mdev_nvidia-35.device_addresses",
        "profiler.enabled",
        "neutron_physnet_a.numa_nodes",
        "vendordata_dynamic_auth.application_credential_id",
    ):
        place = tuple(option.split("."))
        assert options.find(place)[0].place == place
    assert options.find(("vgpu_a", "device_addresses"))[0].place[0] == "mdev_a"


@pytest.mark.parametrize(
    ("option", "remedy"),
    [
        ("libvirt.cpu_mode", "`vcpu_type`"),
        ("LIBVIRT.Cpu-Mode", "`vcpu_type`"),
        ("oslo_messaging_rabbit.kombu_ssl_ca_certs", "`control_plane.ca_config_map`"),
        ("placement.tenant_name", "`control_plane.keystone`"),
        ("placement.auth_section", "`control_plane.keystone`"),
        ("libvirt.live_migration_uri", "`libvirt.transport`"),
        ("DEFAULT.cpu_allocation_ratio", "`allocation_ratios.cpu`"),
        ("pci.passthrough_whitelist", "`pci.devices`"),
        ("vgpu_nvidia-35.device_addresses", "`vgpu`"),
        ("vnc.server_listen", "`vnc`"),
        ("DEFAULT.my_ip", "`live_migration_interface`"),
        ("default.host", "`hosts.NAME.service`"),
        ("DEFAULT.lock_path", "Remove it"),
        ("DEFAULT.config_dir", "Put the options into `nova_conf`"),
    ],
)
def test_no_spelling_overrides_a_setting(option, remedy):
    plan = plan_with(option, "x", "zed")
    (finding,) = found(plan)
    assert (finding.rule, finding.severity) == ("nova-conf-override", "error")
    assert remedy in finding.remedy
    assert conf_of(plan) == conf_of(plan_of(SMALL, {"openstack_release": "zed"}))


@pytest.mark.parametrize("with_features", [False, True])
def test_whatever_novapool_sets_has_an_owner_or_is_a_preset(with_features):
    fleet = yaml.safe_load((ROOT / "tests/fleet/stored/v1-features/fleet.yaml").read_text())
    plane = {"control_plane": EVERYTHING["control_plane"]}
    plan = plan_of(fleet | plane if with_features else EVERYTHING)
    options = registry(plan.fleet.release.nova)
    for name, pool in plan.pools.items():
        workload = render_pool(plan, name)
        blocks = re.findall(r"^\[(.+)\]\n((?:.+\n)+)", conf_of(plan, name), re.MULTILINE)
        written = [(section, re.findall(r"(.+?) = .*", lines)) for section, lines in blocks]
        for step in json.loads(workload.config_map["data"]["steps.json"])["prepare"]:
            written += step.get("options", {}).items()
        places = {(section, each) for section, names in written for each in names}
        places |= workload.secret.options.keys()
        free = {each for each in places if not owner_of(options, each, pool.settings)}
        # `volumes.interface` claims this one only where it is set, and the loader checks that.
        assert free - {STORAGE_ADDRESS} == presets(pool.settings)


def test_a_preset_gives_way():
    conf = {"libvirt": {"hw_disk_discard": "ignore"}}
    plan = plan_of(EVERYTHING, {"defaults/nova_conf": conf})
    assert [each.hosts for each in found(plan)] == [("cmp-2",)]
    assert sections(conf_of(plan, "ceph"))["libvirt"]["hw_disk_discard"] == "ignore"


def test_one_option_under_two_names_is_refused():
    changes = {
        "openstack_release": "zed",
        "defaults/nova_conf/oslo_messaging_rabbit/ssl_key_file": "/a",
        "pools/batch/nova_conf/oslo_messaging_rabbit/kombu_ssl_keyfile": "/b",
    }
    (error,) = (each for each in found(plan_of(FLEET, changes)) if each.severity == "error")
    assert error.hosts == ("b",)
    assert "are one option" in error.message


def test_a_waiver_admits_a_patched_images_option_but_no_override():
    waiver = {"hosts": "cmp-1", "reason": "our own patch to Nova", "expires": TODAY}
    changes = {
        "defaults/nova_conf": {"vendor": {"turbo": True}, "libvirt": {"virt_type": "qemu"}},
        "waivers": [waiver | {"rule": f"nova-conf-{each}"} for each in ("unknown", "override")],
    }
    plan = plan_of(SMALL, changes)
    assert {each.rule: each.severity for each in found(plan)} == {
        "nova-conf-override": "error",
        "nova-conf-unknown": "info",
    }
    assert sections(conf_of(plan))["vendor"] == {"turbo": "true"}


@pytest.mark.parametrize(
    "line",
    [
        "neutron: {metadata_proxy_shared_secret: CANARY}",
        "Neutron: {Metadata-Proxy-Shared-Secret: CANARY}",
        "vault: {root_token_id: CANARY}",
        "ironic: {password: CANARY}",
        "ironic: {pasword: CANARY}",
        "ironik: {password: [CANARY]}",
        "ironic: {password:CANARY}",
        "ironic: {password: {secret: CANARY!}}",
        "ironic: {password: {value: CANARY}}",
        "DEFAULT: {transport_url: 'rabbit://nova:CANARY@bus/'}",
        "DEFAULT: {sql_connection: CANARY}",
        "profiler: {connection_string: 'redis://:CANARY@cache:6379'}",
        "ironic: {endpoint_override: 'https://u:12/CANARY@ironic/?token=CANARY'}",
        'DEFAULT: {tempdir: "a\\n[libvirt]\\ncpu_mode = CANARY"}',
    ],
)
@pytest.mark.parametrize("command", ["check", "explain"])
def test_a_secret_or_a_second_line_is_refused_unseen(tmp_path, line, command):
    path = write(tmp_path, f"{HEAD}{HOSTS}pools:\n  default:\n    nova_conf:\n      {line}\n")
    result = CliRunner().invoke(app, [command, str(path), *(["a"] * (command == "explain"))])
    assert result.exit_code == 2
    assert "fleet.yaml:7: pools.default.nova_conf." in result.stderr
    assert "CANARY" not in result.output


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("libvirt.inject_password", "true"),
        ("DEFAULT.password_length", "16"),
        ("ironic.endpoint_override", "https://[2001:db8::1]:6385/a@b"),
        ("ironic.endpoint_override", "https://ironic:6385/a@b"),
    ],
)
def test_what_only_looks_like_a_secret_passes(option, value):
    assert found(plan_with(option, value)) == []


def test_a_typed_secret_is_sent_to_its_setting():
    with pytest.raises(FleetError, match=r"holds no secrets. Use `control_plane.keystone`"):
        plan_with("placement.password", "x")


def test_explain_gives_each_options_line(tmp_path):
    path = write(tmp_path, HEAD + GOOD + HOSTS)
    said = json.loads(CliRunner().invoke(app, ["explain", str(path), "b", "--json"]).stdout)
    raw = {
        key.removeprefix("nova_conf."): (each["value"], each["origin"], each["line"])
        for key, each in said["settings"].items()
        if key.startswith("nova_conf")
    }
    assert raw["DEFAULT.max_concurrent_builds"] == ("20", "pool", 13)
    assert raw["libvirt.disk_cachemodes"] == (["file=none", "block=none"], "defaults", 7)
    assert raw["vault.approle_secret_id.secret"] == ("(not shown)", "pool", 14)
    assert "nova_conf.DEFAULT.debug" in [each["key"] for each in said["dropped"]]


def test_impact_lists_repeated_lines_and_secrets_without_their_names():
    changes = {
        "pools/batch/nova_conf/oslo_policy/policy_dirs": ["a", "b"],
        "pools/batch/nova_conf/vault/approle_secret_id": {"secret": "other"},
    }
    impact = impact_of(plan_of(FLEET), plan_of(FLEET, changes), TODAY)
    assert impact.change.restarts == {"nova-compute": ["b"], "libvirt": []}
    (effect,) = impact.change.effects
    assert effect.nova_conf == (
        "+ [oslo_policy] policy_dirs = a",
        "+ [oslo_policy] policy_dirs = b",
        "- [vault] approle_secret_id = <a secret>",
        "+ [vault] approle_secret_id = <another secret>",
    )


def test_a_fleet_without_raw_options_does_not_load_the_list():
    program = (
        "import atexit, sys; from novapool.cli.main import run;"
        "from novapool.fleet.nova_options import registry;"
        "atexit.register(lambda: print(registry.cache_info().currsize > 0)); run()"
    )
    command = [sys.executable, "-c", program, "render", ROOT / "stacks/dev/fleet.yaml"]
    assert subprocess.check_output(command, text=True).endswith("\nFalse\n")
