"""The libvirt workload. Nothing in it varies by pool or host, so no such edit outdates its pods."""

import json
from collections.abc import Mapping

from novapool.fleet.runtime import Libvirt
from novapool.node import layout
from novapool.plan import Plan
from novapool.render import labels
from novapool.render.container_images import libvirt_image
from novapool.render.mounts import Mount, from_node, hypervisor_mounts
from novapool.render.programs import source
from novapool.render.workload import Container, Workload, probe, sidecar_fields, workload

_SCRIPTS = (
    "certificates.sh",
    "common.sh",
    "kvm.sh",
    "leave_cgroups.sh",
    "libvirtd.sh",
    "pki.sh",
    "watch_certificates.sh",
)
_VNC_SCRIPT = "vnc_pki.sh"
_VNC_PKI = f"{layout.RUN}/vnc-pki"
# libvirtd.sh gives libvirtd 30 s after SIGTERM, and as long again after SIGKILL.
_GRACE_SECONDS = 75


def render_libvirt(plan: Plan) -> Workload:
    fleet, settings = plan.fleet, plan.fleet.spec.libvirt
    name = labels.libvirt_name(fleet.name)
    scripts, prepare, sidecars = [*_SCRIPTS], [_certificates(settings)], [_watch(settings)]
    if proxy_ca := settings.vnc_ca_config_map:
        scripts.append(_VNC_SCRIPT)
        prepare.append(_vnc_pki("vnc-ca", proxy_ca))
        sidecars.append(_vnc_pki("watch-vnc-ca", proxy_ca, "5"))
    return workload(
        fleet,
        name=name,
        labels={labels.FLEET_LABEL: fleet.name, labels.COMPONENT_LABEL: labels.LIBVIRT},
        image=libvirt_image(fleet),
        files={
            "libvirtd.conf": _libvirtd_conf(tls=settings.transport == "tls"),
            "qemu.conf": _qemu_conf(settings),
            **{script: source(script) for script in scripts},
        },
        prepare=prepare,
        main=_libvirtd(),
        settings=settings.pod,
        sidecars=sidecars,
        pod_fields={
            "nodeSelector": {labels.FLEET_LABEL: fleet.name},
            "serviceAccountName": name,
            "terminationGracePeriodSeconds": _GRACE_SECONDS,
        },
        daemon_set_fields={"updateStrategy": {"type": "OnDelete"}},
    )


def _libvirtd_conf(*, tls: bool) -> str:
    secured = {
        "ca_file": f"{layout.PKI}/ca-cert.pem",
        "cert_file": f"{layout.PKI}/server-cert.pem",
        "key_file": f"{layout.PKI}/server-key.pem",
        "tls_no_verify_certificate": 0,
    }
    # Without listen_addr, libvirtd listens on every IPv4 and IPv6 address.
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
            "log_outputs": "3:stderr",
        }
    )


def _qemu_conf(settings: Libvirt) -> str:
    return _conf(
        {
            "user": "nova",
            "group": "nova",
            # virtlogd would end with the pod, and take the guests' consoles with it.
            "stdio_handler": "file",
            "security_driver": "none",
            "default_tls_x509_cert_dir": layout.PKI,
            "default_tls_x509_verify": 1,
            **({"vnc_tls": 1, "vnc_tls_x509_verify": 1} if settings.vnc_tls else {}),
            **({"vnc_tls_x509_cert_dir": _VNC_PKI} if settings.vnc_ca_config_map else {}),
        }
    )


def _conf(settings: Mapping[str, object]) -> str:
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())


def _certificates(settings: Libvirt) -> Container:
    need = "issued" if settings.certificates.cert_manager else "required"
    command = _script("certificates.sh", need if settings.transport == "tls" else "optional")
    # An SELinux policy would keep a confined container out of both of the node's folders.
    return Container("certificates", command, _certificate_mounts(settings), privileged=True)


def _watch(settings: Libvirt) -> Container:
    mode = "reload" if settings.transport == "tls" else "install"
    return Container(
        "watch-certificate",
        _script("watch_certificates.sh", mode, "5"),
        [*_certificate_mounts(settings), from_node("/run/libvirt")],
        fields=sidecar_fields("CHOWN", "DAC_OVERRIDE"),
    )


def _vnc_pki(name: str, config_map: str, *arguments: str) -> Container:
    # Optional: without the ConfigMap the proxy is refused, but libvirt still starts.
    volume = {"name": config_map, "optional": True}
    mounts = [Mount("vnc-ca", layout.TRUSTED, "configMap", volume, True), from_node(layout.RUN)]
    command = _script(_VNC_SCRIPT, *arguments)
    return Container(name, command, mounts, fields=sidecar_fields("CHOWN", "DAC_OVERRIDE"))


def _certificate_mounts(settings: Libvirt) -> list[Mount]:
    """Not for libvirtd's container: the source may hold other nodes' keys."""
    given, run = settings.certificates, from_node(layout.RUN)
    if given.cert_manager:
        return [run]
    volume: Mapping[str, object]
    if given.secret:
        kind, optional = "secret", settings.transport != "tls"
        volume = {"secretName": given.secret, "defaultMode": 0o400, "optional": optional}
    else:
        kind, volume = "hostPath", {"path": given.host_path, "type": "DirectoryOrCreate"}
    return [Mount("certificates", layout.CERTIFICATES, kind, volume, True), run]


def _script(name: str, *arguments: str) -> list[str]:
    return ["sh", f"{layout.FROZEN}/{name}", *arguments]


def _libvirtd() -> Container:
    mounts = [
        *hypervisor_mounts(),
        from_node("/sys/fs/cgroup", "Directory"),
        from_node("/etc/libvirt/qemu"),
        from_node("/etc/libvirt/secrets"),
        from_node("/etc/mdevctl.d"),
        from_node("/var/log/libvirt"),
    ]
    # No liveness probe: libvirtd is slow when its storage is, and a restart aborts migrations.
    version = ["virsh", "--connect", "qemu:///system", "version"]
    fields = {
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
        "readinessProbe": probe(version, period=10, timeout=30, failures=3),
    }
    command = _script("libvirtd.sh")
    return Container(labels.LIBVIRT, command, mounts, privileged=True, fields=fields)
