"""Each policy on plain resources: what breaks it, and the nearest thing that does not."""

import base64

import pytest

from novapool.policy.judge import POLICIES
from novapool.readback.objects import UNKNOWN
from tests.policy import plain
from tests.policy.plain import compute, hypervisor, kubernetes, on_ceph, pod_of, racks, zone
from tests.policy.run import judge_with_hosts

PAIR = "icelake icelake"
DIGEST = "@sha256:" + "0" * 64


@pytest.fixture
def judge(tmp_path):
    """The violations, with a sound libvirt and two equal hosts unless others are given."""

    def run(*resources, hosts=None, libvirt=None, **config):
        everything = [*(hypervisor() if libvirt is None else libvirt), *resources]
        early, late, _ = judge_with_hosts(tmp_path, everything, hosts or racks(a=PAIR), **config)
        return early + late

    return run


def rules(findings):
    return {each.rule for each in findings}


def hosts_under(rule, findings):
    return sorted(host for each in findings if each.rule == rule for host in each.hosts)


def test_every_policy_can_fail(judge):
    resources, hosts = plain.violating()
    assert rules(judge(*resources, hosts=hosts, libvirt=[])) == set(POLICIES)


def test_every_policy_can_pass(judge):
    hosts = racks(a=PAIR, b="rome rome")
    resources = [*compute("a"), *compute("b", "EPYC-Rome", cpu_model_extra_flags="-xsaves")]
    zones = zone("east", ["a1", "a2"]), zone("west", ["b1", "b2"])
    assert judge(*resources, *zones, hosts=hosts) == []


def test_a_model_must_run_on_each_of_its_hosts(judge):
    hosts = racks(a="broadwell cascadelake cascadelake")
    found = judge(*compute("a", "Cascadelake-Server-noTSX"), hosts=hosts)
    assert hosts_under("cpu-startup", found) == ["a1"]
    assert "cpu-startup" not in rules(judge(*compute("a"), hosts=hosts))


@pytest.mark.parametrize(
    ("options", "broken"),
    [
        ({"cpu_mode": "none", "cpu_model_extra_flags": "svm"}, "cpu-floor"),
        ({"cpu_mode": "custom"}, "cpu-startup"),
        ({"cpu_mode": "fastest"}, "unreadable"),
    ],
)
def test_what_a_fleet_file_cannot_say_is_judged_as_nova_takes_it(judge, options, broken):
    assert broken in rules(judge(*compute("a", cpu_models=None, **options)))


@pytest.mark.parametrize("mode", ["host-model", "host-passthrough", "none", None])
def test_nova_refuses_models_beside_another_mode_than_custom(judge, mode):
    found = judge(*compute("a", cpu_mode=mode, cpu_models="Nehalem"))
    (refusal,) = (finding for finding in found if finding.rule == "cpu-startup")
    assert refusal.hosts == ("a1", "a2")
    assert "cpu_models is set, but cpu_mode is" in refusal.message


def test_a_variable_overrides_the_file_as_in_oslo_config(judge):
    resources = compute("a")
    pod_of(resources)["containers"][0]["env"] = [
        {"name": "OS_LIBVIRT__CPU_MODELS", "value": "EPYC-Milan"}
    ]
    assert hosts_under("cpu-startup", judge(*resources)) == ["a1", "a2"]


@pytest.mark.parametrize("character", ["\x0c", "\x85", "\u2028"])
def test_only_a_line_break_ends_an_option_as_in_oslo_config(judge, character):
    assert judge(*compute("a", sysinfo_serial=f"a{character}b")) == []
    hidden = {"live_migration_scheme": None, "x": f"a{character}live_migration_scheme = tls"}
    assert rules(judge(*compute("a", **hidden))) == {"migration-insecure"}


def test_only_capitals_name_the_default_section_as_in_oslo_config(judge):
    resources = compute("a", default={"state_path": "/scratch"})
    resources[0].props["data"]["nova.conf"] += "[default]\nstate_path = /var/lib/nova\n"
    assert rules(judge(*resources)) == {"nova-state"}


def test_a_label_that_the_stack_sets_decides_the_pool(judge):
    hosts = racks(a=PAIR, b="broadwell")
    resources = compute("a", "Cascadelake-Server-noTSX")
    assert hosts_under("cpu-startup", judge(*resources, hosts=hosts)) == []
    found = judge(*resources, plain.label("b1", rack="a"), hosts=hosts)
    assert hosts_under("cpu-startup", found) == ["b1"]


@pytest.mark.parametrize("mode", ["host-model", "host-passthrough"])
def test_a_host_mode_needs_identical_cpus_within_a_zone(judge, mode):
    hosts = racks(a=f"{PAIR} skylake skylake")
    zones = zone("east", ["a1", "a2"]), zone("west", ["a3", "a4"])
    assert hosts_under("cpu-host-mode", judge(*compute("a", mode), hosts=hosts)) == list(hosts)
    assert "cpu-host-mode" not in rules(judge(*compute("a", mode), *zones, hosts=hosts))


def test_a_host_alone_in_its_zone_cannot_be_drained(judge):
    zones = zone("east", ["a1", "a2"]), zone("west", ["a3"])
    found = judge(*compute("a"), *zones, hosts=racks(a=f"{PAIR} icelake"))
    assert hosts_under("host-undrainable", found) == ["a3"]


def test_a_host_has_one_zone_in_any_number_of_aggregates(judge):
    east = zone("east", ["a1", "a2"])
    again = plain.resource(east.type, "again", hosts=["a1"], metadata={"availability_zone": "east"})
    assert judge(*compute("a"), east, again) == []
    assert hosts_under("zone-conflict", judge(*compute("a"), east, zone("west", ["a1"]))) == ["a1"]
    assert hosts_under("zone-missing", judge(*compute("a"), zone("east", ["a1"]))) == ["a2"]


@pytest.mark.parametrize(
    ("other", "odd"),
    [
        (on_ceph("b"), []),
        (on_ceph("b", pool="fast"), ["b1", "b2"]),
        (on_ceph("b", cluster="mon host = 192.0.2.9"), ["b1", "b2"]),
        (compute("b"), ["b1", "b2"]),
    ],
)
def test_a_zone_has_one_storage(judge, other, odd):
    hosts = racks(a=f"{PAIR} icelake", b=PAIR)
    assert hosts_under("storage-identity", judge(*on_ceph("a"), *other, hosts=hosts)) == odd
    zones = zone("east", ["a1", "a2", "a3"]), zone("west", ["b1", "b2"])
    assert judge(*on_ceph("a"), *other, *zones, hosts=hosts) == []


@pytest.mark.parametrize(
    ("model", "floor", "holds"),
    [
        ("qemu64", {}, False),
        ("Nehalem", {}, True),
        ("Nehalem", {"level": 3.0}, False),
        ("Broadwell-noTSX", {"level": 3.0}, True),
        ("Broadwell-noTSX", {"mitigations": ["Spectre v2"]}, False),
        ("Broadwell-noTSX-IBRS", {"mitigations": ["Spectre v2"]}, True),
    ],
)
def test_the_floor_is_the_environments(judge, model, floor, holds):
    assert rules(judge(*compute("a", model), cpu_floor=floor)) == ({"cpu-floor"}, set())[holds]


@pytest.mark.parametrize(
    ("options", "libvirtd", "secure"),
    [
        ({"live_migration_scheme": None}, "", False),
        ({"live_migration_with_native_tls": None}, "", False),
        ({"live_migration_uri": "qemu+tcp://%s/system"}, "", False),
        ({"live_migration_scheme": "ssh", "live_migration_with_native_tls": None}, "", False),
        ({"live_migration_scheme": "ssh"}, "", True),
        ({"live_migration_uri": "qemu://%s/system", "live_migration_scheme": None}, "", True),
        ({}, 'listen_tcp = 1\nauth_tcp = "none"', False),
        ({}, 'listen_tcp = 0\nauth_tcp = "none"', True),
        ({}, "tls_no_verify_certificate = 1", False),
        ({}, "#tls_no_verify_certificate = 1", True),
    ],
)
def test_migration_is_encrypted_and_authenticated(judge, options, libvirtd, secure):
    found = judge(*compute("a", **options), libvirt=hypervisor(libvirtd))
    assert rules(found) == ({"migration-insecure"}, set())[secure]


@pytest.mark.parametrize(
    ("key", "text", "holds_one"),
    [
        ("a.conf", f"[neutron]\npassword = {plain.PASSWORD}", True),
        ("a.conf", f"url = rabbit://nova:{plain.PASSWORD}@bus/", True),
        ("a.conf", f"# password={plain.PASSWORD}", True),
        ("a.json", f'{{"auth_token": "{plain.PASSWORD}"}}', True),
        ("DB_PASSWORD", plain.PASSWORD, True),
        ("keyring", "key = AQ" + "A" * 36 + "==", True),
        ("key.pem", "-----BEGIN EC PRIVATE KEY-----", True),
        ("ca.pem", "-----BEGIN CERTIFICATE-----", False),
        ("a.conf", "[neutron]\nauth_type = password\npassword =", False),
        ("a.conf", "url = rabbit://nova:${BUS_PASSWORD}@bus/", False),
        ("a.conf", "[libvirt]\ninject_password = false", False),
        ("a.conf", "[service_user]\nsend_service_user_token = true", False),
        ("a.py", "password = read(path)", False),
    ],
)
def test_a_config_map_holds_no_credential(judge, key, text, holds_one):
    found = judge(*compute("a"), kubernetes("ConfigMap", "other", data={key: text}))
    assert rules(found) == (set(), {"configmap-credential"})[holds_one]
    assert plain.PASSWORD not in str(found)
    assert judge(*compute("a"), kubernetes("Secret", "other", stringData={key: text})) == []


def test_base64_hides_no_credential(judge):
    data = {"a": base64.b64encode(b"password = abc").decode()}
    found = judge(*compute("a"), kubernetes("ConfigMap", "other", binaryData=data))
    assert rules(found) == {"configmap-credential"}


@pytest.mark.parametrize(
    ("suffix", "require_digest", "pinned"),
    [
        ("", False, False),
        (":latest", False, False),
        (":master-ubuntu-24.04", False, False),
        (":noble", False, False),
        ("@sha256:abc", False, False),
        (":2025.1-ubuntu-noble", False, True),
        (":epoxy", False, True),
        (f":latest{DIGEST}", False, True),
        (":2025.1", True, False),
        (DIGEST, True, True),
    ],
)
def test_an_image_has_a_digest_or_a_release_tag(judge, suffix, require_digest, pinned):
    resources = compute("a", pod={"image": f"images.example.net:5000/compute{suffix}"})
    found = judge(*resources, libvirt=[], image_unpinned={"require_digest": require_digest})
    assert ("image-unpinned" not in rules(found)) is pinned


@pytest.mark.parametrize("strategy", ["RollingUpdate", None])
def test_libvirt_updates_on_delete(judge, strategy):
    found = judge(*compute("a"), libvirt=hypervisor(strategy=strategy))
    assert [each.rule for each in found] == ["libvirt-update-strategy"]


@pytest.mark.parametrize(
    ("state", "default", "kept"),
    [
        ({"emptyDir": {}}, {}, False),
        ({"hostPath": {"path": "/run/nova"}}, {}, False),
        (None, {"state_path": "/var/lib/nova2"}, False),
        (None, {"instances_path": "/scratch"}, False),
        (None, {"instances_path": "$state_path/guests"}, True),
    ],
)
def test_novas_state_is_on_the_host(judge, state, default, kept):
    found = judge(*compute("a", default=default, pod={"state": state}))
    assert rules(found) == ({"nova-state"}, set())[kept]


def test_a_misspelt_setting_is_a_violation(judge):
    (found,) = judge(*compute("a"), cpu_floor={"levle": 4})
    assert found.message == "this policy has no setting 'levle'; did you mean 'level'?"


def test_lvm_is_flagged(judge):
    found = judge(*compute("a", images_type="lvm", images_volume_group="vg"))
    assert hosts_under("lvm-preview", found) == ["a1", "a2"]


def test_missing_facts_are_reported(judge):
    assert hosts_under("host-facts", judge(*compute("a"), hosts=racks(a=f"{PAIR} -"))) == ["a3"]
    assert hosts_under("facts", judge(*compute("a"), plain.label("x", rack="a"))) == ["x"]
    assert hosts_under("facts", judge(*compute("a"), zone("east", ["a1", "a2", "x"]))) == ["x"]
    assert "facts" in rules(judge(*compute("a"), *compute("unheard-of")))
    for settings in ({}, {"file": "absent.yaml"}, {"file": "hosts.yaml", "waivers": [{}]}):
        assert "facts" in rules(judge(*compute("a"), facts=settings))


@pytest.mark.parametrize("part", ["nodeSelector", "volumes", "containers", "nova.conf"])
def test_a_value_that_is_unknown_in_a_preview_does_not_pass(judge, part):
    resources = compute("a")
    (resources[0].props["data"] if part == "nova.conf" else pod_of(resources))[part] = UNKNOWN
    assert "unreadable" in rules(judge(*resources))


def test_pods_that_pulumi_does_not_see_do_not_pass(judge):
    release = plain.resource("kubernetes:helm.sh/v3:Release", "more", chart="openstack-helm/nova")
    assert rules(judge(*compute("a"), release)) == {"unreadable"}
    assert rules(judge()) == {"unreadable"}


def test_what_the_pack_does_not_know_is_left_alone(judge):
    resources = compute("a", default={"new_option": "a\n  b"}, swtpm_enabled="true")
    resources[0].props["data"]["nova.conf"] += '[pci]\nalias = {"a": "b"}\nalias = {"a": "c"}\n'
    pod = pod_of(resources)
    pod["volumes"] += [
        {"name": "issued", "secret": {"secretName": "made-by-cert-manager"}},
        {"name": "theirs", "configMap": {"name": "ca-bundle"}},
        {"name": "csi", "csi": {"driver": "csi.cert-manager.io"}},
    ]
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("issued", "theirs", "csi")]
    pod["containers"][0]["volumeMounts"] += mounts
    for name in ("sshd", "certificates", "libvirt-tls-reload", "nova-compute-logs"):
        sidecar = {**pod["containers"][0], "name": name, "command": ["sleep", "infinity"]}
        pod["containers"].insert(0, sidecar)
    certificate = plain.resource("kubernetes:cert-manager.io/v1:Certificate", "c", spec=UNKNOWN)
    assert judge(*resources, certificate) == []


@pytest.mark.parametrize(
    ("folder", "found"), [("/etc/ssl/extra", set()), ("/etc/nova/nova.conf.d", {"unreadable"})]
)
def test_under_a_script_only_a_foreign_mount_among_novas_files_is_a_fault(judge, folder, found):
    resources = compute("a")
    pod = pod_of(resources)
    pod["containers"][0]["command"] = ["/tmp/nova-compute.sh"]
    pod["volumes"].append({"name": "theirs", "configMap": {"name": "theirs"}})
    pod["containers"][0]["volumeMounts"].append({"name": "theirs", "mountPath": folder})
    assert rules(judge(*resources)) == found


def waiver(rule, hosts, expires="2027-01-15"):
    return {"rule": rule, "hosts": hosts, "reason": "agreed", "expires": expires}


@pytest.mark.parametrize("rule", ["cpu-startup", "image-unpinned"])
def test_a_waiver_covers_its_hosts_through_its_last_day(tmp_path, rule):
    resources = [*hypervisor(), *compute("a", "EPYC-Milan", pod={"image": "compute:latest"})]

    def judge(*waivers):
        early, late, shown = judge_with_hosts(tmp_path, resources, racks(a=PAIR), waivers)
        return [each.hosts for each in early + late if each.rule == rule], shown

    left, (shown,) = judge(waiver(rule, ["a1", "a2"]))
    assert (left, shown.waived) == ([], "agreed (until 2027-01-15)")
    assert judge(waiver(rule, ["a1"]))[0] == [("a2",)]
    left, (shown,) = judge(waiver(rule, ["a1", "a2"], "2027-01-14"))
    assert (len(left), shown.message) == (1, f"the waiver of {rule} expired on 2027-01-14")


VERIFYING = "vnc_tls = 1\nvnc_tls_x509_verify = 1\n"


@pytest.mark.parametrize(
    ("options", "qemu_conf", "is_open"),
    [
        ("", None, False),
        ("", "", True),
        ("[vnc]\nenabled = false", "", False),
        ("[vnc]\nenabled = true", None, True),
        ("[vnc]\nserver_listen = 0.0.0.0", None, True),
        ("[vnc]\nserver_listen = 0.0.0.0", "vnc_tls = 1", True),
        ("[vnc]\nserver_listen = 0.0.0.0", VERIFYING, False),
        ("", "vnc_tls = 1\ndefault_tls_x509_verify = 1", False),
        ("[spice]\nenabled = True", VERIFYING, True),
        ("[serial_console]\nenabled = yes", VERIFYING, True),
    ],
)
def test_a_console_needs_a_clients_certificate(judge, options, qemu_conf, is_open):
    resources, libvirt = compute("a"), hypervisor()
    resources[0].props["data"]["nova.conf"] += options
    if qemu_conf is not None:
        libvirt[0].props["data"]["qemu.conf"] = qemu_conf
    assert rules(judge(*resources, libvirt=libvirt)) == (set(), {"console-open"})[is_open]


def test_a_variable_opens_no_console_unseen(judge):
    resources = compute("a")
    pod_of(resources)["containers"][0]["env"] = [{"name": "OS_SPICE__ENABLED", "value": "true"}]
    assert hosts_under("console-open", judge(*resources)) == ["a1", "a2"]
