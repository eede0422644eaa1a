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
