"""What `up` says of a cluster's cert-manager before it changes anything."""

import pytest

from tests.cloud.deployed import Cluster, findings_before_up
from tests.render.fleets import SMALL, plan_of

API = "/apis/cert-manager.io/v1"
OURS = f"{API}/namespaces/novapool/issuers/ours"
READY = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
NAMED = {"cert_manager": {"issuer": {"name": "ours"}}}
SHARED = {"cert_manager": {"issuer": {"name": "ours", "kind": "ClusterIssuer"}}}
EXTERNAL = {"cert_manager": {"issuer": {"name": "ours", "group": "example.net"}}}


@pytest.mark.parametrize(
    ("certificates", "cluster", "expected"),
    [
        ({}, {}, ""),
        ({"cert_manager": {}}, {}, "error: the fleet's certificates need cert-manager"),
        ({"cert_manager": {}}, {API: {}}, ""),
        (NAMED, {API: {}}, "error: the Issuer ours in novapool does not exist"),
        (NAMED, {API: {}, OURS: {}}, "warning: the Issuer ours in novapool is not ready"),
        (NAMED, {API: {}, OURS: READY}, ""),
        (SHARED, {API: {}, OURS: READY}, "error: the ClusterIssuer ours does not exist"),
        (SHARED, {API: {}, f"{API}/clusterissuers/ours": READY}, ""),
        (EXTERNAL, {API: {}}, ""),
    ],
)
def test_what_is_missing_is_named(certificates, cluster, expected):
    plan = plan_of(SMALL, {"libvirt/certificates": certificates})
    found = findings_before_up(plan, "cert-manager", Cluster(cluster))
    said = "".join(f"{f.severity}: {f.message}" for f in found)
    assert said.partition(",")[0] == expected
