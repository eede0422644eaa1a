"""libvirt gets a Ceph key only after the cluster has been asked about it."""

import base64

import pytest

from novapool.node import layout
from novapool.render import render_pool
from tests.node.guests import install_ceph, install_libvirt
from tests.render.fleets import CINDER_FSID, EVERYTHING, FSID, plan_of

OLD, NEW = (base64.b64encode(raw).decode() for raw in (b"old key", b"new key"))
GIVEN = {"pools/lvm/volumes/ceph/monitors": ["192.0.2.20"]}
RECORD = f"{layout.STATE}/novapool-ceph-{CINDER_FSID}.sha256"
REFUSES, SILENT = "raise Error(13, 'denied')", "raise Error(110, 'timed out')"


def install(box, pool="lvm", changes=GIVEN):
    workload = render_pool(plan_of(EVERYTHING, changes), pool)
    box.install(workload)
    box.keep_steps("ceph")
    install_libvirt(box)
    box.write("/value", "old key")
    return workload.secret.files


def start(box, files, key, connect="pass"):
    for name in files:
        box.write(f"{layout.SECRET}/{name}", key)
    install_ceph(box, connect)
    return box.phase("start")


def attach(box, hosts, secret=CINDER_FSID, user="cinder"):
    auth = f"<auth username='{user}'><secret type='ceph' uuid='{secret}'/></auth>"
    disk = f"<disk>{auth}<source protocol='rbd' name='volumes/volume-1'>{hosts}</source></disk>"
    box.write(f"/{secret}-{user}.domain", f"<domain><devices>{disk}</devices></domain>")


@pytest.mark.parametrize(("pool", "user"), [("lvm", "cinder"), ("ceph", "nova")])
def test_only_a_key_that_ceph_accepts_replaces_libvirts(box, pool, user):
    files = install(box, pool)
    cluster = f"if (self.user, self.key) != {(user, NEW)}: {REFUSES}"
    wrong = base64.b64encode(b"wrong key").decode()

    reason = box.refusal(start(box, files, wrong, cluster))
    assert f"Ceph refuses the key of client.{user}" in reason
    assert wrong not in reason
    assert box.read("/value") == "old key"

    box.succeeds(start(box, files, NEW, cluster))
    assert box.read("/value") == "new key"


@pytest.mark.parametrize("outage", [SILENT, "time.sleep(50)"])
def test_an_outage_stops_a_new_key_but_not_the_one_that_libvirt_holds(box, outage):
    files = install(box)
    box.succeeds(start(box, files, OLD))

    reason = box.refusal(start(box, files, NEW, outage))
    assert "Ceph does not let client.cinder in" in reason
    assert f"libvirt's secret {CINDER_FSID} is unchanged" in reason
    assert box.read("/value") == "old key"

    done = box.run(start(box, files, OLD, outage))
    assert (done.returncode, "without trying the key" in done.stderr) == (0, True)


def test_a_refused_key_is_not_remembered_as_held(box):
    files = install(box)
    box.refusal(start(box, files, NEW, REFUSES))
    assert "does not let client.cinder in" in box.refusal(start(box, files, NEW, SILENT))


def test_a_held_key_that_ceph_no_longer_takes_is_named(box):
    files = install(box)
    box.succeeds(start(box, files, OLD))
    assert "Ceph refuses the key" in box.refusal(start(box, files, OLD, REFUSES))


def test_the_node_keeps_only_a_digest_and_starts_where_it_cannot(box):
    files = install(box)
    box.write(layout.STATE, "a file, below which nothing can be written")
    done = box.run(start(box, files, NEW))
    assert (done.returncode, f"cannot write {RECORD}" in done.stderr) == (0, True)

    box.path(layout.STATE).unlink()
    box.succeeds(start(box, files, NEW))
    assert NEW not in box.read(RECORD)
    assert box.path(RECORD).stat().st_mode & 0o777 == 0o600


def test_an_image_without_cephs_binding_is_named(box):
    command = start(box, install(box), NEW)
    box.write("/lib/rados.py", "raise ImportError")
    assert "needs Python's rados in the image" in box.refusal(command)


def test_volumes_borrow_the_monitors_of_the_same_cluster(box):
    files = install(box, "ceph", {"pools/ceph/volumes/ceph": {"fsid": FSID}})
    cluster = "if self.user == 'cinder': raise Error(110, self.monitors)"
    assert "(192.0.2.10:6789,[2001:db8::10])" in box.refusal(start(box, files, NEW, cluster))


def test_without_monitors_those_of_the_guests_volumes_are_asked(box):
    files = install(box, changes=None)
    attach(box, "<host name='192.0.2.20' port='6789'/><host name='2001:db8::20'/>")
    attach(box, "<host name='192.0.2.98'/>", secret=FSID)
    attach(box, "<host name='192.0.2.99'/>", user="other")
    assert "Ceph refuses the key" in box.refusal(start(box, files, NEW, REFUSES))
    assert box.read("/value") == "old key"

    done = box.run(start(box, files, NEW, "raise Error(110, self.monitors)"))
    assert "(192.0.2.20:6789,[2001:db8::20])" in done.stderr
    assert (done.returncode, box.read("/value")) == (0, "new key")


def test_a_first_key_may_go_untried_but_no_other_replaces_it_so(box):
    files = install(box, changes=None)
    done = box.run(start(box, files, OLD, REFUSES))
    assert (done.returncode, "without trying the key of client.cinder" in done.stderr) == (0, True)

    assert "give `monitors` to change a key" in box.refusal(start(box, files, NEW))
    attach(box, "<host name='192.0.2.20'/>")
    assert "give `monitors` to change a key" in box.refusal(start(box, files, NEW, SILENT))
    assert box.read("/value") == "old key"

    box.succeeds(start(box, files, NEW))
    assert box.read("/value") == "new key"
