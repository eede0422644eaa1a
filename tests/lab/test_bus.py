"""The pod's start and probes against a real RabbitMQ, with Nova's own oslo.messaging."""

import shlex
import subprocess
import time
import uuid
from pathlib import Path

import pytest

from lab.nodes.message_bus import configure
from lab.tools.python import openstack_python, zed_python
from novapool.node import layout
from novapool.render import render_pool
from tests.node import conftest
from tests.render.fleets import SMALL, plan_of, sections

box = conftest.box

PASSWORD = "hush-$Tq4:w@8"
SERVER = Path(__file__).with_name("rpc_server.py")
KOLLA = {
    "rabbit_quorum_queue": True,
    "rabbit_transient_quorum_queue": True,
    "rabbit_stream_fanout": True,
    "rabbit_qos_prefetch_count": 1,
}
# Each control plane has the virtual host of its name.
PLANES = {
    "classic": {},
    "durable": {"amqp_durable_queues": True},
    "quorum": {"rabbit_quorum_queue": True, "rabbit_quorum_delivery_limit": 5},
    "helm": {"rabbit_quorum_queue": True, "rabbit_transient_quorum_queue": True},
    "kolla": KOLLA,
    "leftover": KOLLA,
}


class Rabbit:
    """In namespaces of its own, which end with it."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        settings = {"listeners.tcp.1": "127.0.0.1:5672", "default_user": "nova"}
        settings |= {"default_pass": PASSWORD}
        self.environment = configure(folder, settings)
        self.environment["PATH"] += ":/usr/sbin:/sbin"

    def start(self):
        script = "ip link set lo up && mount -t tmpfs shm /dev/shm && rabbitmq-server"
        own = ["unshare", "-rnmp", "--mount-proc", "--kill-child"]
        server = self.run([*own, "sh", "-c", script], "startup complete")
        (first,) = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
        self.enter = ["nsenter", "-t", first, "-U", "-n", "-m", "-p", "--preserve-credentials"]
        hosts = ",".join(f'<<"{name}">>' for name in (*PLANES, "empty"))
        self.evaluate(
            f'[begin rabbit_vhost:add(V, <<"test">>), rabbit_auth_backend_internal:set_permissions('
            f'<<"nova">>, V, <<".*">>, <<".*">>, <<".*">>, <<"test">>) end || V <- [{hosts}]].'
        )
        planes = [self.server(name, "conductor", options) for name, options in PLANES.items()]
        self.serve(*planes)

    def run(self, command, sign):
        log = self.folder / f"{len(self.processes)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(command, env=self.environment, stdout=file, stderr=file)
        self.processes.append(process)
        deadline = time.monotonic() + 240
        while sign not in log.read_text():
            assert process.poll() is None, log.read_text()[-800:]
            assert time.monotonic() < deadline, log.read_text()[-800:]
            time.sleep(0.1)
        return process

    def server(self, vhost, topic, options):
        conf = self.folder / f"{vhost}-{topic}.conf"
        url = f"rabbit://nova:hush-%24Tq4%3Aw%408@127.0.0.1/{vhost}"
        lines = "".join(f"{k} = {v}\n" for k, v in options.items())
        conf.write_text(
            f"[DEFAULT]\nhost = other\ntransport_url = {url}\n[oslo_messaging_rabbit]\n{lines}"
        )
        return f"{topic} --config-file {conf}"

    def serve(self, *servers, env=()):
        self.run([*self.enter, "env", *env, openstack_python(), SERVER, *servers], "serving")

    def evaluate(self, erlang):
        command = [*self.enter, "rabbitmqctl", "eval", erlang]
        return subprocess.check_output(command, env=self.environment, text=True)

    def names(self):
        """Of every queue and exchange."""
        return self.evaluate(
            'io:format("~p", [lists:sort(rabbit_amqqueue:list_names() ++ '
            "rabbit_exchange:list_names())])."
        )

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def rabbit(tmp_path_factory):
    started = Rabbit(tmp_path_factory.mktemp("rabbit"))
    try:
        started.start()
        yield started
    finally:
        started.stop()


class Host:
    def __init__(self, box, rabbit, vhost, *, password=PASSWORD, raw=None, zed=False, **bus):
        self.box, self.rabbit = box, rabbit
        self.name = f"cmp-{uuid.uuid4().hex[:6]}"
        self.python = zed_python() if zed else openstack_python()
        changes = {
            "openstack_release": "zed" if zed else "2025.1",
            "control_plane/message_bus": {"hosts": ["127.0.0.1"], "virtual_host": vhost, **bus},
            "defaults/nova_conf": {"oslo_messaging_rabbit": raw or {}},
        }
        workload = render_pool(plan_of(SMALL, changes), "default")
        box.install(workload)
        box.keep_steps("credentials", "bus", "health")
        for name, text in workload.secret.fill({"message_bus_password": password}).items():
            box.write(f"{layout.SECRET}/{name}", text)
        box.write(f"{layout.FRAGMENTS}/host.conf", f"[DEFAULT]\nhost = {self.name}\n")
        self.locks = f"OS_OSLO_CONCURRENCY__LOCK_PATH={box.root}"

    def phase(self, name, patience=1):
        _, *arguments = self.box.phase(name, patience, user="root")
        inside = ["env", "-C", self.box.path(layout.WORK), self.locks, self.python]
        return [*self.rabbit.enter, *inside, *arguments]

    def start(self):
        """The options that the pod adds."""
        self.box.succeeds(self.phase("start"))
        return sections(self.box.read(f"{layout.FRAGMENTS}/bus.conf"))["oslo_messaging_rabbit"]

    def refusal(self, patience=1):
        reason = self.box.refusal(self.phase("start", patience))
        assert "hush" not in reason
        return reason

    def run_nova(self):
        """Serves `compute`, calls the conductor and casts to its fanout, as nova-compute does."""
        files = [self.box.path(layout.NOVA_CONF), self.box.path(layout.FRAGMENTS)]
        arguments = shlex.join(["--config-file", str(files[0]), "--config-dir", str(files[1])])
        self.rabbit.serve(f"compute {arguments}", env=[self.locks])
        self.box.write(layout.STARTED)


@pytest.mark.parametrize(
    ("plane", "expected"),
    [
        ("classic", set()),
        ("durable", {"amqp_durable_queues"}),
        ("quorum", {"rabbit_quorum_queue"}),
        ("helm", {*PLANES["helm"], "use_queue_manager", "hostname"}),
        ("kolla", {*KOLLA, "use_queue_manager", "hostname"}),
    ],
)
def test_with_nothing_stated_nova_joins_any_control_plane(box, rabbit, plane, expected):
    host = Host(box, rabbit, plane, hosts=["127.0.0.1:1", "127.0.0.1"])
    added = host.start()
    assert set(added) == expected
    assert added.get("hostname", host.name) == host.name
    host.run_nova()
    box.succeeds(host.phase("ready"))


def test_asking_creates_nothing_and_probes_keep_one_queue(box, rabbit):
    host = Host(box, rabbit, "kolla", queues="all-quorum", stream_fanout=True)
    before = rabbit.names()
    assert host.start() == {"hostname": host.name}
    assert rabbit.names() == before

    host.run_nova()
    for _ in range(3):
        box.path(layout.ANSWERED).unlink(missing_ok=True)
        box.succeeds(host.phase("ready"))
    replies = {word.split('"')[0] for word in rabbit.names().split(f"reply_{host.name}:")[1:]}
    assert replies == {"novapool-ready-quorum:1", "rpc_server.py:1"}


def test_a_declaration_that_finds_nothing_creates_nothing(box, rabbit):
    """As when a queue or an exchange goes between two questions."""
    host, before = Host(box, rabbit, "empty"), rabbit.names()
    script = f"""
import amqp
from node.broker import Broker, Unreadable
connection = amqp.Connection("127.0.0.1", "nova", {PASSWORD!r}, virtual_host="empty")
connection.connect()
broker = Broker(connection)
broker._exists = lambda _: True
for ask in (broker.queue_kind, broker.fanout_is_durable):
    try:
        ask("conductor")
    except Unreadable as answer:
        print("refused", answer)
"""
    inside = ["env", "-C", box.path(layout.WORK), host.python, "-c", script]
    result = box.run([*rabbit.enter, *inside])
    assert result.stdout.count("refused") == 2, result.stderr
    assert rabbit.names() == before


@pytest.mark.parametrize(("plane", "streams"), [("kolla", False), ("helm", True)])
def test_streams_need_not_be_as_the_control_plane_has_them(box, rabbit, plane, streams):
    host = Host(box, rabbit, plane, queues="all-quorum", stream_fanout=streams)
    host.start()
    host.run_nova()
    box.succeeds(host.phase("ready"))


def test_options_in_nova_conf_keep_working(box, rabbit):
    raw = {k: v for k, v in KOLLA.items() if k != "rabbit_quorum_queue"}
    host = Host(box, rabbit, "kolla", quorum_queues=True, raw=raw)
    assert set(host.start()) == {"use_queue_manager", "hostname"}
    host.run_nova()


@pytest.mark.parametrize(
    ("plane", "given", "reason"),
    [
        ("kolla", {"queues": "quorum"}, "`queues: all-quorum` and `stream_fanout: true`"),
        ("classic", {"quorum_queues": True}, "`queues: classic` and `stream_fanout: false`"),
        (
            "helm",
            {"raw": {"rabbit_transient_quorum_queue": False}},
            "remove [oslo_messaging_rabbit] rabbit_transient_quorum_queue from `nova_conf`",
        ),
        ("kolla", {"password": "hush"}, "refuses the login of 'nova'"),
        ("nowhere", {}, "correct `control_plane.message_bus.virtual_host`"),
        ("kolla", {"zed": True}, "use an image of 2024.1 or later"),
        ("kolla", {"zed": True, "password": "hush"}, "refuses the login of 'nova'"),
    ],
)
def test_what_would_fail_every_build_fails_the_start(box, rabbit, plane, given, reason):
    assert reason in Host(box, rabbit, plane, **given).refusal()


@pytest.mark.parametrize(
    ("plane", "given", "reason"),
    [
        ("empty", {}, "no nova-conductor has declared its queues"),
        ("kolla", {"hosts": ["127.0.0.1:1"]}, "127.0.0.1:1: [Errno 111] Connection refused"),
    ],
)
def test_an_outage_is_waited_for_and_named(box, rabbit, plane, given, reason):
    refusal = Host(box, rabbit, plane, **given).refusal(patience=0.1)
    assert reason in refusal
    assert "waited" in refusal


def test_zed_follows_the_broker_too(box, rabbit):
    assert Host(box, rabbit, "quorum", zed=True).start() == {"rabbit_quorum_queue": "True"}


def test_what_an_earlier_pod_declared_otherwise_is_named(box, rabbit):
    rabbit.serve(
        rabbit.server("leftover", "compute", {"rabbit_quorum_queue": True}), env=["MUTE=1"]
    )
    assert "the exchange compute_fanout in another way" in Host(box, rabbit, "leftover").refusal()
