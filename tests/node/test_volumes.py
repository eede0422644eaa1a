"""Who the host is to Cinder's arrays, and what it needs to attach their volumes."""

import pytest

from novapool.render import render_pool
from tests.render.fleets import CINDER_FSID, EVERYTHING, FSID, plan_of, pod_spec, sections

NQN, HOST_ID = "/etc/nvme/hostnqn", "/etc/nvme/hostid"
PREFIX, UUID = "nqn.2014-08.org.nvmexpress:uuid:", "99999999-3c1d-4e6f-8a7b-9c0d1e2f3a4b"


def install(box, pool, *steps, changes=None):
    box.install(render_pool(plan_of(EVERYTHING, changes), pool))
    box.keep_steps(*steps)


def source_of(path, pool, changes=None):
    pod = pod_spec(render_pool(plan_of(EVERYTHING, changes), pool))
    (mount,) = (m for m in pod["containers"][0]["volumeMounts"] if m["mountPath"] == path)
    (volume,) = (each for each in pod["volumes"] if each["name"] == mount["name"])
    return mount | volume


def test_no_name_comes_from_the_image():
    nvme = source_of("/etc/nvme", "default")
    assert (nvme["hostPath"]["path"], nvme.get("readOnly")) == ("/etc/nvme", None)
    assert source_of("/etc/iscsi", "default")["emptyDir"] == {}
    assert source_of("/etc/iscsi", "lvm")["hostPath"]["path"] == "/etc/iscsi"


def test_a_pools_own_mount_of_the_nvme_folder_stays():
    changes = {"defaults/pod/mounts": [{"path": "/etc/nvme", "host_path": "/opt/nvme"}]}
    assert source_of("/etc/nvme", "default", changes)["hostPath"]["path"] == "/opt/nvme"


def test_a_mounted_file_in_the_nvme_folder_leaves_no_name_to_the_image():
    file = {"path": "/etc/nvme/discovery.conf", "host_path": "/opt/discovery.conf", "type": "File"}
    changes = {"defaults/pod/mounts": [file]}
    assert source_of("/etc/nvme", "default", changes)["hostPath"]["path"] == "/etc/nvme"


def test_each_machine_gets_its_own_lasting_nvme_identity(box):
    install(box, "default", "nvme")
    box.write("/sys/class/dmi/id/product_uuid", UUID)
    seen = []
    for machine in ("a" * 32, "b" * 32, "a" * 32):
        box.write("/etc/machine-id", machine)
        box.write(NQN)
        box.path(HOST_ID).unlink(missing_ok=True)
        box.succeeds(box.phase("start"))
        assert box.read(NQN) == PREFIX + box.read(HOST_ID)
        seen.append(box.read(NQN))
    assert seen[0] == seen[2] != seen[1]


@pytest.mark.parametrize(
    "files",
    [
        {NQN: f"{PREFIX}{UUID}\n"},
        {HOST_ID: f"{UUID}\n"},
        {"/sys/class/dmi/id/product_uuid": UUID, "/sys/class/nvme/nvme0/hostnqn": PREFIX + UUID},
    ],
)
def test_an_nvme_identity_that_the_node_has_is_kept(box, files):
    install(box, "default", "nvme")
    for file, text in files.items():
        box.write(file, text)
    box.succeeds(box.phase("start"))
    assert (box.read(NQN), box.read(HOST_ID)) == (f"{PREFIX}{UUID}\n", f"{UUID}\n")


def test_the_nodes_initiator_must_work(box):
    install(box, "lvm", "host_tools", "initiator")
    box.write("/etc/iscsi/initiatorname.iscsi", "GenerateName=yes\n")
    assert "no InitiatorName" in box.refusal(box.phase("start"))
    box.write("/etc/iscsi/initiatorname.iscsi", "InitiatorName=iqn.2000-01.example:a\n")
    box.program("nsenter", "echo not found; exit 127")
    assert "`iscsiadm --version` fails on this node (not found)" in box.refusal(box.phase("start"))
    box.program("nsenter", "true")
    box.write("/proc/net/unix")
    assert "iscsid does not listen" in box.refusal(box.phase("start"))
    box.write("/proc/net/unix", "0 @ISCSIADM_ABSTRACT_NAMESPACE\n")
    box.succeeds(box.phase("start"))
    box.program("nsenter", 'case "$*" in *multipathd*) echo error receiving packet; esac')
    assert "start multipathd" in box.refusal(box.phase("start"))


def test_nfs_gets_the_nodes_statd(box):
    install(box, "default", "statd")
    box.write("/usr/sbin/start-statd", "exec rpc.statd")
    box.succeeds(box.phase("start"))
    starter = box.read("/usr/sbin/start-statd")
    assert "nsenter --target 1 --mount -- /usr/bin/env systemctl start rpc-statd" in starter


def test_calls_without_a_conf_find_each_users_cluster_and_key(box):
    clusters = [
        {"fsid": FSID},
        {"fsid": CINDER_FSID, "user": "far", "monitors": "192.0.2.20", "key_secret": "far"},
    ]
    changes = {
        "pools/ceph/volumes/ceph": clusters,
        "defaults/ceph_conf/client": {"rbd cache": True},
    }
    install(box, "ceph", "ceph_default", changes=changes)
    box.succeeds(box.phase("start"))
    conf = sections(box.read("/etc/ceph/ceph.conf"))
    assert conf["client.cinder"] == {
        "fsid": FSID,
        "keyring": f"/etc/novapool/ceph-{FSID}.keyring",
        "mon_host": "192.0.2.10:6789,[2001:db8::10]",
    }
    assert conf["client.far"]["mon_host"] == "192.0.2.20"
    assert conf["client"] == {"rbd_cache": "true"}
