"""The libvirt workload. Nothing in it varies by pool or host, so no such edit outdates its pods."""

from collections.abc import Mapping

from novapool.fleet import Fleet
from novapool.fleet.images import libvirt_image
from novapool.node import layout
from novapool.plan import Plan
from novapool.render import labels
from novapool.render.libvirt_files import libvirt_files
from novapool.render.mounts import Mount, from_node, hypervisor_mounts
from novapool.render.programs import source
from novapool.render.workload import Container, Workload, probe, sidecar_fields, workload

_SCRIPTS = (
    "accounts.sh",
    "apparmor.sh",
    "certificates.sh",
    "common.sh",
    "configure.sh",
    "kvm.sh",
    "leave_cgroups.sh",
    "libvirtd.sh",
    "pki.sh",
    "processes.sh",
    "qemu_pki.sh",
    "ready.sh",
    "shutdown_guests.sh",
    "systemd.sh",
    "virtlogd.sh",
    "watch_certificates.sh",
)
# libvirtd.sh asks the node for 10 s at most, then gives libvirtd 30 s after each of two signals.
_GRACE_SECONDS = 75


def render_libvirt(plan: Plan) -> Workload:
    fleet, settings = plan.fleet, plan.fleet.spec.libvirt
    name = labels.libvirt_name(fleet.name)
    rendered = workload(
        fleet,
        name=name,
        labels={labels.FLEET_LABEL: fleet.name, labels.COMPONENT_LABEL: labels.LIBVIRT},
        image=libvirt_image(fleet),
        files=libvirt_files(fleet) | {script: source(script) for script in _SCRIPTS},
        prepare=[_certificates(fleet)],
        main=_libvirtd(fleet),
        settings=settings.pod,
        sidecars=[_watch(fleet)],
        pod_fields={
            "nodeSelector": {labels.FLEET_LABEL: fleet.name},
            "serviceAccountName": name,
            "terminationGracePeriodSeconds": _GRACE_SECONDS,
        },
        daemon_set_fields={"updateStrategy": {"type": "OnDelete"}},
    )
    if settings.qemu_certificate == "own":
        template = rendered.daemon_set["spec"]["template"]
        template["metadata"]["annotations"][labels.QEMU_CERTIFICATE_ANNOTATION] = "own"
    return rendered


def _certificates(fleet: Fleet) -> Container:
    settings = fleet.spec.libvirt
    need = "issued" if settings.certificates.cert_manager else "required"
    command = _script("certificates.sh", need if settings.transport == "tls" else "optional")
    # An SELinux policy would keep a confined container out of both of the node's folders.
    return Container("certificates", command, _certificate_mounts(fleet), privileged=True)


def _watch(fleet: Fleet) -> Container:
    mode = "reload" if fleet.spec.libvirt.transport == "tls" else "install"
    return Container(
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


def _libvirtd(fleet: Fleet) -> Container:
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
    return Container(labels.LIBVIRT, command, mounts, privileged=True, fields=fields)
