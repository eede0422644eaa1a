"""The libvirt workload and its configuration, to which node/configure.sh adds on the node.

There is one for each architecture. Nothing in it varies by pool or host, so no such edit outdates
its pods.
"""

import json
from collections.abc import Mapping

from novapool.fleet import Fleet
from novapool.fleet.images import libvirt_image
from novapool.fleet.raw_conf import LIBVIRTD_CONF, QEMU_CONF, ceph_conf_text
from novapool.fleet.runtime import LibvirtSettings
from novapool.fleet.settings import X86
from novapool.node import layout
from novapool.plan import Plan
from novapool.render import labels
from novapool.render.objects import Mount, from_node, hypervisor_mounts, one_per_node
from novapool.render.workload import (
    ContainerSpec,
    Workload,
    probe,
    shell_scripts,
    sidecar_fields,
    workload,
)

# libvirtd.sh asks the node for 10 s at most, then gives libvirtd 30 s after each of two signals.
_GRACE_SECONDS = 75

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
    # The switch and the storage may run in pods.
    "kubelet.service containerd.service crio.service docker.service",
    "k3s.service k3s-agent.service rke2-agent.service rke2-server.service k0sworker.service",
)

_QEMU_RULES = f"""
  # Added by novapool. Its libvirtd is unconfined, and hands QEMU one end of a socket pair.
  unix (send, receive) type=stream addr=none peer=(label=unconfined),
  {layout.QEMU_PKI}/{{,*}} r,
  {layout.VNC_PKI}/{{,*}} r,
  /etc/ceph/ceph.conf r,
"""


def render_libvirt(plan: Plan, arch: str = X86) -> Workload:
    fleet, settings = plan.fleet, plan.fleet.spec.libvirt
    own = {labels.FLEET_LABEL: fleet.name, labels.COMPONENT_LABEL: labels.LIBVIRT}
    # Kubernetes holds a pod's anti-affinity against newer pods too, so x86's pods need none.
    apart = {} if arch == X86 else {"affinity": one_per_node(labels.LIBVIRT)}
    rendered = workload(
        fleet,
        name=labels.libvirt_name(fleet.name, arch),
        labels=own if arch == X86 else own | {labels.ARCH_LABEL: arch},
        image=libvirt_image(fleet, arch),
        files=libvirt_files(fleet) | shell_scripts(),
        prepare=[_certificates(fleet)],
        main=_libvirtd(fleet),
        settings=settings.pod,
        sidecars=[_watch(fleet)],
        pod_fields={
            "nodeSelector": {labels.FLEET_LABEL: labels.membership(fleet.name, arch)},
            **apart,
            "serviceAccountName": labels.libvirt_name(fleet.name),
            "terminationGracePeriodSeconds": _GRACE_SECONDS,
        },
        daemon_set_fields={"updateStrategy": {"type": "OnDelete"}},
    )
    if settings.qemu_certificate == "own":
        template = rendered.daemon_set["spec"]["template"]
        template["metadata"]["annotations"][labels.QEMU_CERTIFICATE_ANNOTATION] = "own"
    return rendered


def render_libvirts(plan: Plan) -> dict[str, Workload]:
    """By architecture."""
    return {arch: render_libvirt(plan, arch) for arch in plan.architectures}


def _certificates(fleet: Fleet) -> ContainerSpec:
    settings = fleet.spec.libvirt
    need = "issued" if settings.certificates.cert_manager else "required"
    command = _script("certificates.sh", need if settings.transport == "tls" else "optional")
    # An SELinux policy would keep a confined container out of both of the node's folders.
    return ContainerSpec("certificates", command, _certificate_mounts(fleet), privileged=True)


def _watch(fleet: Fleet) -> ContainerSpec:
    mode = "reload" if fleet.spec.libvirt.transport == "tls" else "install"
    return ContainerSpec(
        "watch-certificate",
        _script("watch_certificates.sh", mode, "5"),
        [*_certificate_mounts(fleet), from_node("/run/libvirt")],
        fields=sidecar_fields("CHOWN", "DAC_OVERRIDE"),
    )


def _certificate_mounts(fleet: Fleet) -> list[Mount]:
    """Not for libvirtd's container, where QEMU runs: they hold a CA's key, and other nodes'."""
    settings, given = fleet.spec.libvirt, fleet.spec.libvirt.certificates
    volume: Mapping[str, object]
    volume = {"secretName": labels.guest_ca_name(fleet.name), "defaultMode": 0o400}
    mounts = [Mount("guest-ca", layout.GUEST_CA, "secret", volume, True), from_node(layout.RUN)]
    if settings.vnc_ca_config_map:
        # Optional: without the ConfigMap the proxy is refused, but libvirt still starts.
        volume = {"name": settings.vnc_ca_config_map, "optional": True}
        mounts.append(Mount("vnc-ca", layout.TRUSTED, "configMap", volume, True))
    if given.cert_manager:
        return mounts
    if given.secret:
        kind, optional = "secret", settings.transport != "tls"
        volume = {"secretName": given.secret, "defaultMode": 0o400, "optional": optional}
    else:
        kind, volume = "hostPath", {"path": given.host_path, "type": "DirectoryOrCreate"}
    return [Mount("certificates", layout.CERTIFICATES, kind, volume, True), *mounts]


def _script(name: str, *arguments: str) -> list[str]:
    return ["sh", f"{layout.FROZEN}/{name}", *arguments]


def _libvirtd(fleet: Fleet) -> ContainerSpec:
    mounts = [
        *hypervisor_mounts(),
        from_node("/sys/fs/cgroup", "Directory"),
        from_node("/etc/libvirt/qemu"),
        from_node("/etc/libvirt/secrets"),
        from_node("/etc/mdevctl.d"),
        from_node("/var/log/libvirt"),
    ]
    if fleet.spec.libvirt.ceph_conf:
        # On the node, since a guest may attach its first Ceph volume after this pod has gone.
        volume = {"path": f"{layout.RUN}/ceph", "type": "DirectoryOrCreate"}
        mounts.append(Mount("ceph", "/etc/ceph", "hostPath", volume, True))
    # No liveness probe: libvirtd is slow when its storage is, and a restart aborts migrations.
    fields = {
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
        "readinessProbe": probe(_script("ready.sh"), period=10, timeout=30, failures=3),
    }
    command = _script("libvirtd.sh")
    return ContainerSpec(labels.LIBVIRT, command, mounts, privileged=True, fields=fields)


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
        "novapool-guests.conf": "[Unit]\nBefore=novapool-guests.service\n",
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
        "guest_ca": labels.guest_ca_name(fleet.name),
        "proxy_ca": "yes" if settings.vnc_ca_config_map else "no",
        "apparmor": "yes" if settings.apparmor else "no",
        "shutdown_seconds": settings.shutdown_seconds,
    }
    return "".join(f"{name}={value}\n" for name, value in variables.items())
