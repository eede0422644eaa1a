"""What a plain `up` does to hosts with servers. Each test leaves the fleet as it found it."""

import base64
import copy
import json
import re
import sqlite3
from contextlib import ExitStack, closing, contextmanager

import pytest

from lab.waiting import wait_until
from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import KubernetesConnection
from novapool.operations.lock import Lock
from tests.fleets import SECRETS, host
from tests.lab.stack import reported

pytestmark = pytest.mark.engine

HOSTS = [f"saf-{number}" for number in (1, 2, 3)]
KEY, WRONG_KEY = ("AQ" + letter * 36 + "==" for letter in "AB")
CEPH = {"fsid": "0d6c1f2a-7b11-4b57-9d55-6f1c0c3e8f0a", "monitors": ["192.0.2.10"]}


@pytest.fixture(scope="module")
def stack(new_stack):
    pools = {"rbd": {"match": {"disks": "ceph"}, "images": {"backend": "ceph", "ceph": CEPH}}}
    hosts = {name: host(disks="ceph", room="saf") for name in HOSTS}
    zones = {"by": "label", "label": "room"}
    stack = new_stack("saf").declare(hosts, {"vtpm": {"enabled": True}}, pools=pools, zones=zones)
    stack.init(SECRETS | {"ceph_key": KEY}).provide_hosts(record_only=False).up()
    with ExitStack() as servers:
        for name in HOSTS:
            servers.enter_context(stack.live.server(host=name))
        yield stack


@contextmanager
def trying(stack):
    """Yields the fleet to edit, which `stack.edit` then saves. The file is restored afterwards."""
    before = copy.deepcopy(stack.data)
    try:
        yield stack.edit()
    finally:
        stack.data = before
        with stack.edit():
            pass


def disabled(stack):
    services = stack.live.cloud.compute.services(binary="nova-compute")
    return [s.host for s in services if s.host.startswith("saf-") and s.status == "disabled"]


def down(stack):
    pods = stack.live.objects("pods")
    return [pod["spec"]["nodeName"] for pod in pods if pod["status"]["phase"] != "Running"]


@contextmanager
def cell_down(lab):
    """Nova answers for a cell whose queries fail as for one that it cannot reach."""
    path = lab.directory / "openstack" / "cell1.db"
    with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as cell:
        for table in ("services", "instances"):
            cell.execute(f"ALTER TABLE {table} RENAME TO {table}_away")
        try:
            yield
        finally:
            for table in ("services", "instances"):
                cell.execute(f"ALTER TABLE {table}_away RENAME TO {table}")


def test_a_dead_cell_lets_no_backend_change_through(stack):
    with trying(stack) as edit, cell_down(stack.lab):
        with edit as fleet:
            fleet["hosts"]["saf-1"]["labels"]["disks"] = "local"
        assert reported(stack.up(succeeds=False), "guard-backend") == {"saf-1"}


def test_a_node_that_is_made_again_lets_no_backend_change_through(stack):
    with trying(stack) as edit:
        with edit as fleet:
            fleet["hosts"]["saf-1"]["labels"]["disks"] = "local"
        stack.lab.remove_node("saf-1")
        stack.lab.add_nodes(["saf-1"])
        assert reported(stack.up(succeeds=False), "guard-backend") == {"saf-1"}
    stack.up()
    assert stack.live.running()["saf-1"] == ["libvirt", "nova-compute-rbd"]


def move_to_a_new_pool(edit, **settings):
    with edit as fleet:
        old = fleet["pools"]["rbd"]
        fleet["pools"] = {"new": old | settings, "rbd": old | {"match": {"no": "host"}}}
        fleet["timeouts"]["rollout"] = 4


def test_a_target_that_moves_hosts_without_their_new_pool_fails_and_stops_no_pod(stack):
    before = stack.live.pods()
    with trying(stack) as edit:
        move_to_a_new_pool(edit)
        steps = json.loads(stack.preview("--json"))["steps"]
        hosts = (step["urn"] for step in steps if re.search(r"-hosts-|NodePatch::", step["urn"]))
        stack.up(*(f"--target={urn}" for urn in hosts), succeeds=False)
    assert stack.live.pods() == before


def test_a_move_to_a_bad_pool_takes_one_host_down_and_can_be_reverted(stack):
    before = stack.live.pods()
    with trying(stack) as edit:
        move_to_a_new_pool(edit, nova_compute_image="localhost/never-ready:1")
        said = stack.up(succeeds=False)
        assert down(stack) == ["saf-1"]
        assert (disabled(stack), "ImagePullBackOff" in said) == (["saf-1"], True)
    stack.up()
    assert down(stack) == disabled(stack) == []
    assert [node for node, pods in stack.live.pods().items() if pods != before[node]] == ["saf-1"]
    assert stack.live.aggregates()["pool-rbd"] == HOSTS


def keys_in_pods(stack):
    secrets, found = stack.live.named("secrets"), {}
    for pod in stack.live.objects("pods", "-l", "novapool/component=nova-compute"):
        (name,) = (v["secret"]["secretName"] for v in pod["spec"]["volumes"] if "secret" in v)
        (key,) = (text for file, text in secrets[name]["data"].items() if file.endswith(".key"))
        found[pod["spec"]["nodeName"]] = base64.b64decode(key).decode()
    return found


def test_a_pasted_keyring_line_is_refused(stack):
    try:
        stack.pulumi("config", "set", "--secret", "ceph_key", f"key = {KEY}")
        assert "ceph_key" in stack.up(succeeds=False)
    finally:
        stack.pulumi("config", "set", "--secret", "ceph_key", KEY)


def test_a_wrong_key_reaches_no_pod_but_the_canary(stack):
    try:
        stack.pulumi("config", "set", "--secret", "ceph_key", WRONG_KEY)
        with trying(stack) as edit:
            with edit as fleet:
                # The lab's pods read no key, so an image stands in for its refusal.
                fleet["defaults"]["nova_compute_image"] = "localhost/never-starts:1"
                fleet["timeouts"]["rollout"] = 4
            stack.up(succeeds=False)
        stack.live.kubectl("delete", "pod", "--field-selector=spec.nodeName=saf-3")
        wait_until(lambda: len(stack.live.pods().get("saf-3", ())) == 2, "its new pods")
        assert keys_in_pods(stack) == {"saf-1": WRONG_KEY, "saf-2": KEY, "saf-3": KEY}
    finally:
        stack.pulumi("config", "set", "--secret", "ceph_key", KEY)
    stack.up()
    assert keys_in_pods(stack) == dict.fromkeys(HOSTS, KEY)
    assert [name for name in stack.live.named("secrets") if "rbd" in name] == [
        "saf-nova-compute-rbd"
    ]


def test_the_program_names_what_impact_finds(stack):
    with trying(stack) as edit:
        with edit as fleet:
            del fleet["defaults"]["vtpm"]
        assert reported(stack.preview(), "feature-change") == set(HOSTS)


def test_up_stays_out_of_a_drain(stack):
    lock = Lock(
        Cluster(KubernetesConnection(kubeconfig=str(stack.lab.kubeconfig))),
        "saf",
        stack.live.namespace,
    )
    before = stack.live.pods()
    with trying(stack) as edit:
        with edit as fleet:
            del fleet["defaults"]["vtpm"]
        lock.acquire("the drain of saf-1", print)
        try:
            assert "the drain of saf-1" in stack.up(succeeds=False)
            assert "the drain of saf-1" in stack.novapool("recover", "saf", "--yes", succeeds=False)
        finally:
            lock.release()
    assert stack.live.pods() == before


def test_a_host_that_the_state_has_forgotten_loses_its_pods(stack, tmp_path):
    """As after a kill between a change and the state's next checkpoint."""
    stack.lab.add_nodes(["saf-6"])
    stack.pulumi("stack", "export", f"--file={tmp_path / 'before.json'}")
    with trying(stack) as edit:
        with edit as fleet:
            fleet["hosts"]["saf-6"] = host(disks="ceph", room="saf")
        stack.up()
    assert "saf-6" in stack.live.pods()
    stack.pulumi("stack", "import", f"--file={tmp_path / 'before.json'}")

    stack.up()

    wait_until(lambda: "saf-6" not in stack.live.pods(), "the pods to go", 30)
    assert stack.live.marks("saf-6") == {}


def test_a_new_host_is_disabled_until_it_is_in_its_zone_also_across_a_kill(stack):
    live = stack.live
    stack.lab.add_nodes(["saf-4", "saf-5"])
    with trying(stack) as edit:
        with edit as fleet:
            fleet["hosts"] |= {name: host(room="saf") for name in ("saf-4", "saf-5")}
            fleet["timeouts"]["registration"] = 300
        with stack.killed_up():
            wait_until(lambda: "saf-4" in live.pods(), "the new pods", 180)
            stack.lab.register_computes(["saf-4"])
            wait_until(lambda: disabled(stack) == ["saf-4"], "it to be disabled", 30)
        stack.novapool("recover", "saf", "--yes")

        with stack.edit() as fleet:
            del fleet["hosts"]["saf-5"]
        stack.up()
        assert (disabled(stack), live.zones()) == ([], {"saf": [*HOSTS, "saf-4"]})
        wait_until(lambda: "saf-5" not in live.pods(), "the pods to go", 30)
