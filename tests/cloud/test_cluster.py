"""The Kubernetes client, against an API on loopback."""

import json
import ssl

import pytest
from urllib3.connection import HTTPConnection

from novapool.cloud.cluster import Cluster, WriteConflict
from novapool.cloud.connections import CloudError, KubernetesConnection
from novapool.cloud.record import read_record, write_record
from novapool.render.roster import Entry
from novapool.snapshot import LiveNode
from novapool.snapshot.record import Identity, Record
from tests.cloud.deployed import node
from tests.cloud.server import LOST
from tests.cloud.site import PLAN
from tests.cloud.test_kubeconfig import kubeconfig

NODES, LEASES = "GET /api/v1/nodes", "/apis/coordination.k8s.io/v1/namespaces/n/leases"
SYSTEM = "GET /api/v1/namespaces/kube-system"
RECORD = "/api/v1/namespaces/novapool/configmaps/novapool-record"


@pytest.fixture
def api(serve):
    server = serve()
    server.on(SYSTEM, {"metadata": {"uid": "the-uid"}})
    return server


@pytest.fixture
def cluster(api):
    return Cluster(KubernetesConnection(kubeconfig=json.dumps(kubeconfig(api.url))))


def page(*names, **metadata):
    return {"items": list(map(node, names)), "metadata": metadata}


def test_a_cluster_is_known_by_its_system_namespace(api, cluster):
    assert cluster.identity() == "the-uid"
    assert api.requests[0].headers["Authorization"] == "Bearer Tk9-secret"

    for answer in (404, b"<html>Sign in</html>"):
        api.on(SYSTEM, answer)
        with pytest.raises(CloudError, match=api.url):
            cluster.identity()


@pytest.mark.parametrize(
    "fault", [429, 500, 502, 503, LOST], ids=["429", "500", "502", "503", "lost"]
)
def test_a_passing_outage_is_waited_out(api, cluster, fault):
    api.on(NODES, fault, fault, page("a"))
    api.on(f"PUT {LEASES}/l", fault, {"spec": {}})

    assert list(cluster.nodes()) == ["a"]
    assert cluster.send("PUT", f"{LEASES}/l", {}) == {"spec": {}}


def test_a_proxy_that_drops_connections_for_a_while_is_waited_out(api, cluster):
    cluster.identity()
    api.on(NODES, *[LOST] * 6, page("a"))
    assert list(cluster.nodes()) == ["a"]


def test_a_lasting_outage_is_given_up_after_about_a_minute(api, cluster, slept):
    api.on(NODES, 503)
    with pytest.raises(CloudError, match=r"answered 503 .* to GET /api/v1/nodes"):
        cluster.nodes()
    assert 50 < sum(slept) < 70


def test_an_api_that_has_never_answered_is_given_up_soon(api, cluster, slept):
    api.on(NODES, LOST)
    with pytest.raises(CloudError, match="cannot reach the Kubernetes API"):
        cluster.nodes()
    assert sum(slept) < 3


@pytest.mark.parametrize(
    ("answer", "fault"), [(LOST, CloudError), (503, CloudError), (409, WriteConflict)]
)
def test_a_post_is_never_sent_twice(api, cluster, answer, fault):
    api.on(f"POST {LEASES}", answer, 201)
    cluster.identity()

    with pytest.raises(CloudError) as caught:
        cluster.send("POST", LEASES, {})

    assert (caught.type, len(api.got(f"POST {LEASES}"))) == (fault, 1)


def test_a_post_whose_answer_breaks_off_in_tls_is_not_sent_twice(api, cluster, monkeypatch):
    api.on(f"POST {LEASES}", 201)
    cluster.identity()
    read = HTTPConnection.getresponse

    def break_off(connection):
        read(connection).close()
        raise ssl.SSLError("bad record mac")

    monkeypatch.setattr(HTTPConnection, "getresponse", break_off)
    with pytest.raises(CloudError):
        cluster.send("POST", LEASES, {})

    assert len(api.got(f"POST {LEASES}")) == 1


def test_a_list_is_read_over_all_its_pages(api, cluster):
    api.on(NODES, page("a", **{"continue": "next"}), page("b"))
    assert list(cluster.nodes()) == ["a", "b"]
    assert [each.query.get("continue") for each in api.requests] == [None, "next"]


@pytest.mark.parametrize("earlier", [[], [page("a", **{"continue": "next"})]])
def test_a_404_on_a_list_is_no_empty_list(api, cluster, earlier):
    api.on(NODES, *earlier, 404)
    with pytest.raises(CloudError, match="404 Not Found to GET /api/v1/nodes"):
        cluster.nodes()
    assert cluster.node("a") is None


def test_marking_a_node_names_its_uid_and_removes_only_other_marks_of_ours(api, cluster):
    ours = {"novapool/fleet": "f", "pool.novapool/f": "gpu"}
    labels = ours | {"pool.novapool/gone": "default", "rack": "9"}
    held = node("a", labels=labels, annotations={"novapool/compute-id": "1", "note": "theirs"})
    api.on("PATCH /api/v1/nodes/a", held, node("a", labels=ours))

    marked = cluster.mark(LiveNode("a", True, {}, {}, uid="u"), "f", Entry("gpu", {}))

    applied, cleared = (each.body["metadata"] for each in api.requests)
    assert applied == {"name": "a", "uid": "u", "labels": ours, "annotations": {}}
    assert cleared == {
        "labels": {"pool.novapool/gone": None},
        "annotations": {"novapool/compute-id": None},
    }
    assert marked.entry("f") == Entry("gpu", {})


def test_a_record_reads_back_as_it_was_written_and_a_damaged_one_is_named(api, cluster):
    assert read_record(cluster, "novapool", "novapool") == Record()
    record = Record(Identity("s", "c"), "prod").beginning("text", "2027-01-01T00:00:00Z")
    api.on(f"PATCH {RECORD}", lambda asked: asked.body)
    write_record(cluster, PLAN.fleet, record)
    written = api.requests[-1].body
    api.on(f"GET {RECORD}", written, written | {"binaryData": {}})

    assert read_record(cluster, "novapool", "novapool") == record
    with pytest.raises(CloudError, match="novapool-record in novapool is damaged"):
        read_record(cluster, "novapool", "novapool")
