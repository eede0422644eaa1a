"""Who gets through to sshd, and what it may run. The real sshd is in tests/nodes."""

import shlex
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from novapool.node import layout
from novapool.node.ssh_command import permitted
from novapool.render import render_pool
from tests.node.authority import ADDRESS, Authority, install_certificate
from tests.node.guests import GUEST, install_libvirt
from tests.node.sandbox import Sandbox, in_own_network
from tests.render.fleets import FSID, SMALL, plan_of

CA = Authority()
FOLDER = f"{layout.INSTANCES}/{GUEST}"
CEPH = {"fsid": FSID, "monitors": "192.0.2.10"}
BACKENDS = {
    **{kind: {"defaults/images/backend": kind} for kind in ("qcow2", "raw", "lvm")},
    "ceph": {"defaults/images": {"backend": "ceph", "ceph": CEPH}},
    "other pool": {"defaults/images": {"backend": "ceph", "ceph": CEPH | {"pool": "fast"}}},
}
# It says which key it would let in, where ssh prints the far side's greeting.
SSHD = """
printf '%s\\n' "$@" >arguments
for last; do :; done; cat "${last#*=}" >authorized; echo "sshd was reached"; read -r _
"""


def node(box, files, changes=None):
    box.install(render_pool(plan_of(SMALL, changes), "default"))
    box.keep_steps("ssh_client", "ssh_server")
    box.write("/etc/passwd", "root:x:0:0::/root:/usr/sbin/nologin\nother:x:1:1::/:/bin/false\n")
    install_certificate(box, files)
    return box


@pytest.fixture
def peer():
    with tempfile.TemporaryDirectory(prefix="pod") as root, ExitStack() as cleanup:
        yield Sandbox(Path(root), cleanup)


def ssh(client, line):
    return f"{client.path(layout.HOST_TOOLS)}/ssh -v -o BatchMode=yes {ADDRESS} {line}"


def dial(client, server, command=None):
    """What the real ssh prints when it calls the server, in a network of their own."""
    command = command or ssh(client, "true")
    server.program("sshd", SSHD)
    log = server.write("/log")
    serve = shlex.join(
        [
            "env",
            "-C",
            str(server.path(layout.WORK)),
            f"PATH={server.environment['PATH']}",
            *server.phase("ssh", user="root"),
        ]
    )
    script = f"""
        {serve} 2>{log} &
        until grep -q novapool: {log}; do sleep 0.05; done
        {shlex.join(client.phase("start", user="root"))}
        {command}
        kill $!; wait
    """
    return client.run([*in_own_network("link set lo up"), "sh", "-c", script]).stderr


def test_two_nodes_learn_each_others_keys_and_hand_the_connection_to_ssh(box, peer):
    printed = dial(node(box, CA.files()), node(peer, CA.files()))

    assert "sshd was reached" in printed
    own, its = (each.read(f"{layout.SSH}/key.pub").strip() for each in (box, peer))
    assert box.read(f"{layout.KNOWN_HOSTS}/{ADDRESS}") == f"{ADDRESS} {its}\n"
    assert peer.read(f"{layout.WORK}/authorized") == f"restrict {own}\n"
    assert "StrictHostKeyChecking yes\n" in box.read(f"{layout.SSH}/ssh_config")
    assert peer.read("/etc/passwd") == "root:x:0:0::/root:/bin/sh\nother:x:1:1::/:/bin/false\n"


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (CA.files(), CA.files("192.0.2.1"), "IP address mismatch"),
        (CA.files(), Authority("other").files() | {"ca.crt": CA.pem}, "certificate verify failed"),
        (Authority("other").files() | {"ca.crt": CA.pem}, CA.files(), "no ssh to"),
        (CA.files() | {"tls.key": ""}, CA.files(), "this node has no usable certificate"),
    ],
    ids=["another host", "a server of another CA", "a client of another CA", "no key"],
)
def test_without_both_certificates_no_key_is_trusted(box, peer, ours, theirs, message):
    assert message in dial(node(box, ours), node(peer, theirs))
    assert not box.path(layout.KNOWN_HOSTS).exists()
    assert not peer.path(f"{layout.WORK}/authorized").exists()


@pytest.mark.parametrize("action", [f"touch {FOLDER}/0a1b.tmp", f"mkdir -p {FOLDER}"])
@pytest.mark.parametrize(
    ("source", "destination"),
    [
        ("qcow2", "ceph"),
        ("ceph", "qcow2"),
        ("ceph", "other pool"),
        ("raw", "qcow2"),
        ("lvm", "lvm"),
    ],
)
def test_a_guest_does_not_leave_its_disks_behind(box, peer, source, destination, action):
    install_libvirt(box, source, "volumes")
    hosts = node(box, CA.files(), BACKENDS[source]), node(peer, CA.files(), BACKENDS[destination])
    printed = dial(*hosts, ssh(box, action))
    assert f"no cold migration or resize to {ADDRESS}: guest {GUEST} has disks in" in printed
    assert "sshd was reached" not in printed


@pytest.mark.parametrize(
    ("disks", "destination"), [(["qcow2"], "qcow2"), (["volumes", "swap", "config"], "ceph")]
)
def test_a_guest_moves_within_its_backend_or_with_only_volumes(box, peer, disks, destination):
    install_libvirt(box, *disks)
    hosts = node(box, CA.files()), node(peer, CA.files(), BACKENDS[destination])
    assert "sshd was reached" in dial(*hosts, ssh(box, f"mkdir -p {FOLDER}"))
    assert " vetted\n" in peer.read(f"{layout.WORK}/arguments")


def of_an_earlier_version(box):
    """It offers no protocol in the TLS handshake, and so swaps keys alone."""
    file = f"{layout.FROZEN}/ssh_keys.py"
    box.write(file, box.read(file).replace("made.set_alpn_protocols", "str"))
    return box


def test_an_earlier_destination_gets_no_new_move_but_the_rest_of_one(box, peer):
    hosts = node(box, CA.files()), of_an_earlier_version(node(peer, CA.files()))
    assert "replace that pod" in dial(*hosts, ssh(box, f"mkdir -p {FOLDER}"))
    assert "sshd was reached" in dial(*hosts, ssh(box, f"rm -rf {FOLDER}"))


def test_an_earlier_source_cannot_begin_a_move(box, peer):
    dial(of_an_earlier_version(node(box, CA.files())), node(peer, CA.files()))
    arguments = peer.read(f"{layout.WORK}/arguments").splitlines()
    (forced,) = (each.partition("=")[2] for each in arguments if each.startswith("ForceCommand="))
    peer.environment["SSH_ORIGINAL_COMMAND"] = f"mkdir -p {peer.path(FOLDER)}"
    assert "replace that pod" in peer.run(["sh", "-c", forced]).stderr
    assert not peer.path(FOLDER).exists()


def test_without_the_pods_ssh_no_other_is_used(box):
    node(box, CA.files(), {"ssh/enabled": False})
    box.succeeds(box.phase("start"))
    result = box.run([str(box.path(f"{layout.HOST_TOOLS}/ssh"))])
    assert (result.returncode, "`ssh.enabled` is false" in result.stderr) == (255, True)


@pytest.fixture
def instances(tmp_path):
    (tmp_path / "instances" / GUEST).mkdir(parents=True)
    (tmp_path / "instances" / GUEST / "link").symlink_to(tmp_path)
    return tmp_path / "instances"


@pytest.mark.parametrize(
    "line",
    [
        "touch {guest}/0a1b.tmp",
        "rm {guest}/0a1b.tmp",
        "mkdir -p {guest}",
        "rm -rf {guest}",
        "scp -r -t {guest}/disk",
        "scp -r -f {instances}/_base/0a1b",
    ],
)
def test_what_nova_asks_for_is_run(instances, line):
    line = line.format(instances=instances, guest=instances / GUEST)
    assert permitted(line, instances) == line.split()


@pytest.mark.parametrize(
    "line",
    [
        "",
        "sh {guest}",
        "rm -rf {instances}",
        "rm -rf {instances}/_base",
        "rm -rf {guest}/../..",
        "rm -rf {guest}/link/other",
        "rm -rf /etc {guest}",
        "rm -rf '{guest}",
        "touch {guest}/a; id",
        "scp -t {instances}/_base/0a1b",
        "scp -S sh -t {guest}",
        "scp -f /run/novapool/pki/server-key.pem",
        "scp -f -t {instances}/_base/0a1b",
    ],
)
def test_anything_else_is_refused(instances, line):
    assert permitted(line.format(instances=instances, guest=instances / GUEST), instances) is None
