"""Compute nodes as plain provider resources, with names, labels and paths that are not ours."""

from novapool.readback.objects import AGGREGATE, Resource
from tests.fleets import host

IMAGE = "images.example.net/cloud/hypervisor:2025.1-4"
TLS = {"live_migration_scheme": "tls", "live_migration_with_native_tls": "true"}
FSID = "6f1c0c3e-8f0a-4b57-9d55-0d6c1f2a7b11"
PASSWORD = "Tr0ub4dor-horse"


def resource(type, title, /, **props):
    return Resource(type, f"urn:pulumi:test::plain::{type}::{title}", props)


def kubernetes(kind, name, **props):
    group = "apps" if kind.startswith(("DaemonSet", "Deployment")) else "core"
    return resource(f"kubernetes:{group}/v1:{kind}", name, metadata={"name": name}, **props)


def ini(**sections):
    return "".join(
        f"[{section}]\n" + "".join(f"{k} = {v}\n" for k, v in options.items() if v is not None)
        for section, options in sections.items()
    )


def daemon_set(name, command, folder, selector, image=IMAGE, state=None, **spec):
    container = {
        "name": "main",
        "image": image,
        "command": command,
        "volumeMounts": [
            {"name": "etc", "mountPath": folder},
            {"name": "state", "mountPath": "/var/lib/nova"},
        ],
    }
    volumes = [
        {"name": "etc", "configMap": {"name": f"{name}-etc"}},
        {"name": "state", **(state or {"hostPath": {"path": "/srv/nova"}})},
    ]
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"nodeSelector": selector, "containers": [container], "volumes": volumes},
    }
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template, **spec}
    return kubernetes("DaemonSet", name, spec=spec)


def compute(rack, model="Broadwell-noTSX-IBRS", default=None, files=None, pod=None, **libvirt):
    """A ConfigMap, and a DaemonSet for the Nodes of one rack."""
    cpu = {"cpu_mode": "custom", "cpu_models": model}
    if model.startswith("host-"):
        cpu = {"cpu_mode": model}
    conf = ini(
        DEFAULT=default or {},
        libvirt=cpu | TLS | libvirt,
        workarounds={"skip_cpu_compare_on_dest": "true"},
    )
    command = ["/usr/bin/nova-compute", "--config-file", "/etc/nova/nova.conf"]
    return [
        kubernetes("ConfigMap", f"agent-{rack}-etc", data={"nova.conf": conf, **(files or {})}),
        daemon_set(f"agent-{rack}", command, "/etc/nova", {"rack": rack}, **(pod or {})),
    ]


def on_ceph(rack, pool="vms", cluster=f"fsid = {FSID}"):
    files = {"ceph.conf": f"[global]\n  {cluster}\n"}
    options = {"images_rbd_pool": pool, "images_rbd_ceph_conf": "/etc/nova/ceph.conf"}
    return compute(rack, files=files, images_type="rbd", **options)


def hypervisor(conf="listen_tls = 1\n", strategy="OnDelete"):
    command = ["libvirtd", "--listen"]
    return [
        kubernetes("ConfigMap", "virt-etc", data={"libvirtd.conf": conf}),
        daemon_set("virt", command, "/etc/libvirt", {}, updateStrategy={"type": strategy}),
    ]


def label(node, **labels):
    metadata = {"name": node, "labels": labels}
    return resource("kubernetes:core/v1:NodePatch", node, metadata=metadata)


def zone(name, hosts):
    return resource(AGGREGATE, name, name=name, zone=name, hosts=hosts)


def pod_of(resources):
    return resources[1].props["spec"]["template"]["spec"]


def racks(**cpus):
    """Host facts: rack `a` gets the hosts a1, a2 and so on, one for each CPU that is named."""
    return {
        f"{rack}{number}": host(None if cpu == "-" else cpu, rack=rack)
        for rack, names in cpus.items()
        for number, cpu in enumerate(names.split(), 1)
    }


def violating():
    """Resources and host facts that break every rule of the pack."""
    hosts = racks(
        a="broadwell broadwell",
        b="icelake cascadelake",
        c="rome rome rome",
        d="icelake -",
        e="milan",
        f="skylake",
        g="icelake",
        h="broadwell cascadelake",
        i="cascadelake",
        idle="milan",
    )
    hosts["g1"]["cpu"].pop()
    for name, kernel in (("c1", "5.15.0"), ("c2", "6.8.0"), ("c3", "6.8.0")):
        hosts[name]["versions"] = {"kernel": kernel}
    everywhere = compute("all", "qemu64")
    pod_of(everywhere)["nodeSelector"] = {"kubernetes.io/hostname": "f1"}
    empty, elsewhere = compute("empty"), compute("elsewhere")
    pod_of(empty)["nodeSelector"] = {"role": "none"}
    pod_of(elsewhere)["nodeSelector"] = {"role": "spare"}
    everywhere[0].props["data"]["nova.conf"] += ini(spice={"enabled": "true"})
    resources = [
        *hypervisor('listen_tcp = 1\nauth_tcp = "none"\n', "RollingUpdate"),
        *compute(
            "a",
            "Icelake-Server",
            default={"transport_url": f"rabbit://nova:{PASSWORD}@bus.example.net/"},
            pod={"image": "images.example.net/cloud/hypervisor:latest", "state": {"emptyDir": {}}},
        ),
        *compute("b", "host-passthrough"),
        *compute("c", "EPYC-Rome,EPYC,Nehalem", cpu_model_extra_flags="+pdpe1gb,-pdpe1gb"),
        *compute("d", "host-model", images_type="raw"),
        *compute("e", "host-model", images_type="lvm", cpu_model_extra_flags="invtsc,avx512f,pcdi"),
        *compute("f"),
        *compute("g", "Icelake-Server-noTSX"),
        *compute("h"),
        *compute("i", "Cascadelake-Server-noTSX"),
        *everywhere,
        *empty,
        elsewhere[1],
        label("spare-1", role="spare"),
        zone("east", ["a1", "a2", "b1", "b2", "d1", "d2"]),
        zone("west", ["a1", "c1", "c2", "c3"]),
        zone("north", ["h1", "h2", "i1"]),
        zone("nova", ["e1", "g1"]),
    ]
    return resources, hosts
