"""`check` and the pack, on one fleet file."""

import pytest
import yaml

from novapool.fleet import load_fleet
from novapool.plan import build_plan
from tests.fleets import CONTROL_PLANE, TODAY, findings_of, fleet_data, host
from tests.plan.hardware import arm
from tests.policy.run import judge_all
from tests.policy.test_own_stacks import resources_of
from tests.rules.test_consoles import CONSOLES
from tests.rules.test_images import RUNNING, pasted, running
from tests.rules.test_storage import BY_ROOM, ON_CEPH

NVME = {"match": {"role": "nvme"}, "images": {"backend": "raw"}}


@pytest.fixture
def both(tmp_path):
    """The findings of one rule that count in `check`, and its violations in the pack."""

    def run(rule, hosts, defaults=None, settings=None, **keys):
        file = tmp_path / "fleet.yaml"
        file.write_text(yaml.dump(fleet_data(hosts, defaults, control_plane=CONTROL_PLANE, **keys)))
        checked = findings_of(build_plan(load_fleet(file)), rule)
        config = {"facts": {"file": file.name}, rule: settings}
        early, late, _ = judge_all(resources_of(file), tmp_path, config)
        return (
            [each for each in checked if each.severity != "info"],
            [each for each in early + late if each.rule == rule],
        )

    return run


def mixed(cpu="icelake", room="a"):
    local = {f"nvme-{n}": host(cpu, room=room, role="nvme") for n in (1, 2)}
    return {f"ceph-{n}": host(room="a") for n in (1, 2)} | local


@pytest.mark.parametrize(
    ("hosts", "pool", "keys", "count"),
    [
        (mixed(), {"isolated": True}, {}, 1),
        (mixed("rome"), {}, {}, 1),
        (mixed(None), {}, {}, 1),
        (mixed(), {}, {"manage_pods": ["nvme-1", "nvme-2"]}, 1),
        (mixed(room="b"), {}, {}, 0),
        (mixed(), {"cell": "two"}, {}, 0),
    ],
)
def test_storage_gets_one_verdict(both, hosts, pool, keys, count):
    keys = {"pools": {"nvme": NVME | pool}, "zones": BY_ROOM, **keys}
    checked, refused = both("storage-identity", hosts, ON_CEPH | {"cell": "one"}, **keys)
    assert len(checked) == count
    assert [(f.message, f.hosts) for f in refused] == [(f.message, f.hosts) for f in checked]


def test_the_waiver_that_check_prints_takes_an_isolated_pool_through_the_pack(both):
    fleet = {"hosts": mixed(), "defaults": ON_CEPH, "pools": {"nvme": NVME | {"isolated": True}}}
    (finding,), _ = both("storage-identity", **fleet)
    waiver = yaml.safe_load(finding.remedy.partition("`waivers`: ")[2]) | {"expires": TODAY}
    assert both("storage-identity", **fleet, waivers=[waiver]) == ([], [])
    verdicts = both("storage-identity", **fleet, waivers=[waiver | {"hosts": ["nvme-1"]}])
    assert [each.hosts for (each,) in verdicts] == [("nvme-2",)] * 2


@pytest.mark.parametrize(("settings", "tls", "words"), CONSOLES)
def test_consoles_get_one_verdict(both, settings, tls, words):
    verdicts = both("console-open", mixed(), settings, libvirt={"vnc_tls": tls})
    checked, refused = ([(f.message.partition(": ")[2], f.hosts) for f in v] for v in verdicts)
    assert (refused, len(refused)) == (checked, bool(words))


def test_the_pack_refuses_a_tag_once_check_does_and_in_production_at_once(both):
    rule, production = "image-unpinned", {"require_digest": True}
    assert both(rule, {"a": host()})[1] == []
    assert len(both(rule, {"a": host()}, settings=production)[1]) == len(RUNNING)
    (error,), refused = both(rule, {"a": running()})
    assert {each.remedy.rpartition("@")[2] for each in refused} == set(RUNNING.values())
    assert both(rule, {"a": running()}, settings=production, **pasted(error)) == ([], [])


def test_arm_hosts_beside_x86_ones_break_no_policy(tmp_path):
    label, file = {"kubernetes.io/arch": "arm64"}, tmp_path / "fleet.yaml"
    hosts = {name: host() for name in "ab"} | {name: arm(tmp_path, labels=label) for name in "cd"}
    data = fleet_data(hosts, control_plane=CONTROL_PLANE, pools={"arm": {"match": label}})
    file.write_text(yaml.dump(data))
    early, late, _ = judge_all(resources_of(file), tmp_path, {"facts": {"file": file.name}})
    assert early + late == []
