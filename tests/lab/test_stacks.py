"""The three shipped stacks, from `up` to `destroy`."""

import json

import pytest

from tests.lab.stack import SECRETS

pytestmark = pytest.mark.engine


def hosts(prefix, *numbers):
    return [f"{prefix}-{number:02}" for number in numbers]


EXPECTED = {
    "dev": {
        "pool": {"default": hosts("dev", 1, 2, 3, 4), "epyc": hosts("dev", 5, 6)},
        "cpu": {
            "intel-6-85-7": hosts("dev", 1, 2),
            "intel-6-106-6": hosts("dev", 3, 4),
            "amd-23-49-0": hosts("dev", 5, 6),
        },
    },
    "staging": {
        "pool": {
            "default": hosts("stg", 1, 2, 5, 6),
            "vrouter": hosts("stg", 3, 4),
            "scratch": hosts("stg", 7, 8),
        },
        "cpu": {
            "skylake": hosts("stg", 1, 2),
            "icelake": hosts("stg", 3, 4),
            "milan": hosts("stg", 5, 6, 7, 8),
        },
    },
    "prod": {
        "pool": {
            "default": hosts("prd", 1, 2),
            "avx512": hosts("prd", 3, 4, 5, 6),
            "hpc": hosts("prd", 7, 8, 9, 10),
            "epyc": hosts("prd", 11, 12, 13, 14, 15, 16),
        },
        "cpu": {
            "intel-6-79-1": hosts("prd", 1, 2),
            "intel-6-85-7": hosts("prd", 3, 4),
            "intel-6-106-6": hosts("prd", 5, 6),
            "intel-6-143-8": hosts("prd", 7, 8, 9, 10),
            "amd-23-49-0": hosts("prd", 11, 12),
            "amd-25-1-1": hosts("prd", 13, 14, 15, 16),
        },
        "zone": {
            "room-a": hosts("prd", *range(1, 17, 2)),
            "room-b": hosts("prd", *range(2, 17, 2)),
        },
    },
}
STACK_SECRETS = {
    "dev": {},
    "staging": SECRETS,
    "prod": SECRETS
    | {"neutron_password": "n", "ceph_key": "AQAxxxx=", "cinder_ceph_key": "AQAyyyy="},
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stack_deploys_settles_and_leaves_nothing(new_stack, name):
    stack = new_stack(name).init(STACK_SECRETS[name]).provide_hosts()
    live = stack.live
    expected = {"zone": EXPECTED[name]["cpu"], **EXPECTED[name]}

    stack.pulumi("up", "--yes")

    assert live.running() == {
        host: ["libvirt", f"nova-compute-{pool}"]
        for pool, members in expected["pool"].items()
        for host in members
    }
    assert live.aggregates() == {
        f"{kind}-{subject}": members
        for kind, subjects in expected.items()
        for subject, members in subjects.items()
    }
    assert live.zones() == expected["zone"]
    assert live.flavors()
    needs = json.loads(stack.pulumi("stack", "output", "control_plane", "--json"))
    assert "discover_hosts_in_cells_interval" in [each["option"] for each in needs["scheduler"]]
    assert stack.changes("--refresh=false") == []
    assert stack.changes() == []

    if name != "dev":
        before = live.pods(), live.aggregates(), live.flavors()
        assert "protect" in stack.pulumi("destroy", "--yes", "--skip-preview", succeeds=False)
        assert (live.pods(), live.aggregates(), live.flavors()) == before
        stack.pulumi("config", "set", "protect", "false")
        stack.up()
    stack.destroy()

    assert live.aggregates() == {}
    assert live.flavors() == []
    assert live.namespace not in live.named("namespaces")
    assert live.objects("clusterroles,clusterrolebindings", "-l", f"novapool/fleet={name}") == []
    assert live.objects("pods,daemonsets,configmaps,secrets") == []
    for members in expected["pool"].values():
        assert [live.marks(node) for node in members] == [{}] * len(members)
