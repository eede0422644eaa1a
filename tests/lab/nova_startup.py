"""Runs on Nova's interpreter: puts configurations through nova-compute's own start-up checks.

Each line of standard input is a JSON list of `{arguments, versions, providers}`. The answering line
has for each either `refused` or what Nova's parsers made of it. The driver is Nova's. What it would
ask libvirt or ndctl is answered here, and its steps that check no configuration do nothing.
"""

import json
import logging
import multiprocessing
import sys
import warnings
from unittest import mock

import nova.conf
from nova import exception, objects
from nova.compute import pci_placement_translator, provider_config
from nova.pci import request, whitelist
from nova.virt import hardware
from nova.virt.libvirt import driver, host, utils

CONF = nova.conf.CONF
ADDRESSES = ("0000:02:10.1", "0000:02:10.2", "0000:04:10.2")
CHECKS = (
    "_check_cpu_set_configuration",
    "_check_file_backed_memory_support",
    "_check_pci_whitelist",
    "_update_host_specific_capabilities",
)


def start_driver(versions):
    def has_min_version(lv_ver=None, hv_ver=None, hv_type=None):
        wanted = {"libvirt": lv_ver or (), "qemu": hv_ver or ()}
        return all(tuple(map(int, versions[k].split("."))) >= v for k, v in wanted.items())

    kind, instance = driver.LibvirtDriver, mock.MagicMock()
    instance._host.has_min_version = has_min_version
    if hasattr(host.Host, "_check_file_backed_memory_support"):
        type(instance._host).supports_mem_backing_file = property(
            host.Host._check_file_backed_memory_support
        )
    for name in (*CHECKS, "_validate_device_address"):
        if hasattr(kind, name):
            setattr(instance, name, getattr(kind, name).__get__(instance))
    kind.init_host(instance, "host")

    instance.pgpu_type_mapping, instance.mdev_class_mapping = {}, {}
    instance.pgpu_type_default = None
    kind._get_supported_vgpu_types(instance)
    instance._get_vpmems_on_host = lambda: {f"ns{n}": mock.Mock() for n in range(3)}
    _, by_class = kind._discover_vpmems(instance, CONF.libvirt.pmem_namespaces)
    return {
        "mdev_types": instance.pgpu_type_mapping,
        "mdev_classes": instance.mdev_class_mapping,
        "pmem": {name: len(each) for name, each in by_class.items()},
    }


def start(pod):
    CONF(pod["arguments"])
    nova.conf.devices.register_dynamic_opts(CONF)
    nova.conf.neutron.register_dynamic_opts(CONF)
    try:
        specs = whitelist.Whitelist(CONF.pci.device_spec).specs
        if CONF.pci.report_in_placement:
            pci_placement_translator.ensure_no_dev_spec_with_devname(specs)
        # Zed's has another name, and is not called until a request needs it.
        aliases = getattr(request, "get_alias_from_config", None) or request._get_alias_from_config
        return start_driver(pod["versions"]) | {
            "devices": [[s.vendor_id, s.product_id, s.dev_name, s.tags] for s in specs],
            "taken": [
                a
                for a in ADDRESSES
                if any(s.address and s.address.match(a, None) for s in specs[2:])
            ],
            "aliases": aliases(),
            "dedicated": sorted(hardware.get_cpu_dedicated_set() or ()),
            "shared": sorted(hardware.get_cpu_shared_set() or ()),
            "pages": {
                node: {int(size): count for size, count in sizes.items()}
                for node, sizes in hardware.numa_get_reserved_huge_pages().items()
            },
            "machine_types": [utils.get_default_machine_type(a) for a in ("x86_64", "aarch64")],
            "providers": pod["providers"]
            and provider_config.get_provider_configs(pod["providers"]),
        }
    except exception.NovaException as error:
        return {"refused": str(error)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    objects.register_all()
    for pods in map(json.loads, sys.stdin):
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            print(json.dumps(pool.map(start, pods, chunksize=1)), flush=True)
