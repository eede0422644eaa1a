import json

import pytest

from novapool.cpu import ArmCore, Catalogues, CpuInputError, identify, parse_description
from novapool.fleet.load import fleet_from_data
from novapool.fleet.packed import pack, unpack
from novapool.snapshot.readings import from_libvirt

CPU = "<arch>x86_64</arch><model>Broadwell</model><vendor>Intel</vendor>"
FLAGS = "fpu cx8 syscall nx lm pni lahf_lm"


def capabilities(domains=("qemu", "kvm")):
    types = "".join(f"<domain type='{name}'/>" for name in domains)
    return f"""<capabilities><host><uuid>1</uuid>
      <cpu>{CPU}<maxphysaddr mode='emulate' bits='46'/><pages unit='KiB' size='2048'/></cpu>
      <iommu support='no'/></host>
      <guest><arch name='i686'><machine>isapc</machine><domain type='kvm'/></arch></guest>
      <guest><arch name='x86_64'><emulator>/usr/bin/kvm</emulator>
        <machine>pc-i440fx-7.2</machine><machine canonical='pc-i440fx-7.2'>pc</machine>
        <machine canonical='pc-q35-7.2'>q35</machine><machine>pc-q35-7.2</machine>{types}
      </arch></guest></capabilities>"""


def domcapabilities(machine="pc-i440fx-7.2", secure="no", domain="kvm", chip="a"):
    return f"""<domainCapabilities><path>/usr/bin/kvm</path><domain>{domain}</domain>
      <machine>{machine}</machine><arch>x86_64</arch><vcpu max='255'/>
      <os supported='yes'><enum name='firmware'/><loader supported='yes'><value>/a.fd</value>
        <enum name='secure'><value>{secure}</value></enum></loader></os>
      <cpu><mode name='maximum' supported='no'/><mode name='host-model' supported='yes'>
        <model>Broadwell</model><maxphysaddr mode='passthrough' limit='46'/></mode></cpu>
      <devices><tpm supported='no'/></devices>
      <features><sev supported='yes'><maxGuests>15</maxGuests><cpu0Id>{chip}</cpu0Id></sev>
      </features></domainCapabilities>"""


def host(*texts):
    return identify([parse_description(text) for text in texts], None, Catalogues.builtin())


def discovered(*documents):
    return from_libvirt("\n--novapool--\n".join(["Running against daemon: 9.0.0", *documents]))


def test_capabilities_give_the_machine_types_of_the_hosts_own_architecture():
    platform = host(capabilities()).platform
    assert (platform.kvm, platform.emulator, platform.iommu) == (True, "/usr/bin/kvm", False)
    assert (platform.address_bits, platform.page_sizes) == (46, (2048,))
    assert (platform.default_machine, platform.canonical("q35")) == ("pc-i440fx-7.2", "pc-q35-7.2")
    assert platform.has_machine("isapc") is False
    assert platform.supports("cpu/host-model") is None


def test_domcapabilities_tell_no_from_not_known():
    platform = host(domcapabilities()).platform
    paths = "cpu/host-model", "cpu/maximum", "devices/tpm", "features/sev", "features/sgx"
    assert [platform.supports(path) for path in paths] == [True, False, False, True, None]
    paths = "os/firmware", "os/loader", "features/sev/maxGuests", "devices/graphics/type"
    assert [platform.values(path) for path in paths] == [set(), {"/a.fd"}, {"15"}, None]
    assert (platform.has_machine("pc-i440fx-7.2"), platform.has_machine("q35")) == (True, None)
    assert platform.address_bits == 46


def test_the_answers_for_two_machine_types_are_put_together():
    platform = host(domcapabilities("pc-q35-7.2", "yes"), domcapabilities()).platform
    assert platform.values("os/loader/secure") == {"yes", "no"}
    assert platform.default_machine == "pc-i440fx-7.2"


@pytest.mark.parametrize(
    ("texts", "kvm"),
    [
        ([capabilities(["qemu"])], False),
        ([domcapabilities(domain="qemu")], False),
        ([domcapabilities(domain="qemu"), capabilities()], True),
        ([f"<cpu>{CPU}</cpu>"], None),
        ([f"Vendor ID: GenuineIntel\nFlags: {FLAGS}\n"], False),
        ([f"Vendor ID: GenuineIntel\nFlags: vmx {FLAGS}\n"], None),
    ],
)
def test_kvm(texts, kvm):
    platform = host(*texts).platform
    assert platform.kvm is kvm
    assert bool(platform.no_kvm_because) == (kvm is False)


def test_the_kernel_and_nova_give_the_address_width():
    lscpu = f"Address sizes: 39 bits physical, 48 bits virtual\nFlags: {FLAGS}\n"
    info = json.dumps({"model": "Broadwell", "features": [], "maxphysaddr": {"bits": 39}})
    assert [host(text).platform.address_bits for text in (lscpu, info)] == [39, 39]


def test_three_tools_name_one_arm_core():
    cpuinfo = (
        "processor : 0\nFeatures : fp asimd\nCPU implementer : 0x41\nCPU variant : 0x3\n"
        "CPU part : 0xd0c\nCPU revision : 1\n"
    )
    lscpu = (
        "Architecture: aarch64\nVendor ID: ARM\nModel name: Neoverse-N1\nModel: 1\n"
        "Stepping: r3p1\nFlags: fp asimd\n"
    )
    xml = "<cpu><arch>aarch64</arch><model>Neoverse-N1</model><vendor>ARM</vendor></cpu>"
    core = ArmCore(0x41, 0xD0C, 3, 1, "Neoverse-N1")
    assert host(cpuinfo).platform.arm == host(lscpu).platform.arm == core
    assert host(xml).platform.arm == core._replace(variant=None, revision=None)
    assert host(xml, cpuinfo).platform.arm == core
    with pytest.raises(CpuInputError, match="part is 0xd0c in one and 0xd4f in another"):
        host(xml, cpuinfo.replace("0xd0c", "0xd4f"))


def test_the_platform_names_no_group():
    assert host(capabilities()).group_name == host(f"<cpu>{CPU}</cpu>").group_name


def test_discover_stores_the_platform_but_not_what_tells_equal_machines_apart():
    files = discovered(capabilities(), domcapabilities()).files
    assert host(*files.values()).platform == host(capabilities(), domcapabilities()).platform
    assert discovered(capabilities(), domcapabilities(chip="b")).files == files
    without_kvm = discovered(capabilities(["qemu"]), domcapabilities(domain="qemu"))
    assert host(*without_kvm.files.values()).platform.kvm is False


def test_the_record_of_an_up_keeps_the_platform(tmp_path):
    (tmp_path / "a.xml").write_text(capabilities())
    data = {
        "version": "1",
        "openstack_release": "2025.1",
        "defaults": {"live_migration_interface": "eth1"},
        "hosts": {"a": {"cpu": "a.xml"}},
    }
    fleet = unpack(pack(fleet_from_data(data, tmp_path)))
    assert fleet.cpus["a"].platform == host(capabilities()).platform
