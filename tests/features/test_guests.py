"""What features mean for running guests: on a migration, and on a change."""

import pytest

from novapool.rules.change import impact_of
from tests.features.cases import ALIAS, GPU, IDS, pci, pinning, pmem, vgpu
from tests.fleets import TODAY, findings_of, host, plan_of
from tests.plan.test_migration import between

SERIAL = {"serial_console": {"enabled": True}}
TPM = {"vtpm": {"enabled": True}}
PORTS = pci([IDS | {"physical_network": "fast"}])
MOVABLE = pci([IDS | {"live_migratable": True}])
TRAIT = {"provider": {"traits": "CUSTOM_A"}}
QUEUES = {"virtio": {"rx_queue_size": 1024}}


def ratios(**values):
    return {"allocation_ratios": values}


@pytest.mark.parametrize(
    ("ours", "theirs", "release", "verdict", "words"),
    [
        (SERIAL, {}, "zed", "blocked", "serial console"),
        ({}, SERIAL, "zed", "clear", None),
        (SERIAL, SERIAL, "zed", "clear", None),
        (pinning("2-7"), pinning(None, "2-7"), "zed", "blocked", "no dedicated CPUs"),
        (pinning("2-7", "1"), pinning(None, "1"), "zed", "clear", "no dedicated CPUs"),
        (pinning("2-7"), {}, "zed", "clear", "fallback"),
        ({}, pinning("2-7"), "zed", "blocked", "only dedicated"),
        (pinning("2-7", "1"), pinning("2-7"), "zed", "clear", "only dedicated"),
        (pinning("2-7"), pinning("8-15"), "zed", "clear", None),
        (pinning(None, "0-3"), pinning(None, "4-7"), "2024.1", "clear", "shared CPU numbers"),
        (pinning(None, "0-3"), pinning(None, "4-7"), "2024.2", "clear", None),
        ({"huge_pages": {"sizes": "1GB"}}, {"huge_pages": {"sizes": "2MB"}}, "zed", "clear", "1GB"),
        (pci([IDS]), pci([IDS]), "2025.1", "clear", "by alias"),
        (MOVABLE, MOVABLE, "2025.1", "clear", None),
        (MOVABLE, {}, "2025.1", "clear", "no live-migratable"),
        (PORTS, {}, "zed", "clear", "on fast"),
        (PORTS, PORTS, "zed", "clear", "unplugged"),
        (vgpu(GPU), vgpu(GPU), "2023.2", "clear", "cannot live-migrate"),
        (vgpu(GPU), vgpu(GPU), "2024.1", "clear", "libvirt 8.6"),
        (vgpu(GPU), {}, "2024.1", "clear", "does not offer t0"),
        (pmem("a", "b"), pmem("c"), "zed", "clear", "labelled L1"),
        (TPM, TPM, "2025.2", "clear", "cannot live-migrate"),
        (TPM, TPM, "2026.1", "clear", "`host`"),
        (TPM, {}, "2026.1", "clear", "cannot live-migrate"),
        ({"sev": {"available": True}}, {}, "zed", "clear", "encrypted memory"),
        ({}, {"firmware": {"serial_number": "os"}}, "zed", "clear", "serial number"),
        ({}, QUEUES, "zed", "clear", "virtio queues differ"),
        (QUEUES, QUEUES, "zed", "clear", None),
        ({"emulation": {"machine_types": "aarch64=virt"}}, {}, "zed", "clear", "aarch64"),
        ({"image_cache": {"folder": "x"}}, {}, "zed", "clear", "different folders"),
        ({"vnc": {"enabled": True}}, {}, "zed", "clear", "VNC consoles"),
        (TRAIT, {}, "zed", "clear", "lacks CUSTOM_A"),
        ({"file_backed_memory": {"size_mb": 1}}, ratios(cpu=2), "zed", "clear", None),
    ],
)
def test_a_feature_blocks_all_guests_or_is_a_note_on_some(ours, theirs, release, verdict, words):
    result = between(ours, theirs, openstack_release=release)
    reasons = [each for each in (*result.blockers, *result.notes) if each.kind in ours | theirs]
    assert result.verdict == verdict
    assert [words in each.message for each in reasons] == ([True] if words else [])


def two_pools(settings, other=None, member="p"):
    pools = {
        "p": {"match": {"pool": "p"}, **settings},
        "q": {"match": {"pool": "q"}, **(other or {})},
    }
    return plan_of({"a": host(pool=member), "b": host(pool="q")}, pools=pools)


def changes(impact):
    return [finding for finding in impact.findings if finding.rule == "feature-change"]


def test_a_blocker_reaches_the_drain_check_and_the_lost_paths():
    (stuck,) = findings_of(two_pools(SERIAL), "host-undrainable")
    assert stuck.hosts == ("a",)
    (lost,) = impact_of(two_pools({}), two_pools(SERIAL), TODAY).change.lost
    assert (lost.sources, lost.destinations) == (("a",), ("b",))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ({}, ratios(initial_cpu=8), "does not reach"),
        ({}, ratios(initial_cpu=8, cpu=8), None),
        (ratios(ram=1.5), {}, "keeps the ram ratio 1.5"),
        (ratios(cpu=8), ratios(cpu=4), "falls from 8 to 4"),
        (ratios(cpu=4), ratios(cpu=8), None),
        ({}, pinning("2-7"), "beside an unpinned guest"),
        (pinning("2-7", "1"), pinning(None, "1-7"), "beside a pinned guest"),
        (pinning("2-7"), pinning("3-7"), "leave the dedicated set"),
        (pinning("2-7"), pinning("2-9", "1"), None),
        ({}, pinning(None, "2-7"), "outside the new shared set"),
        ({}, {"file_backed_memory": {"size_mb": 1}}, "other store"),
        (pci([IDS]), {}, "PCI devices change"),
        (pci([IDS]), pci([IDS, {"address": GPU}]), None),
        (vgpu(GPU), {}, "the type t0"),
        (pmem("a,b"), pmem("a"), "namespace b"),
        (TPM, {}, "does not start without vTPM"),
        ({}, TPM, None),
        ({}, {"firmware": {"serial_number": "none"}}, "another serial number"),
        ({}, {"firmware": {"serial_number": "unique"}}, None),
        ({}, QUEUES, "`rx_queue_size`"),
        ({}, {"image_cache": {"folder": "x"}}, "in _base"),
        ({}, {"vnc": {"enabled": True}}, "hard reboot"),
        (TRAIT, {}, "keeps CUSTOM_A"),
        ({}, {"live_migration": {"concurrent": 2}}, None),
    ],
)
def test_a_change_restarts_only_its_pool_and_says_what_guests_keep(old, new, words):
    impact = impact_of(two_pools(old), two_pools(new), TODAY)
    assert impact.change.restarts == {"nova-compute": ["a"], "libvirt": []}
    found = [(words in each.message, each.hosts, each.severity) for each in changes(impact)]
    assert found == ([(True, ("a",), "warning")] if words else [])


def test_a_host_cannot_leave_pci_in_placement_even_by_changing_pools():
    tracked = pci([IDS], report_in_placement=True), pci([IDS])
    (finding,) = changes(impact_of(two_pools(*tracked), two_pools(*tracked, "q"), TODAY))
    assert (finding.severity, finding.hosts) == ("error", ("a",))


def test_one_more_line_of_a_repeated_option_is_shown():
    aliases = [ALIAS, ALIAS | {"name": "new"}]
    (effect,) = impact_of(
        two_pools(pci([], [ALIAS])), two_pools(pci([], aliases)), TODAY
    ).change.effects
    added = [line for line in effect.nova_conf if '"new"' in line]
    assert added == ['+ [pci] alias = {"name": "new", "vendor_id": "10de", "product_id": "2236"}']
