"""Nova's way to Open vSwitch, in a network of the test's own."""

import json
import os
import pwd
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from novapool.node import layout, neutron, ovsdb
from novapool.render import render_pool
from tests.node.sandbox import wait_until
from tests.render.fleets import SMALL, plan_of, sections

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="only root can change users")

SOCKET = "/run/openvswitch/db.sock"
OVN = {"Open_vSwitch": [{"external_ids": ["map", [["ovn-remote", "tcp:192.0.2.1:6642"]]]}]}
ML2_OVS = {"Port": [{"name": "br-int"}, {"name": "patch-tun"}]}


class Node:
    def __init__(self, box):
        self.box = box
        box.root.chmod(0o755)
        script = "PATH=$PATH:/sbin:/usr/sbin; ip link set lo up; echo up >&2; exec sleep 600"
        holder = box.start(["unshare", "-n", "sh", "-ec", script], "/network.log")
        wait_until(lambda: box.read("/network.log"))
        if box.read("/network.log") != "up\n":
            pytest.skip("this machine allows no network namespaces")
        self.enter = ["nsenter", "-t", str(holder.pid), "-n"]

    def install(self, settings=None, expects="False"):
        plan = plan_of(SMALL, {f"defaults/{k}": v for k, v in (settings or {}).items()})
        self.box.install(render_pool(plan, "default"))
        self.box.keep_steps("host_lock", "switch", "switch_probe", "launch")
        self.box.path(layout.STATE).mkdir(parents=True)
        self.box.program("nova-compute", "exec sleep 600")
        self.neutron(expects)

    def neutron(self, expects):
        answer = f"from .pod import NotYet\ndef expects_switch(_):\n    return {expects}\n"
        self.box.write(f"{layout.FROZEN}/neutron.py", answer.replace("return raise", "raise"))

    def switch(self, place=SOCKET, tables=None):
        where = place if place == "tcp" else str(self.box.path(place))
        program = [sys.executable, str(Path(__file__).with_name("ovsdb_server.py"))]
        command = [*self.enter, *program, where, json.dumps(tables or {})]
        process = self.box.start(command, "/switch.log")
        wait_until(lambda: "listening" in self.box.read("/switch.log"))
        return process

    def phase(self, name):
        return [*self.enter, *self.box.phase(name, user="nobody")]

    def start(self):
        nova = self.box.start(self.phase("start"), "/log")
        wait_until(lambda: self.box.path(layout.STARTED).exists() or nova.poll() is not None)
        assert nova.poll() is None, self.box.read("/log")
        return nova

    def passes(self, probe):
        return self.box.run(self.phase(probe)).returncode == 0

    def options(self):
        fragment = self.box.path(f"{layout.FRAGMENTS}/switch.conf")
        return sections(fragment.read_text())["os_vif_ovs"] if fragment.exists() else None


@pytest.fixture
def node(box):
    return Node(box)


def relay_of(nova):
    return int(Path(f"/proc/{nova.pid}/task/{nova.pid}/children").read_text())


def test_roots_socket_is_opened_to_nova_alone(node, box):
    node.install()
    node.switch()
    node.start()

    relay = box.path(layout.SWITCH_RELAY)
    assert node.options() == {"ovsdb_connection": f"unix:{relay}"}
    assert (relay.stat().st_uid, relay.stat().st_mode & 0o777) == (
        pwd.getpwnam("nobody").pw_uid,
        0o600,
    )
    assert box.path(SOCKET).stat().st_mode & 0o777 == 0o750


def test_the_relay_outlives_the_switch_but_not_nova_and_holds_no_lock(node, box):
    node.install()
    switch, nova = node.switch(), node.start()
    relay = relay_of(nova)
    held = [str(each.resolve()) for each in Path(f"/proc/{relay}/fd").iterdir()]
    assert str(box.path(layout.LOCK)) not in held

    with ovsdb.dial(node.options()["ovsdb_connection"]) as lasting:
        assert node.passes("ready")
        switch.kill()
        assert lasting.recv(1) == b""
    assert (node.passes("ready"), node.passes("alive")) == (False, True)
    node.switch()
    assert node.passes("ready")

    nova.kill()
    wait_until(lambda: not Path(f"/proc/{relay}/cwd").exists())


def test_a_lost_relay_restarts_the_container(node):
    node.install()
    node.switch()
    os.kill(relay_of(node.start()), signal.SIGKILL)
    wait_until(lambda: not node.passes("alive"))
    assert not node.passes("ready")


def test_a_switch_that_only_listens_on_tcp(node):
    node.install()
    node.switch("tcp")
    node.start()
    assert node.options() == {"ovsdb_connection": "tcp:127.0.0.1:6640"}


def test_a_socket_elsewhere(node, box):
    node.install({"network_agent": {"ovsdb": "unix:/var/run/ovs/db.sock"}})
    assert "unix:/run/ovs/db.sock: No such file" in box.refusal(node.phase("start"))
    node.switch("/run/ovs/db.sock")
    node.start()
    assert node.passes("ready")


@pytest.mark.parametrize(
    ("settings", "expects"), [({}, "False"), ({"network_agent": {"ovsdb": "none"}}, "True")]
)
def test_a_site_without_a_switch_starts(node, settings, expects):
    node.install(settings, expects)
    node.start()
    assert (node.options(), node.passes("ready")) == (None, True)


@pytest.mark.parametrize(
    ("trace", "expects", "reason"),
    [
        (SOCKET, "False", "start Open vSwitch on this node"),
        ("/run/openvswitch/unrelated", "True", "start Open vSwitch on this node"),
        (
            "/run/unrelated",
            "raise NotYet('down')",
            "Neutron cannot say whether it needs one (down)",
        ),
    ],
)
def test_a_switch_that_is_needed_fails_the_start(node, box, trace, expects, reason):
    node.install(expects=expects)
    box.write(trace)
    assert reason in box.refusal(node.phase("start"))


def test_neutrons_last_answer_stands_during_its_outage(node, box):
    node.install()
    box.program("nova-compute", "true")
    for expects, starts in (
        ("False", True),
        ("raise NotYet('down')", True),
        ("True", False),
        ("raise NotYet('down')", False),
    ):
        node.neutron(expects)
        assert node.passes("start") == starts, expects


def test_a_node_that_had_a_switch_waits_for_it_after_a_boot(node, box):
    node.install()
    box.program("nova-compute", "true")
    switch = node.switch()
    assert node.passes("start")
    switch.kill()
    box.path(SOCKET).unlink()
    assert "start Open vSwitch on this node" in box.refusal(node.phase("start"))


def test_a_switch_that_starts_after_nova_restarts_the_container(node):
    node.install()
    node.start()
    assert node.passes("alive")
    node.switch()
    assert (node.passes("ready"), node.passes("alive")) == (False, False)


def test_a_connection_in_nova_conf_is_tried_as_nova_and_kept(node, box):
    node.install({"nova_conf": {"os_vif_ovs": {"ovsdb_connection": f"unix:{SOCKET}"}}})
    node.switch()
    assert "Permission denied; remove [os_vif_ovs]" in box.refusal(node.phase("start"))
    subprocess.run(["chown", "nobody", box.path(SOCKET)], check=True)
    node.start()
    assert node.options() == {}
    assert f"ovsdb_connection = unix:{SOCKET}" in box.read(layout.NOVA_CONF)


@pytest.mark.parametrize(
    ("tables", "os_vif", "raw", "isolated"),
    [
        (ML2_OVS, "def _isolate_vif(", {}, True),
        ({"Controller": [{"target": "tcp:127.0.0.1:6633"}]}, "def _isolate_vif(", {}, True),
        (ML2_OVS | OVN, "def _isolate_vif(", {}, False),
        ({}, "def _isolate_vif(", {}, False),
        (ML2_OVS, "isolates ports that are in use", {}, False),
        (ML2_OVS, "def _isolate_vif(", {"isolate_vif": False}, False),
    ],
)
def test_new_ports_are_isolated_only_where_an_agent_frees_them(
    node, box, tables, os_vif, raw, isolated
):
    node.install({"nova_conf": {"os_vif_ovs": raw}})
    box.write("/lib/vif_plug_ovs/__init__.py")
    box.write("/lib/vif_plug_ovs/ovs.py", os_vif)
    node.switch(tables=tables)
    node.start()
    assert ("isolate_vif" in node.options()) == isolated


@pytest.mark.parametrize(
    ("agents", "expected"),
    [
        ([], False),
        ([("other", "Calico per-host agent (felix)", True)], False),
        ([("other", "OVN Controller Gateway agent", True)], True),
        ([("other", "Open vSwitch agent", True), ("own", "Metadata agent", True)], True),
        ([("other", "Open vSwitch agent", True), ("own", "Linux bridge agent", True)], False),
        ([("other", "Open vSwitch agent", True), ("own", "Linux bridge agent", False)], True),
        ([("other", "Open vSwitch agent", True), ("own", "NIC Switch agent", True)], False),
        ([("own", "Open vSwitch agent", False), ("own", "NIC Switch agent", True)], True),
    ],
)
def test_what_neutrons_agents_mean(agents, expected):
    listed = [dict(zip(("host", "agent_type", "alive"), each, strict=True)) for each in agents]
    assert neutron.needs_switch(listed, "own") == expected
