"""Runs on Nova's interpreter: starts nova-compute with a configuration, and describes one guest.

Each line of standard input is a JSON list of `{arguments, versions, host, providers}`, where `host`
names the files with the host's capabilities and domcapabilities. The answering line has for each
`refused` if Nova does not start, `unbuilt` if it fails to describe a guest, and else that guest's
XML and what Nova's parsers made of the options.

All from `main` to the end of `init_host` is Nova's. Only its surroundings stand in: libvirt, the
conductor, Placement, the message bus and the node's programs.
"""

# ruff: noqa: E402

import importlib
import json
import logging
import os
import sys
import tempfile
import types
import warnings
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree


class Libvirt(types.ModuleType):
    """The bindings. Each constant is a bit of its own."""

    class libvirtError(Exception):
        pass

    class virConnect:
        pass

    def __getattr__(self, name):
        if name.startswith("__") or name == "VIR_CONNECT_BASELINE_CPU_EXPAND_FEATURES":
            raise AttributeError(name)
        setattr(self, name, 1 << len(vars(self)) if name.isupper() else mock.Mock())
        return getattr(self, name)


warnings.simplefilter("ignore")
sys.modules["libvirt"] = Libvirt("libvirt")

# The first import chooses between eventlet and threads. The unused ones save each start a second.
from nova.cmd import compute  # noqa: I001
import nova.conf
import oslo_messaging
from nova import context, objects

objects.register_all()

from nova.compute import manager, pci_placement_translator, provider_config  # noqa: F401
from nova.pci import request, whitelist
from nova.virt import hardware
from nova.virt.disk import api as disk_api
from nova.virt.libvirt import blockinfo, driver, utils
from oslo_messaging._drivers import impl_rabbit  # noqa: F401
from vif_plug_ovs import ovs  # noqa: F401

CONF = nova.conf.CONF
ADDRESSES = ("0000:02:10.1", "0000:02:10.2", "0000:04:10.2")
UUID = "5c1d7a52-1f0e-4c57-9b7e-3a4d6e8f9a01"


def connection(pod, compared):
    """It finds every CPU compatible, and notes what it was asked."""

    def packed(version):
        major, minor, patch = map(int, version.split("."))
        return major * 1_000_000 + minor * 1000 + patch

    def compare(against, xml):
        cpu = ElementTree.fromstring(xml)
        flags = {flag.get("name"): flag.get("policy") for flag in cpu.findall("feature")}
        compared.append([against, cpu.findtext("model"), flags])
        return 1

    capabilities, domain = (Path(file).read_text() for file in pod["host"])
    models = [model.text for model in ElementTree.fromstring(domain).iter("model")]
    made = mock.MagicMock()
    made.getLibVersion.return_value = packed(pod["versions"]["libvirt"])
    made.getVersion.return_value = packed(pod["versions"]["qemu"])
    made.getType.return_value = "QEMU"
    made.getCapabilities.return_value = capabilities
    made.getDomainCapabilities.return_value = domain
    made.getCPUModelNames.return_value = models
    made.getCPUMap.return_value = 32, [True] * 32, 32
    made.compareCPU = lambda xml, flags: compare("host", xml)
    made.compareHypervisorCPU = lambda *arguments: compare("hypervisor", arguments[4])
    return made


def surround(pod, compared):
    def only(*names):
        return lambda name: {known: mock.Mock() for known in names}[name]

    accounts = only("root", "daemon", "nova", "novapool-swtpm")
    namespaces = {f"ns{n}": mock.Mock() for n in range(3)}
    answers = {
        "oslo_messaging.get_notification_transport": mock.MagicMock(conf=CONF),
        "nova.virt.libvirt.host.Host.get_connection": connection(pod, compared),
        "nova.virt.libvirt.host.Host.initialize": None,
        "nova.virt.libvirt.driver.LibvirtDriver._get_vpmems_on_host": namespaces,
        "nova.virt.libvirt.driver.LibvirtDriver._get_existing_mdevs_not_assigned": (),
        "nova.virt.libvirt.driver.LibvirtDriver._get_host_sysinfo_serial_os": UUID,
        "nova.virt.libvirt.driver.LibvirtDriver._serial_ports_already_defined": False,
        "nova.console.serial.acquire_port": 10_000,
        "nova.virt.libvirt.driver.LibvirtDriver._get_host_sysinfo_serial_hardware": UUID,
        "nova.rpc.get_transport_url": oslo_messaging.TransportURL.parse(CONF, "fake://"),
        "oslo_messaging.transport.Transport._send": 0,
        "nova.objects.InstanceList.get_by_host": objects.InstanceList(objects=[]),
        "nova.scheduler.client.report.SchedulerReportClient._create_client": mock.MagicMock(),
        "os_brick.initiator.linuxscsi.LinuxSCSI.is_multipath_running": True,
        "shutil.which": "/usr/bin/found",
    }
    for target, answer in answers.items():
        mock.patch(target, return_value=answer).start()
    mock.patch("nova.virt.libvirt.driver.pwd", getpwnam=accounts).start()
    mock.patch("nova.virt.libvirt.driver.grp", getgrnam=accounts).start()
    mock.patch.object(compute.service, "wait").start()
    return mock.patch.object(compute.service, "serve").start()


class DriverStartedError(Exception):
    """Ends the manager's `init_host`, whose rest is about the guests that the database lists."""


def start_service(pod, compared):
    serve, init_host = surround(pod, compared), driver.LibvirtDriver.init_host

    def init_host_and_stop(self, host):
        init_host(self, host)
        raise DriverStartedError

    sys.argv = ["nova-compute", *pod["arguments"]]
    compute.main()
    importlib.reload(disk_api)  # It reads an option on import, which Nova does after `main` began.
    service = serve.call_args[0][0]
    service.basic_config_check()
    started = service.manager
    takes_service = started.init_host.__code__.co_argcount > 1
    try:
        with mock.patch.object(driver.LibvirtDriver, "init_host", init_host_and_stop):
            started.init_host(*[None] * takes_service)
    except DriverStartedError:
        pass
    if CONF.pci.report_in_placement:  # The resource tracker's first pass.
        specs = whitelist.Whitelist(CONF.pci.device_spec).specs
        pci_placement_translator.ensure_no_dev_spec_with_devname(specs)
    return started.driver


def guest_xml(started):
    """Of a small guest with one disk, from an image without properties."""
    flavor = objects.Flavor(
        name="small", flavorid="1", vcpus=1, memory_mb=128, root_gb=1, ephemeral_gb=0, swap=0
    )
    flavor.id, flavor.extra_specs = 1, {}
    guest = objects.Instance(id=1, uuid=UUID, flavor=flavor, display_name="guest", image_ref=UUID)
    guest.user_id = guest.project_id = "owner"
    guest.system_metadata, guest.ephemeral_gb, guest.config_drive = {}, 0, ""
    guest.pci_devices = objects.PciDeviceList(objects=[])
    for name in guest.fields:
        if not guest.obj_attr_is_set(name) and guest.fields[name].nullable:
            setattr(guest, name, None)
    image = objects.ImageMeta.from_dict({"id": UUID, "disk_format": "raw"})
    disks = blockinfo.get_disk_info(CONF.libvirt.virt_type, guest, image)
    with mock.patch("nova.storage.rbd_utils.RBDDriver") as ceph:
        ceph().get_mon_addrs.return_value = ["192.0.2.10"], ["6789"]
        ceph().pool, ceph().rbd_user = "vms", "nova"
        return started._get_guest_xml(context.get_admin_context(), guest, [], disks, image)


def parsed(started, pod):
    specs = whitelist.Whitelist(CONF.pci.device_spec).specs
    # Zed's has another name, and is not called until a request needs it.
    aliases = getattr(request, "get_alias_from_config", None) or request._get_alias_from_config
    return {
        "mdev_types": started.pgpu_type_mapping,
        "mdev_classes": started.mdev_class_mapping,
        "pmem": {name: len(each) for name, each in started._vpmems_by_rc.items()},
        "devices": [[s.vendor_id, s.product_id, s.dev_name, s.tags] for s in specs],
        "taken": [
            a for a in ADDRESSES if any(s.address and s.address.match(a, None) for s in specs[2:])
        ],
        "aliases": aliases(),
        "dedicated": sorted(hardware.get_cpu_dedicated_set() or ()),
        "shared": sorted(hardware.get_cpu_shared_set() or ()),
        "pages": {
            node: {int(size): count for size, count in sizes.items()}
            for node, sizes in hardware.numa_get_reserved_huge_pages().items()
        },
        "machine_types": [utils.get_default_machine_type(a) for a in ("x86_64", "aarch64")],
        "providers": pod["providers"] and provider_config.get_provider_configs(pod["providers"]),
    }


def answer(pod):
    compared, failure = [], "refused"
    try:
        started = start_service(pod, compared)
        failure = "unbuilt"
        return {"guest": guest_xml(started), "compared": compared, **parsed(started, pod)}
    except (Exception, SystemExit) as error:
        return {failure: f"{type(error).__name__}: {error}"}


def answer_apart(pod):
    """In a process and a folder of its own, as Nova starts only once."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "answer.json")
        if child := os.fork():
            os.waitpid(child, 0)
            return json.loads(file.read_text())
        try:
            os.chdir(folder)
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            file.write_text(json.dumps(answer(pod)))
        finally:
            os._exit(0)


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    for pods in map(json.loads, sys.stdin):
        print(json.dumps(list(map(answer_apart, pods))), flush=True)
