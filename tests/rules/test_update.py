"""What `up` decides from one snapshot, before it registers a resource."""

import pytest

from novapool.render import render_libvirt, render_node, render_pool
from tests.cloud.deployed import Cluster, Nova, findings_before_up, node
from tests.fleets import host, plan_of

HOSTS = {"a": host(), "b": host()}


def deployed(plan):
    workloads = [render_libvirt(plan), *(render_pool(plan, name) for name in plan.pools)]
    marks = (render_node(plan, planned)["metadata"] for planned in plan.hosts.values())
    return Cluster(
        {
            "/apis/apps/v1/daemonsets": [workload.daemon_set for workload in workloads],
            "/api/v1/nodes": [node(m["name"], True, m["labels"], m["annotations"]) for m in marks],
        }
    )


@pytest.mark.parametrize(
    ("nova", "refused"),
    [
        (Nova("ab"), []),
        (Nova("a"), []),
        (Nova("ab", busy="b"), [("b",)]),
        (Nova("ab", in_dead_cell="b"), [("b",)]),
        (None, [("a", "b")]),
    ],
)
def test_a_backend_changes_only_on_hosts_that_are_proven_empty(nova, refused):
    old, new = plan_of(HOSTS), plan_of(HOSTS, {"images": {"backend": "raw"}})

    findings = findings_before_up(new, "guard-backend", deployed(old), nova)

    assert [found.hosts for found in findings if found.severity == "error"] == refused
