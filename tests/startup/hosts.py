"""Whole descriptions of a host: an example CPU, with a libvirt and a QEMU around it."""

from typing import NamedTuple

from tests.fleets import CPUS


def _enum(name, values):
    return f"<enum name='{name}'>{''.join(f'<value>{v}</value>' for v in values.split())}</enum>"


def _yes(condition):
    return "yes" if condition else "no"


class Hypervisor(NamedTuple):
    """By default it can do all that a fleet may ask for, apart from SEV."""

    libvirt: str = "11.3.0"
    qemu: str = "10.1.0"
    cpu: str = "icelake"
    kvm: bool = True
    machines: str = "pc=pc-i440fx-8.2 q35=pc-q35-8.2 pc-q35-7.2"
    modes: str = "host-passthrough host-model"
    graphics: str = "vnc spice"
    video: str = "vga cirrus virtio qxl"
    tpm: str = "passthrough emulator"
    sev: bool = False
    iommu: bool = True
    pages: str = "4 2048 1048576"

    @property
    def versions(self):
        return {"libvirt": self.libvirt, "qemu": self.qemu}

    def facts(self, folder):
        """Its entry in `hosts`, with the files written into `folder`."""
        folder.mkdir(parents=True, exist_ok=True)
        texts = {"capabilities": self._capabilities(), "domcapabilities": self._domain()}
        for name, text in texts.items():
            (folder / f"{name}.xml").write_text(text)
        return {"cpu": [str(folder / f"{name}.xml") for name in texts], "versions": self.versions}

    def _capabilities(self):
        machines = ""
        for name, _, canonical in (each.partition("=") for each in self.machines.split()):
            if canonical:
                machines += f"<machine canonical='{canonical}'>{name}</machine>"
            machines += f"<machine>{canonical or name}</machine>"
        domains = "<domain type='qemu'/>" + "<domain type='kvm'/>" * self.kvm
        guest = (
            "<guest><os_type>hvm</os_type><arch name='x86_64'><wordsize>64</wordsize>"
            f"<emulator>/usr/bin/qemu-system-x86_64</emulator>{machines}{domains}</arch></guest>"
        )
        pages = "".join(f"<pages unit='KiB' size='{size}'/>" for size in self.pages.split())
        return (
            (CPUS / f"{self.cpu}.capabilities.xml")
            .read_text()
            .replace("</cpu>", f"{pages}</cpu><iommu support='{_yes(self.iommu)}'/>")
            .replace("</capabilities>", f"{guest}</capabilities>")
        )

    def _domain(self):
        text = (CPUS / f"{self.cpu}.domcapabilities.xml").read_text()
        for mode in {"host-passthrough", "host-model"} - set(self.modes.split()):
            text = text.replace(f"'{mode}' supported='yes'", f"'{mode}' supported='no'")
        if not self.kvm:
            text = text.replace("<domain>kvm<", "<domain>qemu<")
        machine = self.machines.split()[0].rpartition("=")[2]
        secure = _enum("secure", "yes no")
        rest = (
            f"<machine>{machine}</machine><vcpu max='255'/>"
            f"<os supported='yes'>{_enum('firmware', 'efi')}"
            f"<loader supported='yes'><value>/usr/share/OVMF/CODE.fd</value>{secure}</loader></os>"
            f"<devices><graphics supported='yes'>{_enum('type', self.graphics)}</graphics>"
            f"<video supported='yes'>{_enum('modelType', self.video)}</video>"
            f"<tpm supported='yes'>{_enum('model', 'tpm-tis')}{_enum('backendModel', self.tpm)}"
            f"</tpm></devices><features><sev supported='{_yes(self.sev)}'/></features>"
        )
        return text.replace("</domainCapabilities>", f"{rest}</domainCapabilities>")
