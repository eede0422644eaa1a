"""Finds the CPU description in whatever a tool printed, and hands it to its reader."""

import hashlib
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from novapool.cpu.description import Description
from novapool.cpu.files import CpuInputError, line_at, parse_json, reading
from novapool.cpu.readers import cpu_info, kernel, labels, libvirt_xml

_FORMATS = (
    "the output of `virsh domcapabilities` (best), `virsh capabilities`, `cat /proc/cpuinfo` or "
    "`lscpu`, a <cpu> element, Nova's cpu_info, Ironic's inventory, Ansible's facts, or a Node "
    "with the labels of Node Feature Discovery or KubeVirt"
)
_INSTEAD = "save the output of `virsh domcapabilities` and of `virsh capabilities`"
# Output that people have at hand, and that holds no CPU.
_NEAR_MISSES = {
    r"^(Host CPU|CPU described in|The CPU provided by) .*(identical|superset|incompatible)": (
        f"this is libvirt's verdict on two CPUs, and describes neither; on each host, {_INSTEAD}"
    ),
    r"^error: ": "this is an error message; run the command again until it succeeds",
    r"^Compiled against library": "this is the output of `virsh version`; it goes under `versions`",
    r"^CPU model: ": f"`virsh nodeinfo` shows no CPU flags; {_INSTEAD}",
    r"^(# CPU,Core|CPU +NODE +SOCKET)": "this table shows no flags; run `lscpu` without options",
    r"hypervisor_hostname|Hypervisor Hostname": (
        "this hypervisor has no cpu_info; Nova returns it only below microversion 2.88, "
        "so ask with `openstack --os-compute-api-version 2.87 hypervisor show`"
    ),
    r"ansible_facts|ansible_processor": (
        f"these facts hold no `ansible_flags`; gather them with a newer Ansible, or {_INSTEAD}"
    ),
    r'kubernetes\.io/hostname|\bkind"?: "?Node|^NAME +STATUS +ROLES': (
        "this shows no CPU labels of Node Feature Discovery or KubeVirt; `kubectl get node NAME "
        "-o json` shows all that a Node has"
    ),
}
_XML = re.compile(r"^[ \t]*<[A-Za-z?!]", re.MULTILINE)
# Ansible writes `HOST | SUCCESS => ` before its JSON.
_JSON = re.compile(r"""(?:^[ \t]*|=> )(\{\s*["}]|\[\s*\{\s*"|"\{)""", re.MULTILINE)
# These are kubectl's YAML and `describe`, in which an annotation can be a line of JSON.
_NODE_AS_TEXT = re.compile(r"^[ -]*(?:metadata|[Ll]abels|[Aa]nnotations):", re.MULTILINE)
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# pdsh and clush put the host's name before each line, and a mail program its `>`.
_MARGIN = re.compile(r"[\w.-]+:(?= )|>")
_HOLD_TEXT = ("cpu_info", "stdout")
_REMEMBERED = 4096

_by_digest: dict[bytes, Description] = {}


def read_description(path: Path) -> Description:
    """Read a file in any supported format. Raises CpuInputError."""
    with reading(path) as text:
        digest = hashlib.sha256(text.encode()).digest()
        description = _by_digest.get(digest) or parse_description(text)
    if len(_by_digest) >= _REMEMBERED:
        _by_digest.clear()
    _by_digest[digest] = description
    return description


def parse_description(text: str) -> Description:
    """Read text in any supported format. Raises CpuInputError."""
    if "\x1b" in text:
        text = _TERMINAL_CODE.sub("", text)
    if not text.strip():
        raise CpuInputError(f"the file is empty; expected {_FORMATS}")
    text = _without_margin(text.replace("\xa0", " "))
    if description := _in_text(text):
        return _shared(description)
    causes = (why for sign, why in _NEAR_MISSES.items() if re.search(sign, text, re.MULTILINE))
    raise CpuInputError(next(causes, f"this is not a CPU description; expected {_FORMATS}"))


@lru_cache(maxsize=_REMEMBERED)
def _shared(description: Description) -> Description:
    """One object for each distinct CPU, so that a fleet's memory grows with its kinds of host."""
    return description


def _without_margin(text: str) -> str:
    if not (margin := _MARGIN.match(text)):
        return text
    lines = text.rstrip("\n").split("\n")
    if len(lines) == 1 or not all(line.startswith(margin[0]) for line in lines):
        return text
    if margin[0] == "flags:":  # It is the line of each processor.
        return text
    return "\n".join(line.removeprefix(margin[0]).removeprefix(" ") for line in text.split("\n"))


def _in_text(text: str) -> Description | None:
    is_node = not text.startswith("<") and _NODE_AS_TEXT.search(text)
    if is_node and (description := labels.read_text(text)):
        return description
    if _XML.search(text):
        return libvirt_xml.read_xml(text)
    if start := _JSON.search(text):
        value, end = parse_json(text, start.start(1))
        if second := _JSON.search(text, end):
            raise CpuInputError(
                "a second JSON value starts here; keep each description in a file of its own",
                line=line_at(text, second.start(1)),
            )
        found = list(_in_data(value, holds_text=True))
        if len(found) > 1:
            raise CpuInputError(f"the JSON describes {len(found)} CPUs; keep each in its own file")
        return next(iter(found), None)
    if info := cpu_info.info_in_text(text):
        return cpu_info.read_cpu_info(info)
    return labels.read_text(text) or kernel.read_kernel_text(text)


def _in_data(value: object, holds_text: bool = False) -> Iterator[Description]:
    """The descriptions at any depth of a JSON value."""
    if isinstance(value, str):
        if holds_text and (description := _in_text(value)):
            yield description
    elif isinstance(value, list):
        found = [description for item in value for description in _in_data(item)]
        if found and len(value) > 1:
            raise CpuInputError(
                f"the JSON lists {len(value)} entries; keep each host in a file of its own"
            )
        yield from found
    elif isinstance(value, dict):
        if "lscpu" in value:
            yield kernel.read_lscpu_json(value["lscpu"])
        elif "features" in value and (holds_text or "arch" in value or "model" in value):
            yield cpu_info.read_cpu_info(value)
        elif any(key.startswith(labels.PREFIXES) for key in value):
            yield labels.read_labels(value)
        elif description := kernel.read_inventory(value):
            yield description
        else:
            for key, item in value.items():
                yield from _in_data(item, key in _HOLD_TEXT)
