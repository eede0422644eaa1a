"""libvirt pods that answer with the example CPUs."""

from novapool.cloud.connections import CloudError
from novapool.cloud.libvirt_pods import NO_POD, LibvirtShell, Limits
from novapool.snapshot import LiveNode
from tests.cpu import examples

MACHINE = "pc-q35-8.2"


def virsh(cpu="icelake", qemu="8.2.2", serial="1", machines=(MACHINE,), lacks=None):
    """What a pod prints when it is asked about its host."""
    types = "".join(f"<machine maxCpus='255'>{each}</machine>" for each in machines)
    for alias, canonical in ("q35", machines[0]), ("pc", machines[0].replace("q35", "i440fx")):
        types += f"<machine canonical='{canonical}' maxCpus='255'>{alias}</machine>"
    capabilities = (
        examples.text(cpu, "capabilities")
        .replace("<host>", f"<host><uuid>{serial}</uuid>")
        .replace("</cpu>", f"<counter name='tsc' frequency='{serial}'/></cpu>")
        .replace("</host>", f"</host><guest><arch name='x86_64'>{types}</arch></guest>")
    )
    offered = examples.text(cpu)
    if lacks:
        offered = offered.replace(
            "</vendor>", f"</vendor><feature policy='disable' name='{lacks}'/>"
        )
    version = f"Running hypervisor: QEMU {qemu}\nRunning against daemon: 10.0.0\n"
    return "--novapool--\n".join([version, capabilities, offered])


def domain(uuid, model="Skylake-Server", *flags, vendor=None, machine=MACHINE, added=()):
    """What a pod prints of one guest. QEMU has `added` flags to those that libvirt asked for."""

    def document(flags):
        policies = {"+": "require", "-": "disable"}
        features = "".join(f"<feature policy='{policies[f[0]]}' name='{f[1:]}'/>" for f in flags)
        made_by = f"<vendor>{vendor}</vendor>" if vendor else ""
        cpu = f"<cpu mode='custom'><model>{model}</model>{made_by}{features}</cpu>"
        if model == "host-passthrough":
            cpu = f"<cpu mode='{model}' check='none'>{features}</cpu>"
        system = f"<os><type arch='x86_64' machine='{machine}'>hvm</type></os>"
        return f"<domain><uuid>{uuid}</uuid>{system}{cpu if model else ''}</domain>\n"

    return "".join(f"{document(each)}<!--novapool-->\n" for each in ((*flags, *added), flags))


class Pods(LibvirtShell):
    def __init__(self, answers):
        super().__init__(None, Limits())
        self.answers = answers

    def run(self, node, script):
        answer = self.answers.get(node, CloudError(NO_POD))
        if isinstance(answer, Exception):
            raise answer
        return answer


def node(name, ready=True, kernel="6.8.0-45", **labels):
    return LiveNode(name, ready, {"role": "compute", **labels}, {}, kernel)
