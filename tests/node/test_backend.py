"""Nova does not start over guests whose disks its backend would replace."""

import subprocess

import pytest

from novapool.node import layout
from novapool.render import render_node, render_pool
from tests.node.api import serve_node
from tests.node.guests import GUEST, install_ceph, install_libvirt
from tests.render.fleets import EVERYTHING, FSID, plan_of


def install(box, pool, *disks, changes=None):
    plan = plan_of(EVERYTHING, changes)
    box.install(render_pool(plan, pool))
    box.keep_steps("identity", "backend")
    install_libvirt(box, *disks)
    install_ceph(box)
    return plan


@pytest.mark.parametrize(
    ("pool", "disks"),
    [
        ("default", ["qcow2", "config", "volumes"]),
        ("raw", ["raw", "qcow2"]),
        ("ceph", ["ceph"]),
        ("ceph", ["volumes", "swap", "config"]),
        ("lvm", ["lvm", "encrypted"]),
    ],
)
def test_guests_of_the_same_backend_or_with_only_volumes(box, pool, disks):
    install(box, pool, *disks)
    box.succeeds(box.phase("start"))


@pytest.mark.parametrize(
    ("pool", "disk", "found"),
    [
        ("default", "ceph", "ceph:FSID/vms"),
        ("default", "raw", "raw"),
        ("default", "lvm", "lvm:nova-vol"),
        ("default", "elsewhere", "qcow2 in /srv/nova"),
        ("raw", "ceph", "ceph:FSID/vms"),
        ("ceph", "ephemeral", "qcow2"),
        ("ceph", "other pool", "ceph:FSID/fast"),
        ("ceph", "other monitor", "ceph:FSID/vms"),
        ("lvm", "other group", "lvm:other"),
    ],
)
def test_guests_of_another_backend_are_named(box, pool, disk, found):
    install(box, pool, disk, "volumes")
    assert f"have theirs in {found} ({GUEST})" in box.refusal(box.phase("start"))


def test_guests_of_another_folder_start_once_it_is_novas_too(box):
    install(box, "default", "elsewhere")
    box.path("/srv/nova").mkdir(parents=True)
    box.path(layout.INSTANCES).mkdir(parents=True)
    assert "bind-mount /srv/nova on /var/lib/nova/instances" in box.refusal(box.phase("start"))

    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no user namespaces")
    bind = f'mount --bind {box.path("/srv/nova")} {box.path(layout.INSTANCES)} && exec "$@"'
    box.succeeds(["unshare", "-rm", "sh", "-c", bind, "sh", *box.phase("start")])


@pytest.mark.parametrize(
    ("written", "in_domain"), [("localhost:6789", "127.0.0.1"), ("2001:DB8:0::10", "2001:db8::10")]
)
def test_a_deleted_guests_domain_is_not_taken_for_another_cluster(box, written, in_domain):
    install(box, "ceph", "ceph", changes={"pools/ceph/images/ceph/monitors": [written]})
    box.write("/a.domain", box.read("/a.domain").replace("192.0.2.10", in_domain))
    box.succeeds(box.phase("start"))


def test_new_monitors_of_the_same_cluster(box):
    install(box, "ceph", "other monitor")
    install_ceph(box, images=[f"{GUEST}_disk"])
    box.succeeds(box.phase("start"))


@pytest.mark.parametrize(
    ("entry", "starts"),
    [({}, True), ({"hosts": "cmp-1"}, False), ({"old": "raw"}, False), ({"new": "raw"}, False)],
)
def test_an_acknowledgement_covers_its_own_change_and_outlasts_its_entry(box, entry, starts):
    exact = {"change": "backend", "hosts": "cmp-2", "old": "qcow2", "new": f"ceph:{FSID}/vms"}
    changes = {"acknowledge": [exact | {"reason": "scratch guests"} | entry]}
    plan = install(box, "ceph", "qcow2", changes=changes)
    assert (
        render_pool(plan, "ceph").daemon_set == render_pool(plan_of(EVERYTHING), "ceph").daemon_set
    )
    serve_node(box, render_node(plan, plan.hosts["cmp-2"]))
    box.succeeds(box.phase("prepare", patience=0.1))
    assert (box.run(box.phase("start")).returncode == 0) == starts

    box.write(layout.ACKNOWLEDGED)
    assert (box.run(box.phase("start")).returncode == 0) == starts


@pytest.mark.parametrize(
    ("connect", "reason"),
    [
        ("raise Error(13, 'denied')", "Ceph refuses client.nova for the pool vms"),
        ("raise Error(2, \"error opening pool 'vms'\")", "Ceph has no pool vms"),
        ("raise Error(110, 'timed out')", "pool vms does not answer"),
        ("time.sleep(50)", "pool vms does not answer"),
    ],
)
def test_cephs_pool_must_answer_with_novas_key(box, connect, reason):
    install(box, "ceph")
    install_ceph(box, connect)
    assert reason in box.refusal(box.phase("start"))
