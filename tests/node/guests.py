"""Stands in for libvirt's binding and Ceph's, with guests as Nova defines them."""

GUEST = "0b9f7a52-3c1d-4e6f-8a7b-9c0d1e2f3a4b"
_FOLDER = f"/var/lib/nova/instances/{GUEST}"
_FILE = "<disk type='file'><driver type='{}'/><source file='{}'/></disk>"
_RBD = (
    "<disk type='network'><driver type='raw'/>"
    "<source protocol='rbd' name='{}'><host name='{}' port='6789'/></source></disk>"
)
_BLOCK = "<disk type='block'><driver type='raw'/><source dev='{}'/></disk>"
DISKS = {
    "qcow2": _FILE.format("qcow2", f"{_FOLDER}/disk"),
    "raw": _FILE.format("raw", f"{_FOLDER}/disk"),
    "ephemeral": _FILE.format("qcow2", f"{_FOLDER}/disk.eph0"),
    "elsewhere": _FILE.format("qcow2", f"/srv/nova/{GUEST}/disk"),
    "swap": _FILE.format("qcow2", f"{_FOLDER}/disk.swap"),
    "config": _FILE.format("raw", f"{_FOLDER}/disk.config"),
    "ceph": _RBD.format(f"vms/{GUEST}_disk", "192.0.2.10"),
    "other pool": _RBD.format(f"fast/{GUEST}_disk", "192.0.2.10"),
    "other monitor": _RBD.format(f"vms/{GUEST}_disk", "192.0.2.99"),
    "lvm": _BLOCK.format(f"/dev/nova-vol/{GUEST}_disk"),
    "other group": _BLOCK.format(f"/dev/other/{GUEST}_disk"),
    "encrypted": _BLOCK.format(f"/dev/mapper/{GUEST}_disk-dmcrypt"),
    "volumes": _RBD.format("volumes/volume-1", "192.0.2.20")
    + _BLOCK.format("/dev/sdb")
    + _FILE.format("raw", "/var/lib/nova/mnt/0a1b/volume-2")
    + "<disk type='file' device='cdrom'/>",
}

_LIBVIRT = """
import os, pathlib, types
store = pathlib.Path(os.environ["NOVAPOOL_ROOT"])
class libvirtError(Exception): pass
class open:
    def __init__(self, uri): pass
    def close(self): pass
    def listSecrets(self): return [file.stem for file in store.glob("*.xml")]
    def secretDefineXML(self, xml):
        (store / (xml.split("uuid>")[1][:36] + ".xml")).write_text(xml)
    def secretLookupByUUIDString(self, uuid): return self
    def setValue(self, value): (store / "value").write_bytes(value)
    def listAllDomains(self):
        return [types.SimpleNamespace(XMLDesc=file.read_text) for file in store.glob("*.domain")]
"""
_RADOS = """
import configparser, os, time
class Error(Exception):
    def __init__(self, errno, text): self.errno, self.args = errno, (text,)
class Rados:
    def __init__(self, rados_id, conffile, conf):
        file = configparser.ConfigParser()
        file.read(conffile)
        options = {{**file["global"], **conf}}
        self.user, self.monitors, self.keyring = rados_id, options["mon_host"], options["keyring"]
    @property
    def key(self): return open(os.environ["NOVAPOOL_ROOT"] + self.keyring).read().split()[-1]
    def connect(self):
        {connect}
    def open_ioctx(self, pool): return pool
"""
_RBD_MODULE = """
class Error(Exception): pass
class RBD:
    def list(self, pool): return {images!r}
"""


def install_libvirt(box, *disks):
    box.write("/lib/libvirt.py", _LIBVIRT)
    if disks:
        devices = "".join(DISKS[each] for each in disks)
        box.write("/a.domain", f"<domain><uuid>{GUEST}</uuid><devices>{devices}</devices></domain>")


def install_ceph(box, connect="pass", images=()):
    box.write("/lib/rados.py", _RADOS.format(connect=connect))
    box.write("/lib/rbd.py", _RBD_MODULE.format(images=list(images)))
