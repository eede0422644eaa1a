"""`import` of nova.conf files, as Kolla-Ansible writes them and as people save them."""

import re
import textwrap

import pytest

from tests.cli.run import novapool
from tests.fleet.mutations import mutations
from tests.importers.imports import CEPH, HOSTS, KOLLA, VALUES, Imported, run

ETH1 = ("--live-migration-interface", "eth1")
FOUR = "cmp-1:\ncmp-2:\ncmp-3: {labels: {role: gpu}}\ncmp-4: {labels: {role: gpu}}\n"


def of_host(number, more=""):
    own = f"[DEFAULT]\nhost = cmp-{number}.example.net\n"
    return KOLLA.replace("192.0.2.11", f"192.0.2.1{number}") + own + more


def reserving(megabytes):
    return f"[DEFAULT]\nreserved_host_memory_mb = {megabytes}\n"


def reserved(result):
    return [result.settings(host).reserved.memory_mb for host in result.pools]


def test_kollas_file_renders_the_same_options_or_the_report_names_them(tmp_path):
    result = Imported(tmp_path, {"nova.conf": KOLLA, "ceph.conf": CEPH}, HOSTS, *ETH1)

    differing = result.differing(KOLLA)
    assert result.unnamed(differing) == set()
    assert {name for section, name in differing if section == "libvirt"} == {
        "connection_uri",
        "images_rbd_ceph_conf",
        "live_migration_inbound_addr",
        "live_migration_scheme",
        "live_migration_with_native_tls",
    }
    assert not any(section in ("pci", "oslo_messaging_rabbit") for section, _ in differing)
    assert "state_path" not in result.report
    assert result.settings().images.ceph.fsid == "6f1c0c3e-8f0a-4b57-9d55-0d6c1f2a7b11"
    rendered = novapool("render", result.path)
    assert rendered.exit_code == 0, rendered.stderr
    assert "CANARY" not in result.text + result.report + rendered.stdout


def test_each_service_keeps_its_user_and_gets_a_secret_of_its_own(tmp_path):
    result = Imported(tmp_path, KOLLA)

    users = [
        result.conf()[s, "username"] for s in ("service_user", "placement", "neutron", "cinder")
    ]
    assert users == ["nova", "placement", "neutron", "cinder"]
    assert "neutron_password for [neutron] password" in result.report
    assert result.data["control_plane"]["message_bus"]["queues"] == "all-quorum"


def test_a_bare_file_has_novas_defaults_and_none_of_mosks(tmp_path):
    result = Imported(tmp_path, "[DEFAULT]\ncpu_allocation_ratio = 4.0\n", HOSTS, *ETH1)

    conf = result.conf()
    assert conf["DEFAULT", "cpu_allocation_ratio"] == 4
    assert conf["DEFAULT", "resume_guests_state_on_host_boot"] is False
    assert conf["workarounds", "skip_cpu_compare_on_dest"] is False
    assert not any("initial_" in name or "auto_converge" in name for _, name in conf)
    assert "vcpu_type" not in result.data["defaults"], "Arm hosts have another default"
    assert "[libvirt] num_pcie_ports = 16" in result.report
    assert result.errors() == set()


def test_no_interface_is_invented(tmp_path):
    result = Imported(tmp_path, reserving(1))
    assert "--live-migration-interface" in result.report
    assert result.errors() == {"migration-interface"}


def test_consoles_and_cinder_share_the_interface_only_if_they_shared_the_address(tmp_path):
    assert Imported(tmp_path, KOLLA, HOSTS, *ETH1).settings().volumes.interface == "eth1"

    apart = Imported(
        tmp_path, KOLLA.replace('addr = "192.0.2.11', 'addr = "198.51.100.11'), HOSTS, *ETH1
    )
    assert apart.settings().volumes.interface is None
    assert "set `console_interface`" in apart.report
    assert "set `volumes.interface`" in apart.report


@pytest.mark.parametrize(
    "path",
    [
        "cmp-{}/nova.conf",
        "cmp-{}.example.net/etc/kolla/nova-compute/nova.conf",
        "cmp-{}.conf",
        "nova-cmp-{}.conf",
        "nova.conf.cmp-{}",
        "file{}.conf",
    ],
)
def test_hosts_with_equal_settings_are_one_pool_whatever_their_addresses(tmp_path, path):
    files = {path.format(n): of_host(n, reserving(1) if n == 3 else "") for n in (1, 2, 3, 4)}
    result = Imported(tmp_path, files, FOUR)

    assert list(result.pools.values()) == ["default", "default", "cmp-3", "default"]
    assert reserved(result) == [16384, 16384, 1, 16384]
    assert result.data["pools"]["cmp-3"].keys() == {"match", "reserved"}
    assert result.data["hosts"]["cmp-2"] == {"service": "cmp-2.example.net"}
    assert "192.0.2.1" + "3" not in result.text


def test_alike_files_need_no_names(tmp_path):
    files = {name: KOLLA.replace("192.0.2.11", at) for name, at in (("a", "::1"), ("b", "::2"))}
    assert set(Imported(tmp_path, files).pools.values()) == {"default"}


@pytest.mark.parametrize("group", ["gpu.conf", "gpu/nova.conf", "role=gpu/nova.conf"])
def test_a_hosts_file_beats_its_labels_and_that_the_common_ones(tmp_path, group):
    files = {"cmp-4/nova.conf": reserving(4), group: reserving(3), "nova.conf": KOLLA}
    result = Imported(tmp_path, files | {"later.conf": reserving(2)}, FOUR)

    assert reserved(result) == [2, 2, 3, 4]
    assert {result.settings(host).vcpu_type for host in result.pools} == {
        ("Cascadelake-Server-noTSX",)
    }
    assert "is taken for the hosts with role=gpu" in result.report


def test_a_groups_pool_matches_its_label(tmp_path):
    result = Imported(tmp_path, {"nova.conf": KOLLA, "gpu.conf": reserving(3)}, FOUR)
    assert result.data["pools"] == {"gpu": {"match": {"role": "gpu"}, "reserved": {"memory_mb": 3}}}


def test_an_option_of_the_default_pool_does_not_reach_the_others(tmp_path):
    pinned = "[compute]\ncpu_shared_set = 0-3\n"
    files = {"cmp-1.conf": pinned, "cmp-2.conf": pinned, "cmp-3.conf": reserving(1)}
    result = Imported(tmp_path, files, FOUR)

    assert ("compute", "cpu_shared_set") in result.conf("cmp-1")
    assert ("compute", "cpu_shared_set") not in result.conf("cmp-3")
    assert "no nova.conf is for cmp-4" in result.report


def test_libvirts_files_come_along(tmp_path):
    files = {
        "nova.conf": "[libvirt]\nlive_migration_scheme = tls\n",
        "qemu.conf": 'user = "nova"\nmax_files = 65536\nvnc_password = "CANARY"\n',
    }
    result = Imported(tmp_path, files)

    assert result.data["libvirt"] == {"qemu_conf": {"max_files": 65536}, "qemu_certificate": "node"}
    assert "in qemu.conf, user: " in result.report
    assert "CANARY" not in result.text


@pytest.mark.parametrize(
    "saved",
    [
        KOLLA.replace("\n", "\r\n").encode("utf-16"),
        KOLLA.encode("utf-8-sig"),
        textwrap.indent(KOLLA, "    "),
        KOLLA.replace(" = ", "=").replace("[libvirt]", "; a comment\n[LIBVIRT]  "),
        KOLLA.replace(" = ", "\xa0=\xa0").rstrip(),
    ],
    ids=["utf-16", "bom", "indented", "terse", "no-break spaces"],
)
def test_each_saved_form_gives_the_same_fleet(tmp_path, saved):
    assert Imported(tmp_path, saved).data == Imported(tmp_path, KOLLA).data


def test_a_switch_that_is_neither_true_nor_false_is_named(tmp_path):
    result = Imported(tmp_path, "[workarounds]\nskip_cpu_compare_on_dest = maybe\n")
    assert "instead writes [workarounds] skip_cpu_compare_on_dest = false" in result.report


def test_an_option_that_nova_ignores_is_not_carried_over(tmp_path):
    result = Imported(tmp_path, "[default]\ncpu_allocation_ratio = 9\n")
    assert ("DEFAULT", "cpu_allocation_ratio") not in result.conf()
    assert "Nova ignores it, as it is not spelt [DEFAULT] cpu_allocation_ratio" in result.report


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("", "nova.conf: is empty"),
        ("password = CANARY\n", "nova.conf:1: has options, but no line with their section"),
        ("password = CANARY\n[DEFAULT]\n", "has options above its first [section]"),
        ("$ cat CANARY\n" + KOLLA, "line 1 of this file is not INI"),
        ("[neutron]\nusername = a\n password = CANARY\n", "nova.conf:3: is indented"),
        ("[DEFAULT]\nmy_ip = {{ api_interface_address }}\n", "nova.conf:2: is a Jinja template"),
        ("[credentials-default]\nauthname = CANARY\n", "holds no option of Nova 2025.1"),
        ("[libvirt]\ncpu_mode = CANARY\n", "[libvirt] cpu_mode must be"),
        ("[DEFAULT]\ndebug = true # CANARY\n", "[DEFAULT] debug has a comment after its value"),
        (CEPH, "needs a nova.conf or Helm values"),
        (HOSTS, "a list of hosts goes after --hosts"),
        ("spec: {features: {}}", "`novapool import-mosk` converts"),
        ("kind: List\nitems: [{kind: OpenStackDeployment}]", "`novapool import-mosk` converts"),
        ({"nova.conf": KOLLA, "values.yaml": VALUES}, "give one kind"),
        ({"cmp-1.conf": KOLLA, "cmp-9.conf": KOLLA}, "seems to be for cmp-9, but no host"),
        ({"nova.conf": KOLLA, "role=x/nova.conf": KOLLA}, "seems to be for role=x"),
        (
            {"intel.conf": KOLLA, "amd.conf": KOLLA.replace("0.2.11", "0.2.12") + reserving(1)},
            "amd.conf: has another [DEFAULT] my_ip",
        ),
        (
            {"cmp-1.conf": KOLLA, "cmp-2.conf": KOLLA.replace("5672//", "5672/cell2")},
            "import each cell on its own",
        ),
    ],
)
def test_unusable_files_write_nothing_and_the_cause_is_named(tmp_path, files, cause):
    result = run(tmp_path, files)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert "CANARY" not in result.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--release", "soon"], "unknown OpenStack release"),
        (["--live-migration-interface", "192.0.2.7"], "one host's address"),
    ],
)
def test_a_bad_option_is_refused(tmp_path, options, cause):
    result = run(tmp_path, KOLLA, HOSTS, *options)
    assert (result.exit_code, cause in result.stderr) == (2, True)


def damaged_ini():
    """Cut short, or with a line that has run into the one before it."""
    yield from (KOLLA[:at] for at in range(0, len(KOLLA), 199))
    for secret in re.finditer(r"\n.*CANARY", KOLLA):
        yield f"{KOLLA[: secret.start()]} {KOLLA[secret.start() + 1 :]}"


@pytest.mark.parametrize("kind", ["nova.conf", "values"])
def test_a_damaged_file_is_refused_or_converted_and_shows_no_password(tmp_path, kind):
    outcomes = set()
    for text in damaged_ini() if kind == "nova.conf" else mutations(VALUES, seed=3, count=80):
        result = run(tmp_path, text)
        outcomes.add(result.exit_code)
        assert "CANARY" not in result.stdout + result.stderr, text
    assert outcomes == {0, 2}
