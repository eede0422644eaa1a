"""What a guest needs of its destination, beside CPU flags."""

import pytest

from novapool.plan.migration import migration
from novapool.plan.migration.aspects import DOUBTS
from novapool.plan.migration.kinds import host_kinds
from novapool.plan.migration.paths import fleet_paths
from tests.fleets import CPUS, findings_of, plan_of
from tests.plan.hardware import CEPH, arm, built, kinds, running, written

SECRET = "9d4f1c52-30ab-4e77-8c15-6b2e0a7d41f3"
MODEL = {"vcpu_type": "Westmere"}


def fleet(source, destination, ours=None, theirs=None):
    hosts = {
        "a": source | {"labels": {"side": "a"}},
        "b": destination | {"labels": {"side": "b"}},
    }
    pools = {
        "a": {"match": {"side": "a"}, **(ours or {})},
        "b": {"match": {"side": "b"}, **(theirs or {})},
    }
    return plan_of(hosts, pools=pools)


def path(*sides):
    """The verdict and the kinds of reason that decide it, which the bulk judgement must share."""
    plan = fleet(*sides)
    found, paths = migration(plan, "a", "b"), fleet_paths(plan)
    if len(paths.sources) == len(host_kinds(plan)):
        assert paths.verdict(0, len(paths.sources) - 1) == found.verdict
    assert all(each.command and each.kind in DOUBTS for each in found.unknowns)
    return found.verdict, *kinds(found.blockers or found.unknowns)


def hazards(*sides):
    plan = fleet(*sides)
    found = migration(plan, "a", "b")
    reported = " ".join(finding.message for finding in findings_of(plan, "migration-hazard"))
    return [r.kind for r in (*found.unknowns, *found.notes) if r.message[1:-1] in reported]


def listing(**aliases):
    return {"listed": aliases | {name: name for name in aliases.values()}}


EL9 = listing(pc="pc-i440fx-rhel7.6.0", q35="pc-q35-rhel9.4.0")
EL9_LATER = listing(pc="pc-i440fx-rhel7.6.0", q35="pc-q35-rhel9.6.0", old="pc-q35-rhel9.4.0")
DEBIAN = listing(pc="pc-i440fx-9.2", q35="pc-q35-9.2")
Q35 = {"machine_type": "q35"}
CLEAR, LACKED, DOUBTED = ("clear",), ("blocked", "machine-type"), ("unknown", "machine-type")
MACHINES = {
    "one build": (EL9, EL9, Q35, CLEAR),
    "to a later minor release": (EL9, EL9_LATER, Q35, CLEAR),
    "back from it": (EL9_LATER, EL9, Q35, LACKED),
    "back with a type that both have": (EL9_LATER, EL9, {}, CLEAR),
    "a silent destination": (EL9, {}, Q35, CLEAR),
    "a silent source": ({}, EL9, Q35, CLEAR),
    "to upstream's types": (EL9, DEBIAN, {}, LACKED),
    "default types alone": (
        {"shown": "pc-i440fx-rhel7.6.0"},
        {"shown": "pc-i440fx-9.0"},
        Q35,
        LACKED,
    ),
    "Ubuntu's default is not Nova's": ({"shown": "pc-i440fx-jammy"}, DEBIAN, {}, CLEAR),
    "an older default": ({"shown": "pc-i440fx-9.0"}, {"shown": "pc-i440fx-7.2"}, {}, DOUBTED),
    "a newer default": ({"shown": "pc-i440fx-7.2"}, {"shown": "pc-i440fx-9.0"}, {}, CLEAR),
    "packages alone": ({"qemu": "8.2.0-11.el9_4"}, {"qemu": "8.2.2+ds-0ubuntu1"}, {}, DOUBTED),
    "six years apart": ({"qemu": "4.2.1"}, {"qemu": "10.2.0"}, {}, DOUBTED),
    "a listed type of a vendor": (EL9, EL9_LATER, {"machine_type": "pc-q35-rhel9.4.0"}, CLEAR),
    "an earlier type": (
        DEBIAN,
        DEBIAN,
        {"earlier": {"vcpu_type": "host-model", "machine_type": "pc-q35-2.11"}},
        LACKED,
    ),
}


@pytest.mark.parametrize(("ours", "theirs", "settings", "wanted"), MACHINES.values(), ids=MACHINES)
def test_machine_types(tmp_path, ours, theirs, settings, wanted):
    assert path(built(tmp_path, **ours), built(tmp_path, **theirs), settings) == wanted


def test_the_emulators_path(tmp_path):
    one, other = (built(tmp_path, more=f"<path>/usr/bin/{n}</path>") for n in ("kvm", "qemu"))
    assert path(one, other) == ("unknown", "emulator")
    assert path(one, one) == path(one, built(tmp_path)) == CLEAR


def test_firmware_that_the_destination_does_not_list(tmp_path):
    def loading(*files):
        values = "".join(f"<value>/usr/share/OVMF/{name}.fd</value>" for name in files)
        return built(tmp_path, more=f"<os><loader supported='yes'>{values}</loader></os>")

    def notes(theirs):
        return kinds(migration(fleet(loading("CODE"), theirs), "a", "b").notes)

    assert "firmware" in notes(loading("CODE_4M"))
    assert "firmware" not in notes(loading("CODE", "CODE_4M"))


def test_spice_guests_need_a_qemu_with_spice(tmp_path):
    graphics = "<graphics supported='yes'><enum name='type'><value>vnc</value></enum></graphics>"
    bare = built(tmp_path, more=f"<devices>{graphics}</devices>")
    assert path(built(tmp_path), bare, {"spice": {"enabled": True}}) == ("blocked", "spice")
    assert path(built(tmp_path), bare) == CLEAR


@pytest.mark.parametrize(
    ("ours", "theirs", "wanted"),
    [
        ("192.0.2.0/24", "2001:db8::/64", ("unknown", "network")),
        ("192.0.2.0/24", "198.51.100.0/24", CLEAR),
        ("eth1", "2001:db8::/64", CLEAR),
    ],
)
def test_the_address_for_migrations(ours, theirs, wanted):
    sides = ({"live_migration_interface": each} for each in (ours, theirs))
    assert path(running(), running(), *sides) == wanted


def test_a_volume_needs_the_secret_that_cinder_names():
    ours, theirs = (
        {"volumes": {"ceph": [{"fsid": CEPH["fsid"], **own}]}}
        for own in ({"secret_uuid": SECRET}, {})
    )
    found = migration(fleet(running(), running(), ours, theirs), "a", "b")
    assert [SECRET in each.message for each in found.notes if each.kind == "storage"] == [True]


@pytest.mark.parametrize(
    ("ours", "theirs", "is_hazard"),
    [
        ({"bits": 46}, {"bits": 39}, True),
        ({}, {"bits": 36}, True),
        ({"bits": 39}, {"bits": 39}, False),
        ({"bits": 39}, {"bits": 46}, False),
        ({"bits": 52}, {"bits": 46}, False),
        ({"bits": 46}, {}, False),
        ({"bits": 52, **EL9}, {"bits": 46, **EL9}, True),
        ({"bits": 52, **EL9}, {"bits": 48, **EL9}, False),
    ],
)
def test_address_bits(tmp_path, ours, theirs, is_hazard):
    found = hazards(built(tmp_path, **ours), built(tmp_path, **theirs))
    assert ("address-bits" in found) == is_hazard


@pytest.mark.parametrize(
    ("qemu", "settings", "is_hazard"),
    [
        ("10.1.0", MODEL | {"cpu_extra_flags": ["pdcm"]}, True),
        ("10.1.1", {}, True),
        ("10.0.5", {}, True),
        ("10.0.2", {}, False),
        ("10.0.6", {}, False),
        ("10.1.2", {}, False),
        ("10.1.0", {"cpu_extra_flags": ["-pdcm"]}, False),
        ("10.1.0", MODEL, False),
    ],
)
def test_pdcm_fails_even_between_equal_hosts(qemu, settings, is_hazard):
    sides = running(qemu=qemu), running(qemu=qemu), settings, settings
    assert ("pdcm" in hazards(*sides)) == is_hazard
    assert path(*sides) == (("unknown", "pdcm") if is_hazard else CLEAR)


def test_amd_guests_from_an_older_qemu_have_a_flag_that_the_newer_withholds():
    flagged = MODEL | {"cpu_extra_flags": ["arch-capabilities"]}
    old, new = running("milan", qemu="9.2.0"), running("milan", qemu="10.1.0")
    assert path(old, new, flagged) == ("unknown", "arch-capabilities")
    assert path(new, new, flagged) == CLEAR


# Each test below is modelled on the public report at the address in its docstring.


def test_from_red_hats_qemu_to_fedoras(tmp_path):
    """https://github.com/kubevirt/kubevirt/issues/4629"""
    ours = built(tmp_path, qemu="6.2.0", **listing(q35="pc-q35-rhel8.6.0"))
    theirs = built(tmp_path, qemu="7.0.0", **listing(q35="pc-q35-7.0"))
    assert path(ours, theirs, Q35, Q35) == LACKED


def test_from_fedoras_qemu_to_red_hats(tmp_path):
    """https://github.com/cockpit-project/cockpit-machines/issues/208"""
    ours = built(tmp_path, shown="pc-i440fx-6.2", qemu="6.2.0")
    assert path(ours, built(tmp_path, shown="pc-i440fx-rhel7.6.0", qemu="7.0.0")) == LACKED


def test_a_type_that_the_next_major_release_has_dropped(tmp_path):
    """https://github.com/kubevirt/kubevirt/issues/13664"""
    ours, newer = built(tmp_path, **EL9), "pc-i440fx-rhel10.0.0"
    assert path(ours, built(tmp_path, **listing(pc=newer))) == LACKED
    assert path(ours, built(tmp_path, shown=newer)) == DOUBTED


def test_a_destination_whose_firmware_turns_kvm_off(tmp_path):
    """https://github.com/harvester/harvester/issues/2407"""
    guest = "<guest><arch name='x86_64'><domain type='qemu'/></arch></guest></capabilities>"
    own = (CPUS / "icelake.capabilities.xml").read_text().replace("</capabilities>", guest)
    theirs = {"cpu": [written(tmp_path, own)]}
    assert "virt-type" in path(running(), theirs, MODEL, MODEL)
    assert path(running(), theirs, MODEL, MODEL)[0] == "blocked"
    emulating = MODEL | {"virt_type": "qemu"}
    assert path(running(), theirs, emulating, emulating) == CLEAR


def test_one_libvirt_secret_with_the_keys_of_two_ceph_users():
    """https://specs.openstack.org/openstack/charm-specs/specs/2024.1/approved/
    unify-ceph-nova-compute-credentials.html"""
    ours, theirs = (
        {"images": {"backend": "ceph", "ceph": CEPH | {"user": user, "secret_uuid": SECRET}}}
        for user in ("north", "south")
    )
    assert path(running(), running(), ours, theirs) == ("blocked", "storage")
    assert path(running(), running(), ours, ours) == CLEAR


def test_segmentation_offload_that_an_older_kernel_lacks():
    """https://www.mail-archive.com/qemu-devel@nongnu.org/msg1151766.html"""
    new, old = (running(qemu="9.2.4", kernel=kernel) for kernel in ("6.12.0", "6.1.0"))
    assert path(new, running(qemu="8.2.10", kernel="6.1.0")) == ("blocked", "version")
    assert path(new, old) == ("unknown", "virtio-uso")
    assert "virtio-uso" in hazards(new, old)
    assert path(old, new) == path(new, old, {"machine_type": "pc-q35-8.1"}) == CLEAR


def test_the_flag_ht_on_the_way_to_qemu_10():
    """https://github.com/harvester/harvester/issues/11615"""
    old, new = running(qemu="9.2.0"), running(qemu="10.0.12", libvirt="11.4.0")
    assert hazards(old, new, MODEL, MODEL) == ["extra-ht"]
    assert not hazards(new, new, MODEL, MODEL)
    assert not hazards(old, running(qemu="10.0.12", libvirt="12.0.0"), MODEL, MODEL)


def test_between_two_generations_of_arm_boards(tmp_path):
    """https://github.com/apache/cloudstack/issues/11956"""
    older, newer = arm(tmp_path, "cortex-a72"), arm(tmp_path, "0xd0b")
    assert path(older, newer) == path(newer, older) == ("blocked", "cpu")
