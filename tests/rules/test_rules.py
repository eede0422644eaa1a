import pytest

from novapool.rules import check
from tests.fleets import CONTROL_PLANE, TODAY, findings_of, host, plan_of

FSID = "6f1c0c3e-8f0a-4b57-9d55-0d6c1f2a7b11"
CEPH = {"backend": "ceph", "ceph": {"fsid": FSID, "monitors": "192.0.2.10"}}
BY_ROOM = {"by": "label", "label": "room"}
ENCRYPTED = {"encryption": {"enabled": True}}
TWO = {"a": host(x="1", y="1"), "b": host(x="1")}
FLAVOR = {"vcpus": 1, "ram_mb": 1}

CASES = {
    "two pools": (
        {"pools": {"p": {"match": {"x": "1"}}, "q": {"match": {"y": "1"}}}},
        ("pool-overlap", "error", "p and q", ("a",)),
    ),
    "no match": ({"pools": {"p": {}}}, ("pool-match", "error", "pool p", ())),
    "default with a match": (
        {"pools": {"default": {"match": {"x": "1"}}}},
        ("pool-match", "error", "pool default", ()),
    ),
    "misspelt label": ({"pools": {"p": {"match": {"z": "1"}}}}, ("pool-empty", "warning", "p", ())),
    "two groups": (
        {"groups": {"g": {"hosts": "a"}, "h": {"hosts": "a"}}},
        ("group-overlap", "error", "g and h", ("a",)),
    ),
    "absent pin": ({"groups": {"g": {"hosts": "zz"}}}, ("group-pin", "warning", "zz", ())),
    "one Node twice": (
        {"hosts": {"a": host(), "b": host() | {"node": "a"}}},
        ("host-identity", "error", "Node a", ("a", "b")),
    ),
    "impossible Node": ({"hosts": {"a_1": host()}}, ("host-identity", "error", "Node", ("a_1",))),
    "misspelt group": (
        {"flavors": {"f": FLAVOR | {"group": "intel-6-106-7"}}},
        ("flavor-target", "error", "did you mean 'intel-6-106-6'", ()),
    ),
    "no zone label": ({"zones": BY_ROOM}, ("zone-missing", "error", "room", ("a", "b"))),
    "colon in a zone": (
        {"zones": BY_ROOM, "hosts": {"a": host(room="a:b")}},
        ("zone-name", "error", "a:b", ("a",)),
    ),
    "zones that differ in case": (
        {"zones": BY_ROOM, "hosts": {"a": host(room="A"), "b": host(room="a")}},
        ("zone-name", "error", "one name", ("b",)),
    ),
    "zone from features": (
        {"zones": {"by": "cpu"}, "hosts": {"a": host(formats=["domcapabilities"])}},
        ("zone-unstable", "warning", "features", ("a",)),
    ),
    "no interface": (
        {"defaults": {"live_migration_interface": None}},
        ("migration-interface", "error", "default", ("a", "b")),
    ),
    "ceph without a cluster": (
        {"defaults": {"images": {"backend": "ceph"}}},
        ("image-backend", "error", "images.ceph.fsid", ("a", "b")),
    ),
    "encryption on an inherited backend": (
        {"pools": {"p": {"match": {"y": "1"}, "images": ENCRYPTED}}},
        ("image-backend", "error", "encryption", ("a",)),
    ),
    "one key for two users": (
        {
            "defaults": {
                "images": CEPH,
                "volumes": {"ceph": {"fsid": FSID, "key_secret": "ceph_key"}},
            }
        },
        ("ceph-identity", "warning", "secret ceph_key", ("a", "b")),
    ),
    "open port": (
        {"libvirt": {"transport": "tcp-unauthenticated"}},
        ("libvirt-transport", "warning", "16509", ("a", "b")),
    ),
    "one CA for hosts and consoles": (
        {"libvirt": {"vnc_tls": True}},
        ("console-ca", "warning", "root on every host", ("a", "b")),
    ),
    "misspelt model": (
        {"defaults": {"vcpu_type": "Skylake-Sever"}},
        ("cpu-startup", "error", "did you mean Skylake-Server", ("a", "b")),
    ),
}


@pytest.mark.parametrize(("keys", "wanted"), CASES.values(), ids=CASES)
def test_a_fault_is_one_finding_with_a_remedy(keys, wanted):
    rule, severity, words, hosts = wanted
    (finding,) = findings_of(plan_of(**{"hosts": TWO, **keys}), rule)
    assert (finding.severity, finding.hosts) == (severity, hosts)
    assert words in finding.message
    assert finding.remedy


def test_a_sound_fleet_has_no_findings():
    assert check(plan_of(TWO, {"images": CEPH}, zones={"by": "cpu"}), TODAY) == []


def test_a_pool_that_changes_the_backend_drops_inherited_encryption_silently():
    pools = {"p": {"match": {"y": "1"}, "images": {"backend": "raw"}}}
    plan = plan_of(TWO, {"images": {"backend": "lvm", **ENCRYPTED}}, pools=pools)
    assert findings_of(plan, "image-backend") == []


def waived(rule, expires, **keys):
    waiver = {"rule": rule, "hosts": ["a"], "reason": "racked next week", "expires": expires}
    return plan_of(TWO, waivers=[waiver], **keys)


def test_a_waiver_lowers_only_its_hosts_and_holds_through_its_last_day():
    findings = findings_of(waived("zone-missing", TODAY, zones=BY_ROOM), "zone-missing")
    assert [(f.severity, f.hosts) for f in findings] == [("error", ("b",)), ("info", ("a",))]
    assert "racked next week" in findings[1].waived


@pytest.mark.parametrize(
    ("rule", "expires", "words"),
    [
        ("zone-missing", "2027-01-14", "expired on 2027-01-14"),
        ("zone-mising", "2030-01-01", "did you mean 'zone-missing'"),
        ("fleet-renamed", "2030-01-01", "cannot be waived"),
        ("pool-overlap", "2030-01-01", "cannot be waived"),
    ],
)
def test_a_waiver_that_does_nothing_says_why(rule, expires, words):
    plan = waived(rule, expires, zones=BY_ROOM)
    assert [f.hosts for f in findings_of(plan, "zone-missing")] == [("a", "b")]
    assert words in findings_of(plan, "waiver")[0].message


@pytest.mark.parametrize(
    ("settings", "keys", "words"),
    [
        ({}, {}, None),
        ({"images": CEPH}, {}, "Ceph"),
        ({"volumes": {"ceph": {"fsid": FSID}}}, {}, "Ceph"),
        ({"allocation_ratios": {"ram": 1.2}}, {}, "overcommitted"),
        ({}, {"openstack_release": "zed"}, "overcommitted"),
        ({"allocation_ratios": {"ram": 1}}, {"openstack_release": "zed"}, None),
        ({"huge_pages": {"sizes": "1GB"}}, {}, "huge pages"),
        ({"images": CEPH, "reserved": {"memory_mb": 0}}, {}, None),
        ({"images": CEPH}, {"manage_pods": "none"}, None),
        ({"images": CEPH}, {"control_plane": {}}, None),
    ],
)
def test_memory_must_be_reserved_where_nova_counts_too_little(settings, keys, words):
    plan = plan_of(TWO, settings, **{"control_plane": CONTROL_PLANE, **keys})
    found = findings_of(plan, "memory-unreserved")
    assert [(f.severity, words in f.message) for f in found] == [("warning", True)] * bool(words)
