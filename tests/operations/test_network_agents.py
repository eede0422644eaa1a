"""Hosts on which Neutron would bind no port: how they are found, and what becomes of them."""

import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from keystoneauth1 import access, session
from keystoneauth1.adapter import Adapter
from keystoneauth1.identity.access import AccessInfoPlugin

from novapool.cloud.connections import CloudError
from novapool.cloud.neutron import read_agents
from novapool.operations import services
from novapool.operations.leave import undo
from novapool.rules import network
from novapool.snapshot import DRAINED, NO_AGENT
from novapool.snapshot.agents import Agent, NetworkAgents
from tests.cloud.site import Cloud
from tests.fleets import plan_of
from tests.plan.hardware import running

OVN, GATEWAY, OVS = "OVN Controller agent", "OVN Controller Gateway agent", "Open vSwitch agent"
SRIOV, BRIDGE = "NIC Switch agent", "Linux bridge agent"
OTHERS = [Agent(f"network-{number}", GATEWAY, True) for number in range(3)]


@pytest.mark.parametrize(
    ("own", "found"),
    [
        *(([("a", kind, True)], None) for kind in (OVN, GATEWAY, OVS, BRIDGE, SRIOV)),
        ([("a", OVS, False), ("a", OVN, True)], None),
        ([("a", OVN, True), ("a.example.net", OVN, False)], None),
        ([], "absent"),
        ([("aa", OVN, True)], "absent"),
        ([("a", k, True) for k in ("DHCP agent", "L3 agent", "OVN Metadata agent")], "absent"),
        ([("a", OVN, False)], "dead"),
        ([("a", OVN, False), ("a", SRIOV, True)], "dead"),
        ([("A", OVN, True)], "A"),
        ([("a.example.net", OVN, True), ("a", SRIOV, True)], "a.example.net"),
        ([("a.example.net", OVN, True), ("a", OVN, False)], "a.example.net"),
    ],
)
def test_only_a_live_layer_2_agent_of_exactly_that_name_counts(own, found):
    fault = NetworkAgents([*OTHERS, *(Agent(*each) for each in own)]).fault("a")

    assert (fault and (fault.near_miss or fault.cause)) == found


@pytest.mark.parametrize("kinds", [(), ("DHCP agent", SRIOV)])
def test_a_backend_without_agents_needs_none(kinds):
    assert NetworkAgents(Agent("other", kind, True) for kind in kinds).fault("a") is None


def test_a_pool_without_open_vswitch_is_judged_by_other_switches_only():
    plan = plan_of({"a": running("icelake")}, {"network_agent": {"ovsdb": "none"}})

    assert NetworkAgents(OTHERS).fault_in(plan, "default", "a") is None
    assert NetworkAgents([Agent("b", BRIDGE, True)]).fault_in(plan, "default", "a")


class Neutron(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.asked.append(url.path)
        status, body = self.server.answers[parse_qs(url.query).get("marker", [None])[0]]
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def neutron():
    server = HTTPServer(("127.0.0.1", 0), Neutron)
    server.asked = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def read(server, interface="public", path=""):
    catalog = [{"type": "compute", "endpoints": []}]
    token = {"token": {"catalog": catalog, "expires_at": "2999-01-01T00:00:00Z"}}
    if interface:
        url = f"http://127.0.0.1:{server.server_port}{path}"
        catalog.append({"type": "network", "endpoints": [{"interface": interface, "url": url}]})
    login = session.Session(AccessInfoPlugin(access.create(body=token, auth_token="token")))
    adapter = Adapter(login, service_type="network", interface="public")
    return read_agents(adapter)


def page(*hosts, more=False):
    agents = [{"id": each, "host": each, "agent_type": OVN, "alive": True} for each in hosts]
    return 200, {"agents": agents, "agents_links": [{"rel": "next"}] if more else []}


@pytest.mark.parametrize("path", ["", "/", "/v2.0/"])
def test_one_request_reads_all_agents(neutron, path):
    neutron.answers = {None: page("a", "b")}

    agents = read(neutron, path=path)

    assert [bool(agents.fault(host)) for host in "abc"] == [False, False, True]
    assert neutron.asked == ["/v2.0/agents"]


def test_a_neutron_that_limits_its_pages_is_read_to_the_end(neutron):
    neutron.answers = {None: page("a", more=True), "a": page("b", more=True), "b": page()}
    assert [bool(read(neutron).fault(host)) for host in "abc"] == [False, False, True]

    neutron.answers["a"] = 404, {}
    assert read(neutron).unread


@pytest.mark.parametrize(
    ("interface", "answer", "unread"),
    [
        (None, None, False),
        ("public", (404, {}), False),
        ("public", page(), False),
        ("internal", page("a"), True),
        ("public", (403, {}), True),
        ("public", (503, {}), True),
        ("public", (200, "a proxy's page"), True),
    ],
)
def test_no_neutron_is_fine_and_an_unread_one_is_not(neutron, interface, answer, unread):
    neutron.answers = {None: answer}

    agents = read(neutron, interface)

    assert agents.fault("a") is None
    assert [each.rule for each in network.unread(agents.unread)] == ["network-unread"] * unread


@pytest.fixture
def cloud(monkeypatch):
    """Neutron knows `b` by its qualified name."""
    cloud = Cloud()
    cloud.network = agents_of("a", "b.example.net")
    monkeypatch.setattr(services, "read_agents", lambda _: cloud.network)
    return cloud


def agents_of(*hosts, dead=()):
    return NetworkAgents([Agent(each, OVN, each not in dead) for each in hosts])


def gated(cloud, dry=False, **keys):
    plan = plan_of(dict.fromkeys("ab", running("icelake")), **keys)
    if dry:
        return services.foresee_gate(plan, cloud, "ab", cloud.services)
    return services.gate_hosts(plan, cloud, "ab")


def disabled(cloud):
    return {name: each.reason for name, each in cloud.services.items() if not each.enabled}


def test_up_disables_such_a_host_until_it_has_its_agent(cloud):
    assert gated(cloud, dry=True)[0].hosts == ("b",)
    assert disabled(cloud) == {}

    (finding,) = gated(cloud)
    assert (finding.severity, finding.hosts, disabled(cloud)) == (
        "warning",
        ("b",),
        {"b": NO_AGENT},
    )
    assert "b.example.net for b" in finding.message
    assert "external_ids:hostname" in finding.remedy
    assert "hosts.NAME.service" in finding.remedy

    cloud.network = NetworkAgents(unread="it is away")
    assert [each.rule for each in gated(cloud)] == ["network-unread"]
    assert disabled(cloud) == {"b": NO_AGENT}

    cloud.network = agents_of("a", "b")
    assert [each.severity for each in gated(cloud)] == ["info"]
    assert (disabled(cloud), gated(cloud)) == ({}, [])


def test_a_service_that_cannot_be_disabled_fails_the_gate(cloud):
    def refuse(*_):
        raise CloudError("timed out")

    cloud.disable = refuse
    with pytest.raises(CloudError):
        gated(cloud)


def test_up_leaves_alone_what_is_someone_elses(cloud):
    assert gated(cloud, manage_pods="none")[0].hosts == ("b",)
    assert disabled(cloud) == {}

    cloud.disable(cloud.services["b"], "a new disk")
    gated(cloud)
    cloud.network = agents_of("a", "b")
    gated(cloud)
    assert disabled(cloud) == {"b": "a new disk"}


def test_a_dead_agent_disables_its_host_but_an_outage_disables_none(cloud):
    cloud.network = agents_of("a", "b", dead="ab")
    assert (gated(cloud)[0].hosts, disabled(cloud)) == (("a", "b"), {})

    cloud.network = agents_of("a", "b", dead="b")
    cloud.services["b"] = replace(cloud.services["b"], up=False)
    assert (gated(cloud)[0].hosts, disabled(cloud)) == (("b",), {})

    cloud.services["b"] = replace(cloud.services["b"], up=True)
    assert (gated(cloud)[0].hosts, disabled(cloud)) == (("b",), {"b": NO_AGENT})


def test_up_does_not_enable_a_host_that_was_drained_meanwhile(cloud):
    gated(cloud)
    cloud.drain("b")
    cloud.network = agents_of("a", "b")
    gated(cloud)

    assert disabled(cloud) == {"b": DRAINED}


def test_undoing_a_drain_does_not_offer_such_a_host_to_the_scheduler(cloud):
    cloud.drain("b")

    run = cloud.run(lambda run: undo(run, ["b"]))

    assert ([each.rule for each in run.findings], disabled(cloud)) == (
        ["network-agent"],
        {"b": NO_AGENT},
    )


def test_drain_sends_no_guest_there(cloud):
    (finding,) = cloud.drain().findings

    assert (finding.rule, cloud.qemu_on, disabled(cloud)) == ("no-destination", "a", {})
    assert "b.example.net" in finding.message


def test_drain_goes_without_neutron_only_when_told_to(cloud):
    cloud.network = NetworkAgents(unread="it is away")

    assert cloud.drain().failed.is_set()
    assert (cloud.qemu_on, disabled(cloud)) == ("a", {})

    assert not cloud.drain(accepted=["network-unread"]).failed.is_set()
    assert cloud.qemu_on == "b"


def test_status_takes_it_for_an_error(cloud):
    errors = [each for each in cloud.status(None).findings if each.severity == "error"]
    assert [(each.rule, each.hosts) for each in errors] == [("network-agent", ("b",))]

    cloud.network = NetworkAgents(unread="it is away")
    assert "network-unread" in [each.rule for each in cloud.status(None).findings]
