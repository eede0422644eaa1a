"""CPUs for tests, made from the generated examples in stacks/cpus."""

from pathlib import Path

from novapool.cpu import Catalogues, GuestCpu, HostCpu, identify, parse_description

FOLDER = Path(__file__).resolve().parents[2] / "stacks/cpus"
INTEL = ("broadwell", "skylake", "cascadelake", "icelake", "sapphirerapids")
AMD = ("rome", "milan")
BOTH = ("capabilities", "domcapabilities")

HOST_MODEL = GuestCpu("host-model")
PASSTHROUGH = GuestCpu("host-passthrough")

FLAGS = (
    "fpu vme de pse tsc msr pae mce cx8 apic sep mtrr pge mca cmov pat pse36 clflush dts mmx fxsr "
    "sse sse2 ht syscall nx pdpe1gb rdtscp lm constant_tsc pni pclmulqdq vmx ssse3 fma cx16 pcid "
    "sse4_1 sse4_2 x2apic movbe popcnt tsc_deadline_timer aes xsave avx f16c rdrand lahf_lm abm "
    "3dnowprefetch ssbd ibrs ibpb stibp vnmi fsgsbase bmi1 avx2 smep bmi2 erms invpcid rdseed adx "
    "smap xsaveopt arat md_clear"
)
CPUINFO = (
    "processor\t: 0\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 79\nstepping\t: 1\n"
    f"microcode\t: 0xb000040\ncpu MHz\t\t: 2200.000\nflags\t\t: {FLAGS}\n"
    "vmx flags\t: vnmi avx512f\n"
)
ARM = "<cpu><arch>aarch64</arch><model>Neoverse-N1</model><feature name='asimd'/></cpu>"


def text(name: str, kind: str = "domcapabilities") -> str:
    return (FOLDER / f"{name}.{kind}.xml").read_text()


def from_text(*texts: str, libvirt: str | None = None) -> HostCpu:
    return identify([parse_description(each) for each in texts], libvirt, Catalogues.builtin())


def cpu(name: str, libvirt: str | None = None, kinds: tuple[str, ...] = BOTH) -> HostCpu:
    return from_text(*(text(name, kind) for kind in kinds), libvirt=libvirt)


def edited(name: str, *flags: str, libvirt: str | None = None) -> HostCpu:
    """An example whose KVM offers each `+flag` and withholds each `-flag`."""
    xml = text(name)
    for flag in flags:
        for policy in ("require", "disable"):
            xml = xml.replace(f"<feature policy='{policy}' name='{flag[1:]}'/>", "")
        policy = "disable" if flag[0] == "-" else "require"
        xml = xml.replace("</vendor>", f"</vendor><feature policy='{policy}' name='{flag[1:]}'/>")
    return from_text(xml, text(name, "capabilities"), libvirt=libvirt)


def custom(models: str, *flags: str) -> GuestCpu:
    return GuestCpu("custom", tuple(models.split(",")), flags)
