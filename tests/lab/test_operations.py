"""`discover`, `status`, `drain` and `rollout` against the real APIs. The tests run in order.

The lab runs no containers, so `Libvirts` answers in place of the pods; tests/nodes has real ones.
"""

import json
import os
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from lab.waiting import wait_until
from novapool.cli.main import app
from novapool.cloud import libvirt_pods
from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import KubernetesConnection, OpenStackConnection
from novapool.cloud.nova import Nova
from novapool.fleet import load_fleet
from novapool.operations import lock
from novapool.snapshot import ROLLING, readings
from tests.cloud.hosts import domain, virsh
from tests.fleets import host as example

HOSTS = ("ops-1", "ops-2", "ops-3", "ops-4")


class Libvirts:
    def __init__(self, cloud):
        self.cloud = cloud
        self.hosts = dict.fromkeys(HOSTS, virsh())
        self.models = {}

    def execute(self, cluster, container, command, seconds):
        pod = cluster.get(f"/api/v1/namespaces/{container.namespace}/pods/{container.pod}")
        node = pod["spec"]["nodeName"]
        if command[-1] == readings.HOST_SCRIPT:
            return self.hosts[node]
        if command[-1] == readings.CERTIFICATE_SCRIPT:
            return ""
        if pod["spec"]["containers"][0]["image"].endswith("kills-guests"):
            return ""
        servers = self.cloud.compute.servers(all_projects=True, compute_host=node)
        ids = [each.id for each in servers if each.power_state in (1, 3)]
        return "".join(domain(each, self.models.get(each, "Nehalem")) for each in ids)


class Operator:
    def __init__(self, stack):
        self.stack, self.live, self.compute = stack, stack.live, stack.live.cloud.compute
        self.libvirts = Libvirts(stack.lab.openstack())

    def run(self, *arguments, code=0):
        """The command's JSON, and under `rules` the hosts of its findings."""
        found = json.loads(self.text(*arguments, "--json", code=code).stdout)
        found["rules"] = {}
        for finding in found["findings"]:
            found["rules"].setdefault(finding["rule"], []).extend(finding["hosts"])
        return found

    def text(self, *arguments, code=0):
        arguments = [*arguments, str(self.stack.fleet_file)]
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done

    def outdate(self, tag):
        self.live.kubectl("set", "image", "daemonset/ops-libvirt", f"libvirt=libvirt:{tag}")

    def images(self):
        pods = self.live.objects("pods", "-l", "novapool/component=libvirt")
        return {p["spec"]["nodeName"]: p["spec"]["containers"][0]["image"][8:] for p in pods}

    def disabled(self):
        services = self.compute.services(binary="nova-compute")
        ours = (each for each in services if each.host in HOSTS)
        return {each.host: each.disabled_reason for each in ours if each.status == "disabled"}

    def set_service(self, host, **body):
        (service,) = self.compute.services(host=host, binary="nova-compute")
        assert self.compute.put(f"/os-services/{service.id}", json=body, microversion="2.53").ok

    def act(self, server, action, status, body=None):
        assert self.compute.post(f"/servers/{server.id}/action", json={action: body}).ok

        def settled():
            now = self.compute.get_server(server.id)
            return (now.status, now.task_state) == (status, None)

        wait_until(settled, f"the server to be {status}", 90)

    def host_of(self, server):
        return self.compute.get_server(server.id).compute_host

    @contextmanager
    def changing_nothing(self):
        def state():
            migrations = self.compute.get("/os-migrations").json()
            return self.live.pods(), self.disabled(), migrations, self.live.named("leases")

        before = state()
        yield
        assert state() == before


@pytest.fixture(scope="module")
def operator(new_stack, lab):
    keys = {"zones": {"by": "cpu"}, "discovery": {"selector": {"role": "ops"}}}
    keys["libvirt"] = {"qemu_certificate": "node"}  # For the host with someone else's pods.
    stack = new_stack("ops").declare("hosts.yaml", {"vcpu_type": "Nehalem"}, **keys).init()
    lab.add_nodes(HOSTS, {"role": "ops"})
    lab.add_nodes(["ops-control"])
    operator = Operator(stack)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", stack.environment)
        patch.setattr(libvirt_pods, "execute", operator.libvirts.execute)
        yield operator


@pytest.fixture
def server(operator):
    """A server on ops-1. Afterwards it is gone, and the hosts are as they were."""
    with operator.live.server(host="ops-1") as server:
        yield server
    operator.libvirts.hosts = dict.fromkeys(HOSTS, virsh())
    for host in operator.disabled():
        operator.set_service(host, status="enabled")


def test_an_empty_cluster_is_deployed_in_two_rounds(operator, lab):
    stack = operator.stack

    assert operator.run("discover")["sources"] == dict.fromkeys(HOSTS, "none")
    assert "is not deployed" in operator.text("status", code=2).stderr
    stack.up()
    assert operator.live.running() == {host: ["libvirt"] for host in HOSTS}
    assert set(operator.run("status")["stale"]) == set(HOSTS)

    assert operator.run("discover")["sources"] == dict.fromkeys(HOSTS, "libvirt")
    stack.up()
    assert operator.run("status")["unregistered"] == list(HOSTS)

    lab.register_computes(HOSTS)
    stack.up()
    assert list(operator.live.zones().values()) == [list(HOSTS)]
    assert operator.run("status")["findings"] == []
    with lab.pause("nova"):
        found = operator.run("discover")
    assert (list(found["rules"]), found["changed"]) == (["nova-unread"], {})
    # As the stack connects, in a process of its own, which gets no answer from any pod.
    output = stack.novapool("discover", "--stack", "ops")
    assert "they keep their old facts" in output
    assert "hosts.yaml is up to date" in output


def test_status_names_old_revisions_stale_facts_and_older_guests(operator, server):
    operator.outdate("1")
    operator.libvirts.hosts["ops-2"] = virsh(qemu="9.0.0", lacks="pku")
    operator.libvirts.models[server.id] = "Penryn"
    operator.set_service("ops-3", forced_down=True)

    with operator.changing_nothing():
        found = operator.run("status", code=1)
    operator.set_service("ops-3", forced_down=False)

    assert found["outdated"] == {"libvirt": list(HOSTS), "nova-compute": []}
    assert found["stale"] == {"ops-2": ["the CPU has lost pku", "QEMU 8.2.2 -> 9.0.0"]}
    (older,) = found["older_guests"]
    assert (older["server"], older["host"]) == (server.id, "ops-1")
    assert (older["cpu"], older["project"]) == ("Penryn instead of Nehalem", server.project_id)
    assert found["rules"]["service-down"] == ["ops-3"]


def test_drain_goes_by_what_the_hosts_and_the_guest_have_now_and_can_be_undone(operator, server):
    operator.libvirts.models[server.id] = "Skylake-Server-noTSX-IBRS"
    operator.libvirts.hosts |= {"ops-2": virsh("broadwell"), "ops-3": virsh(qemu="7.2.0")}
    operator.act(server, "pause", "PAUSED")

    with operator.changing_nothing():
        refusal = operator.text("drain", "ops-1", "--to", "ops-2", "--to", "ops-3", code=1).stdout
        planned = operator.run("drain", "ops-1", "--dry-run")
    assert "lacks AVX-512" in refusal
    assert "to the older 7.2.0" in refusal

    assert operator.run("drain", "ops-1")["moves"] == planned["moves"]
    assert (operator.host_of(server), list(operator.disabled())) == ("ops-4", ["ops-1"])
    assert operator.run("drain", "ops-1", "--undo")["service"] == "enabled"
    assert operator.disabled() == {}


def test_drain_refuses_what_it_could_not_finish(operator, server):
    def refused(*options):
        with operator.changing_nothing():
            return list(operator.run("drain", "ops-1", *options, code=1)["rules"])

    operator.set_service("ops-1", forced_down=True)
    assert refused() == ["host-down"]
    operator.set_service("ops-1", forced_down=False)

    operator.act(server, "os-resetState", "ERROR", {"state": "error"})
    assert refused("--leave-stopped") == ["server-immovable"]
    operator.act(server, "os-resetState", "ACTIVE", {"state": "active"})

    operator.act(server, "os-stop", "SHUTOFF")
    assert refused() == ["servers-stay"]
    assert operator.run("drain", "ops-1", "--leave-stopped")["rules"] == {"servers-stay": ["ops-1"]}
    assert operator.host_of(server) == "ops-1"
    assert "called ops-control" in operator.text("drain", "ops-control", code=2).stderr


def test_drain_does_not_overrule_the_scheduler(operator, server):
    compute = operator.compute
    with ExitStack() as cleanup:
        aggregate = compute.create_aggregate(name="tied-by-ops")
        cleanup.callback(compute.delete_aggregate, aggregate)
        compute.set_aggregate_metadata(aggregate, {"tied": "yes"})
        for host in ("ops-2", "ops-4"):
            compute.add_host_to_aggregate(aggregate, host)
            cleanup.callback(compute.remove_host_from_aggregate, aggregate, host)
        flavor = compute.create_flavor(name="tied-by-ops", vcpus=1, ram=128, disk=1)
        cleanup.callback(compute.delete_flavor, flavor)
        # Only Nova reads the operator, so the plan cannot foresee the refusal.
        specs = {"aggregate_instance_extra_specs:tied": "s== yes"}
        compute.create_flavor_extra_specs(flavor, specs)
        tied = cleanup.enter_context(operator.live.server(flavor.name, "ops-2"))

        assert (
            "migration-refused" in operator.run("drain", "ops-2", "--to", "ops-3", code=1)["rules"]
        )
        assert operator.host_of(tied) == "ops-2"

        assert "Nova refused ops-3" in operator.text("drain", "ops-2").stderr
        assert operator.host_of(tied) == "ops-4"


def test_every_page_of_novas_lists_is_read(operator, server):
    for host in ("ops-2", "ops-1"):
        assert operator.live.live_migrate(server, host) == ("completed", host)
    nova = Nova(OpenStackConnection())
    for key, path in (("hypervisors", "/os-hypervisors/detail"), ("migrations", "/os-migrations")):
        whole = [each["id"] for each in nova._listed(path, key)]
        assert len(whole) >= 2
        pages = nova._listed(path, key, limit=str(len(whole) // 2))
        assert sorted(each["id"] for each in pages) == sorted(whole)


def test_drain_serves_the_guard_although_the_file_has_changed(operator, server):
    stack = operator.stack
    defaults = stack.data["defaults"] | {"images": {"backend": "lvm"}}
    pools = {"raw": {"match": {"disk": "raw"}, "images": {"backend": "raw"}}}

    with edited(stack, hosts={"ops-2": example(disk="raw")}, pools=pools, defaults=defaults):
        operator.run("drain", "ops-1", "--to", "ops-2")

    assert operator.host_of(server) == "ops-2"


def test_a_host_whose_pods_are_someone_elses_takes_guests_and_is_not_rolled(operator, server, lab):
    stack = operator.stack
    lab.add_nodes(["ops-helm"])
    lab.register_computes(["ops-helm"])
    (zone,) = (a for a in operator.live.raw_aggregates().values() if a["availability_zone"])
    operator.compute.add_host_to_aggregate(zone["id"], "ops-helm")
    hosts = {name: example() for name in (*HOSTS, "ops-helm")}

    with edited(stack, hosts=hosts, manage_pods=HOSTS):
        assert (
            "no libvirt pod" in operator.text("drain", "ops-1", "--to", "ops-helm", code=1).stdout
        )
        operator.run("drain", "ops-1", "--to", "ops-helm", "--no-exec")
        assert operator.host_of(server) == "ops-helm"
        assert operator.run("rollout", "--host", "ops-helm")["waves"] == []
        operator.run("drain", "ops-helm", "--no-exec")

    operator.compute.remove_host_from_aggregate(zone["id"], "ops-helm")


@contextmanager
def edited(stack, **keys):
    """A fleet file that is not deployed."""
    deployed = stack.fleet_file.read_text()
    stack.fleet_file.write_text(json.dumps(stack.data | keys))
    try:
        yield
    finally:
        stack.fleet_file.write_text(deployed)


def test_a_rollout_goes_in_waves_past_dead_and_migrating_hosts(operator, server, lab, monkeypatch):
    operator.outdate("2")
    with operator.changing_nothing():
        planned = operator.run("rollout", "--per-zone", "50%", "--dry-run")
    assert planned["waves"] == [["ops-2"], ["ops-3", "ops-4"], ["ops-1"]]

    with in_flight(operator, server, monkeypatch):
        lab.set_node_ready("ops-4", False)
        found = operator.run("rollout", "--per-zone", "2")
        lab.set_node_ready("ops-4", True)

    assert (found["done"], found["remaining"]) == (["ops-3"], ["ops-1", "ops-2", "ops-4"])
    assert "migration is in flight" in found["skipped"]["ops-2"]
    assert [host for host, tag in operator.images().items() if tag == "2"] == ["ops-3"]
    assert operator.run("rollout", "--limit", "1")["done"] == ["ops-2"]
    assert operator.run("rollout")["waves"] == [["ops-4"], ["ops-1"]]
    assert set(operator.images().values()) == {"2"}
    assert (operator.host_of(server), operator.disabled()) == ("ops-1", {})


@contextmanager
def in_flight(operator, server, monkeypatch):
    """The fake driver ends a migration at once, so this is how Nova would list a running one."""
    read = Nova._get

    def get(self, service, path, **query):
        found = read(self, service, path, **query)
        if path == "/os-migrations" and query.get("status", "running") == "running":
            ends = {"source_compute": "ops-1", "dest_compute": "ops-2", "status": "running"}
            found["migrations"].append(
                {"id": 0, "instance_uuid": server.id, "created_at": "2020-01-01T00:00:00", **ends}
            )
        return found

    with monkeypatch.context() as patch:
        patch.setattr(Nova, "_get", get)
        # A record that has outlived its migration holds nothing up.
        assert "migration-in-flight" not in operator.run("status")["rules"]
        send = Nova.server
        patch.setattr(Nova, "server", lambda *a: replace(send(*a), task="migrating"))
        yield


def test_a_rollout_stops_at_a_bad_image_and_does_not_get_past_it(operator, server):
    operator.outdate("never-ready")

    for _ in range(2):
        found = operator.run("rollout", "--drain", "--timeout", "1", code=1)
        assert found["rules"] == {"pod-unready": ["ops-2"], "rollout-unfinished": ["ops-2"]}
        assert list(operator.images().values()).count("2") == 3
        assert operator.disabled() == {"ops-2": ROLLING}

    operator.outdate("2")
    assert operator.run("rollout", code=1)["rules"] == {"rollout-refused": ["ops-2"]}
    assert operator.run("rollout", "--drain")["done"] == ["ops-2"]
    assert (set(operator.images().values()), operator.disabled()) == ({"2"}, {})


def test_a_rollout_stops_when_guests_do_not_outlive_their_pod(operator, server):
    operator.outdate("kills-guests")

    found = operator.run("rollout", "--canary", "ops-1", code=1)

    assert found["rules"] == {"guest-image-older": ["ops-1"], "guests-lost": ["ops-1"]}
    assert list(operator.images().values()).count("2") == 3
    operator.outdate("2")
    assert operator.run("rollout", code=1)["rules"] == {"rollout-refused": ["ops-1"]}
    operator.run("drain", "ops-1", "--undo")
    operator.run("rollout")


def test_a_draining_rollout_leaves_each_service_as_it_found_it(operator, server):
    operator.outdate("3")
    operator.set_service("ops-3", status="disabled", disabled_reason="bad DIMM")
    operator.set_service("ops-4", status="disabled")
    operator.libvirts.hosts["ops-2"] = virsh("milan")

    with operator.changing_nothing():
        found = operator.run("rollout", "--drain", code=1)
        assert operator.run("drain", "ops-3", "--undo")["service"] == "disabled"
    assert found["rules"] == {"no-destination": ["ops-1"], "rollout-refused": ["ops-1"]}
    assert "cross-vendor" in found["findings"][0]["message"]

    # ops-2 has the only room for the guest, so the two never go together.
    operator.libvirts.hosts["ops-2"] = virsh()
    found = operator.run("rollout", "--drain", "--per-zone", "100%", "--canary", "ops-3")

    assert found["waves"] == [["ops-3"], ["ops-2", "ops-4"], ["ops-1"]]
    assert (operator.host_of(server), set(operator.images().values())) == ("ops-2", {"3"})
    assert operator.disabled() == {"ops-3": "bad DIMM", "ops-4": None}


def test_a_pool_that_updates_on_delete_gets_its_new_nova_compute(operator):
    with operator.stack.edit() as fleet:
        fleet["defaults"] |= {"rollout": {"strategy": "OnDelete"}, "machine_type": "q35"}
    operator.live.kubectl("delete", "daemonset", "ops-libvirt")
    operator.stack.up()
    before = operator.live.pods()

    operator.run("rollout", "--per-zone", "4", "--exclude", "ops-4", "--no-exec")

    for host, pods in operator.live.pods().items():
        changed = [name for name in pods if pods[name] != before[host][name]]
        assert changed == ([] if host == "ops-4" else ["nova-compute-default"])


def test_one_run_at_a_time_and_a_dead_ones_lock_passes_on(operator, monkeypatch):
    monkeypatch.setattr(lock, "_SECONDS", 6)
    monkeypatch.setattr(lock, "_RENEWAL_SECONDS", 0.2)
    first = lock.Lock.of(Cluster(KubernetesConnection()), load_fleet(operator.stack.fleet_file))
    first.acquire("a rollout", print)

    for command in (["rollout"], ["drain", "ops-1"]):
        assert "because a rollout by " in operator.text(*command, code=1).stdout
    assert (operator.disabled(), operator.run("status")["outdated"]["nova-compute"]) == (
        {},
        ["ops-4"],
    )

    with first._turn:  # As in a laptop that is asleep.
        assert operator.run("rollout")["done"] == ["ops-4"]
    with pytest.raises(lock.Locked):
        first.confirm()
