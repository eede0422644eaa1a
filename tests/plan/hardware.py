"""Variations on the example CPUs, and checks that the migration tests share."""

from tests.fleets import CPUS, host

CEPH = {"fsid": "3b0f5a52-7c1e-4d0b-9a47-52c1d6e8f904", "monitors": ["192.0.2.10"]}


def without(folder, cpu, *flags, formats=("capabilities", "domcapabilities"), **labels):
    """A host whose CPU is an example's, less some flags."""
    files = []
    for each in formats:
        lines = (CPUS / f"{cpu}.{each}.xml").read_text().splitlines()
        text = "\n".join(line for line in lines if not any(f"name='{f}'" in line for f in flags))
        if each == "domcapabilities":
            disabled = "".join(f"<feature policy='disable' name='{flag}'/>" for flag in flags)
            text = text.replace("</vendor>", f"</vendor>{disabled}")
        files.append(folder / f"{cpu}-{'-'.join(flags)}.{each}.xml")
        files[-1].write_text(text)
    return {"labels": labels, "cpu": list(map(str, files))}


def running(cpu="icelake", labels=None, **versions):
    return host(cpu, **(labels or {})) | {"versions": versions}


def kinds(reasons):
    return [reason.kind for reason in reasons]


def arm(folder, model="Neoverse-V2", flags="fp asimd aes atomics", labels=None, **versions):
    features = "".join(f"<feature name='{flag}'/>" for flag in flags.split())
    cpu = f"<cpu><arch>aarch64</arch><model>{model}</model><vendor>ARM</vendor>{features}</cpu>"
    text = f"<capabilities><host>{cpu}</host></capabilities>"
    return {"cpu": [written(folder, text)], "labels": labels or {}, "versions": versions}


def built(folder, cpu="icelake", *, shown=None, listed=None, more="", bits=None, **versions):
    """An example whose domcapabilities show a machine type, or whose capabilities list them all.

    `listed` maps each name to the type that it stands for, and `more` joins the domcapabilities.
    """
    own, offered = ((CPUS / f"{cpu}.{f}capabilities.xml").read_text() for f in ("", "dom"))
    machine = f"<machine>{shown}</machine>" if shown else ""
    offered = offered.replace("</domainCapabilities>", f"{machine}{more}</domainCapabilities>")
    if bits:
        own = own.replace("</vendor>", f"</vendor><maxphysaddr mode='emulate' bits='{bits}'/>")
    if listed:
        types = "".join(f"<machine canonical='{to}'>{n}</machine>" for n, to in listed.items())
        guest = f"<guest><arch name='x86_64'>{types}<domain type='kvm'/></arch></guest>"
        own = own.replace("</capabilities>", f"{guest}</capabilities>")
    return {"cpu": [written(folder, own), written(folder, offered)], "versions": versions}


def written(folder, text):
    path = folder / f"{len(list(folder.iterdir()))}.txt"
    path.write_text(text)
    return str(path)
