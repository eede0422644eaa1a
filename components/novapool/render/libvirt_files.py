"""The libvirt pod's configuration. node/configure.sh adds what only the node can tell."""

import json
from collections.abc import Mapping

from novapool.fleet import Fleet
from novapool.fleet.ceph_conf import ceph_conf_text
from novapool.fleet.libvirt_conf import LIBVIRTD_CONF, QEMU_CONF
from novapool.fleet.runtime import LibvirtSettings
from novapool.node import layout
from novapool.render.labels import guest_ca_name

# That of `qemu` in Kolla's images.
_QEMU_ID = 42427

# libvirt orders each guest's scope before this target.
_TARGET = "virt-guest-shutdown.target"
# What guests need until they are off, under the names of Debian's and of Red Hat's family.
_NEEDED_BY_GUESTS = (
    f"{_TARGET} machine.slice systemd-machined.service",
    "dbus.socket dbus.service dbus-broker.service",
    "network.target network-online.target",
    "openvswitch.service openvswitch-switch.service ovs-vswitchd.service ovsdb-server.service",
    "ovn-controller.service",
    "iscsid.service iscsi.service open-iscsi.service iscsi-shutdown.service multipathd.service",
    "lvm2-monitor.service blk-availability.service local-fs.target remote-fs.target",
)

_QEMU_RULES = f"""
  # Added by novapool. Its libvirtd is unconfined, and hands QEMU one end of a socket pair.
  unix (send, receive) type=stream addr=none peer=(label=unconfined),
  {layout.QEMU_PKI}/{{,*}} r,
  {layout.VNC_PKI}/{{,*}} r,
  /etc/ceph/ceph.conf r,
"""


def libvirt_files(fleet: Fleet) -> dict[str, str]:
    settings = fleet.spec.libvirt
    logs = {"max_size": 2 * 2**20, "max_backups": 3, "log_outputs": "3:stderr"}
    return {
        "libvirtd.conf": _libvirtd_conf(settings),
        "qemu.conf": _qemu_conf(settings),
        "virtlogd.conf": _conf(logs),
        **({"ceph.conf": ceph_conf_text(settings.ceph_conf)} if settings.ceph_conf else {}),
        "qemu.apparmor": _QEMU_RULES.lstrip(),
        "novapool-guests.service": _shutdown_unit(settings.shutdown_seconds),
        _TARGET: "[Unit]\nDescription=The point at which guests' scopes may stop\n",
        "settings": _script_settings(fleet),
    }


def _libvirtd_conf(settings: LibvirtSettings) -> str:
    tls = settings.transport == "tls"
    secured = {
        "ca_file": f"{layout.PKI}/ca-cert.pem",
        "cert_file": f"{layout.PKI}/server-cert.pem",
        "key_file": f"{layout.PKI}/server-key.pem",
        "tls_no_verify_certificate": 0,
    }
    return _conf(
        {
            "listen_tls": int(tls),
            "listen_tcp": int(not tls),
            **(secured if tls else {"auth_tcp": "none"}),
            "unix_sock_group": "nova",
            "unix_sock_ro_perms": "0770",
            "unix_sock_rw_perms": "0770",
            "auth_unix_ro": "none",
            "auth_unix_rw": "none",
            # Some firmware gives every machine one UUID, and libvirt then refuses to migrate.
            "host_uuid_source": "machine-id",
            **LIBVIRTD_CONF.options(settings.libvirtd_conf),
        }
    )


def _qemu_conf(settings: LibvirtSettings) -> str:
    vnc = {"vnc_tls": 1, "vnc_tls_x509_verify": 1, "vnc_tls_x509_cert_dir": layout.VNC_PKI}
    return _conf(
        {
            "user": f"+{_QEMU_ID}",
            "group": f"+{_QEMU_ID}",
            "swtpm_user": layout.SWTPM_USER,
            "swtpm_group": layout.SWTPM_USER,
            "stdio_handler": "logd",
            "default_tls_x509_cert_dir": layout.QEMU_PKI,
            "default_tls_x509_verify": 1,
            **(vnc if settings.consoles_need_tls else {}),
            **QEMU_CONF.options(settings.qemu_conf),
        }
    )


def _conf(settings: Mapping[str, object]) -> str:
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())


def _shutdown_unit(seconds: int) -> str:
    """It does its work when it stops, and so before all that it is ordered after."""
    lines = (
        "[Unit]",
        "Description=Shut novapool's guests down before the node",
        f"Wants={_TARGET}",
        *(f"After={units}" for units in _NEEDED_BY_GUESTS),
        "",
        "[Service]",
        "Type=oneshot",
        "RemainAfterExit=yes",
        f"ExecStop=/bin/sh {layout.RUN}/shutdown/shutdown_guests.sh",
        # The script first ends nova-compute, and leaves a process behind that holds its lock.
        f"TimeoutStopSec={seconds + 90}",
        "KillMode=process",
    )
    return "".join(f"{line}\n" for line in lines)


def _script_settings(fleet: Fleet) -> str:
    settings = fleet.spec.libvirt
    variables = {
        "qemu_id": _QEMU_ID,
        "swtpm_id": layout.SWTPM_ID,
        "qemu_certificate": settings.qemu_certificate,
        "guest_ca": guest_ca_name(fleet.name),
        "proxy_ca": "yes" if settings.vnc_ca_config_map else "no",
        "apparmor": "yes" if settings.apparmor else "no",
        "shutdown_seconds": settings.shutdown_seconds,
    }
    return "".join(f"{name}={value}\n" for name, value in variables.items())
