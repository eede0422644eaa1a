"""Pools on which Nova does not start or no guest boots, and near misses that work.

The quick tests hold `check` to these. The lab holds Nova's own code to the same answers.
"""

from typing import NamedTuple

from novapool.node import layout
from tests.features.cases import IDS, NEWEST
from tests.fleets import CONTROL_PLANE, plan_of
from tests.startup.hosts import Hypervisor

START, FEATURE, DOUBT = "nova-startup", "feature-startup", "nova-startup-unknown"
BOOT, FUTILE = "guest-boot", "feature-futile"
CEPH = {
    "backend": "ceph",
    "ceph": {"fsid": "2b0e6c52-7d14-4f6a-8e3b-91c5a7d4f028", "monitors": "192.0.2.10"},
}
SPICE = {"spice": {"enabled": True, "proxy_url": "https://console.example.net"}}
VTPM = {"vtpm": {"enabled": True}}


class Case(NamedTuple):
    settings: dict
    rule: str | None = None
    """The one rule that reports it."""
    words: str = ""
    nova: str = ""
    """Words of the error with which Nova refuses to start, or to describe a guest."""
    guest: str = ""
    """What Nova puts into a guest's XML, for libvirt to refuse."""
    host: Hypervisor = Hypervisor()
    release: str = NEWEST

    def plan(self, folder, **keys):
        hosts = dict.fromkeys("ab", self.host.facts(folder))
        keys = {"control_plane": CONTROL_PLANE, **keys}
        return plan_of(hosts, self.settings, openstack_release=self.release, **keys)


def raw(option, value, **settings):
    section, name = option.split(".")
    return {"nova_conf": {section: {name: value}}, **settings}


_ON_BOTH = {
    "plain": Case({}),
    "Ceph without raw images": Case(
        raw("DEFAULT.force_raw_images", "no", images=CEPH), START, "on Ceph", "force_raw_images"
    ),
    "Ceph with raw images": Case(raw("DEFAULT.force_raw_images", True, images=CEPH)),
    "files without raw images": Case(raw("DEFAULT.force_raw_images", False)),
    "no disks": Case(raw("compute.max_disk_devices_to_attach", 0), START, "be 0", "set to 0"),
    "one disk": Case(raw("compute.max_disk_devices_to_attach", 1)),
    "small log level": Case(
        raw("DEFAULT.default_log_levels", ["amqp=WARN", "nova=debug"]), START, "capitals", "level"
    ),
    "log levels": Case(raw("DEFAULT.default_log_levels", "amqp=WARN, nova=10,suds=TRACE")),
    "mkfs without a system": Case(raw("DEFAULT.virt_mkfs", ["a=b", "mkfs"]), START, "=", "unpack"),
    "mkfs": Case(raw("DEFAULT.virt_mkfs", ["linux=mkfs.ext4 -E a=b %(target)s"])),
    "conductor on auto": Case(raw("upgrade_levels.conductor", "auto"), START, "3.0", "'auto'"),
    "conductor of Zed": Case(raw("upgrade_levels.conductor", "zed"), START, "3.0", "'zed'"),
    "conductor of Ocata": Case(raw("upgrade_levels.conductor", "ocata")),
    "base API 2": Case(raw("upgrade_levels.baseapi", "2.0"), START, "1.0", "RPCVersionCapError"),
    "base API 1": Case(raw("upgrade_levels.baseapi", "1.1")),
    "capability": Case(raw("nova_sys_admin.capabilities", "CAP_CHOWN,CAP_NET_ADMIN")),
    "logging file": Case(
        raw("DEFAULT.log_config_append", "/etc/nova/logging.conf"), DOUBT, "no mount", "LogConfig"
    ),
    "log folder": Case(raw("DEFAULT.log_dir", "/var/log/absent"), DOUBT, "no mount", "NotFound"),
    "log file": Case(raw("DEFAULT.log_file", "/var/log/absent/a"), DOUBT, "no mount", "NotFound"),
    "temporary folder": Case(raw("DEFAULT.tempdir", "/absent"), DOUBT, "no mount", "SystemExit"),
    "usual temporary folder": Case(raw("DEFAULT.tempdir", "/var/tmp/")),
    "report trigger": Case(
        raw("oslo_reports.file_event_handler", "/absent"), DOUBT, "no mount", "NotFound"
    ),
    "entropy file": Case(raw("libvirt.rng_dev_path", "/absent"), DOUBT, "no mount", "RngDevice"),
    "entropy device": Case(raw("libvirt.rng_dev_path", "/dev/random")),
    "TPM user": Case({"vtpm": {"enabled": True, "user": "tss"}}, DOUBT, "user", "swtpm_user"),
    "TPM group": Case({"vtpm": {"enabled": True, "group": "tss"}}, DOUBT, "group", "swtpm_group"),
    "own TPM user": Case({"vtpm": {"enabled": True, "user": layout.SWTPM_USER}}),
    "disk prefix": Case(raw("libvirt.disk_prefix", "uvd"), BOOT, "xvd", guest='dev="uvda"'),
    "known disk prefix": Case(raw("libvirt.disk_prefix", "sd")),
    "one name for all": Case(
        raw("DEFAULT.instance_name_template", "vm"), BOOT, "differs", guest="<name>vm<"
    ),
    "name with a slash": Case(
        raw("DEFAULT.instance_name_template", "vm/%d"), BOOT, "`/`", guest="<name>vm/1<"
    ),
    "name by id": Case(raw("DEFAULT.instance_name_template", "vm-%(uuid)s")),
    "emulated passthrough": Case(
        {"virt_type": "qemu", "vcpu_type": "host-passthrough"},
        BOOT,
        "needs KVM",
        guest='mode="host-passthrough"',
        host=Hypervisor(kvm=False),
    ),
    "emulated": Case({"virt_type": "qemu"}, host=Hypervisor(kvm=False)),
    "no KVM": Case({}, "cpu-startup", "no KVM", guest='type="kvm"', host=Hypervisor(kvm=False)),
    "unsupported mode": Case(
        {"vcpu_type": "host-passthrough"},
        BOOT,
        "support host-passthrough",
        guest='mode="host-passthrough"',
        host=Hypervisor(modes="host-model"),
    ),
    "unlisted machine": Case({"machine_type": "pc-q35-6.2"}, BOOT, "6.2", "InvalidMachineType"),
    "no such machine": Case({"machine_type": "pc-q35"}, BOOT, "x86 guests", "InvalidMachineType"),
    "listed machine": Case({"machine_type": "pc-q35-7.2"}),
    "no SPICE": Case(SPICE, BOOT, "SPICE", guest='type="spice"', host=Hypervisor(graphics="vnc")),
    "no VNC": Case({}, BOOT, "VNC", guest='type="vnc"', host=Hypervisor(graphics="sdl")),
    "no virtio video": Case(
        {}, BOOT, "virtio video", guest='<model type="virtio"', host=Hypervisor(video="vga")
    ),
    "no console": Case({"vnc": {"enabled": False}}, host=Hypervisor(graphics="sdl", video="vga")),
    "no IOMMU": Case({"pci": {"devices": [IDS]}}, BOOT, "IOMMU", host=Hypervisor(iommu=False)),
    "no large pages": Case(
        {"huge_pages": {"sizes": "2MB,1GB"}}, FUTILE, "of 1GB", host=Hypervisor(pages="4 2048")
    ),
}
ON_ZED = {name: case._replace(release="zed") for name, case in _ON_BOTH.items()} | {
    "old libvirt": Case({}, START, "libvirt 6.0", "6.0.0", host=Hypervisor("5.10.0", "4.2.0")),
    "old QEMU": Case({}, START, "QEMU 4.2", "4.2.0", host=Hypervisor("6.0.0", "4.1.1")),
    "oldest versions": Case({}, host=Hypervisor("6.0.0", "4.2.0")),
    "event log": Case(raw("DEFAULT.use_eventlog", True), START, "Windows", "Windows"),
    "negative pool": Case(raw("DEFAULT.sync_power_state_pool_size", -1), START, "least", ">= 0"),
    "no TPM": Case(VTPM, FUTILE, "TPM", host=Hypervisor(tpm="passthrough")),
    "no QXL": Case(SPICE, BOOT, "qxl", guest='type="qxl"', host=Hypervisor(video="virtio")),
}
ON_NEWEST = _ON_BOTH | {
    "old libvirt": Case({}, START, "libvirt 8.0", "8.0.0", host=Hypervisor("7.10.0", "6.2.0")),
    "old QEMU": Case({}, START, "QEMU 6.2", "6.2.0", host=Hypervisor("8.0.0", "6.1.1")),
    "oldest versions": Case({}, host=Hypervisor("8.0.0", "6.2.0")),
    "multipath enforced": Case(
        raw("libvirt.volume_enforce_multipath", True), START, "in use", "volume_use_multipath"
    ),
    "multipath": Case(raw("libvirt.volume_enforce_multipath", True, volumes={"multipath": True})),
    "no capability": Case(raw("nova_sys_admin.capabilities", "chown"), START, "CAP_", "'chown'"),
    "no TPM": Case(VTPM, FEATURE, "TPM", "not supported", host=Hypervisor(tpm="passthrough")),
    "no QXL": Case(SPICE, host=Hypervisor(video="virtio")),
    "secure SPICE": Case(
        raw("spice.require_secure", True, **SPICE), BOOT, "TLS", guest='mode="secure"'
    ),
    "power without pinning": Case(raw("libvirt.cpu_power_management", True), FUTILE, "dedicated"),
    "empty number": Case(raw("DEFAULT.report_interval", ""), "nova-conf-value", "empty", "None"),
}
IN_THE_LAB = {
    **{f"{name}, zed": case._replace(release="zed") for name, case in ON_ZED.items()},
    **ON_NEWEST,
}

_CACHE = raw("libvirt.tb_cache_size", 128, virt_type="qemu")
_MOUNTED = {"mounts": [{"path": "/etc/logging", "config_map": "logging"}]}
BY_THE_SOURCE = {
    "libvirt of Zed": Case({}, START, "7.0", host=Hypervisor("6.10.0"), release="2023.2"),
    "libvirt of 2024.2": Case({}, START, "8.0", host=Hypervisor("7.0.0"), release="2025.1"),
    "libvirt 7": Case({}, host=Hypervisor("7.0.0", "5.2.0"), release="2024.2"),
    "cache, libvirt 7": Case(_CACHE, START, "8.0", host=Hypervisor("7.6.0"), release="2024.1"),
    "cache, libvirt 8": Case(_CACHE, host=Hypervisor("8.0.0"), release="2024.1"),
    "empty pool": Case(raw("DEFAULT.sync_power_state_pool_size", 0), START, release="2025.2"),
    "empty green pool": Case(raw("DEFAULT.sync_power_state_pool_size", 0), release="2025.1"),
    "multipath before its option": Case(
        raw("libvirt.volume_enforce_multipath", True), "nova-conf-unknown", release="2024.2"
    ),
    "mounted file": Case(raw("DEFAULT.log_config_append", "/etc/logging/a", pod=_MOUNTED)),
    "database": Case(raw("api_database.connection", {"secret": "url"}), "nova-conf-override"),
    "machine without PCI": Case({"machine_type": "microvm"}, BOOT, "microvm"),
    "no default machine": Case({}, BOOT, "type pc", host=Hypervisor(machines="q35=pc-q35-8.2")),
    "SEV off": Case({"sev": {"available": True}}, FUTILE, "no SEV", host=Hypervisor(cpu="milan")),
    "SEV on": Case({"sev": {"available": True}}, host=Hypervisor(cpu="milan", sev=True)),
}
