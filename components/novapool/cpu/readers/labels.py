"""A Node's labels, in whichever way kubectl prints them."""

import re
from collections.abc import Mapping

from novapool.cpu.description import Description, is_cut_name, libvirt_arch, together
from novapool.cpu.files import CpuInputError, line_at
from novapool.cpu.readers import kubevirt, nfd

PREFIXES = (nfd.PREFIX, *(kind + kubevirt.DOMAIN for kind in kubevirt.KINDS))

_ARCH = "kubernetes.io/arch"
_CPU_KEY = rf"(?:{'|'.join(map(re.escape, PREFIXES))})[\w.+-]{{0,99}}+"
_KEY = rf"{_CPU_KEY}|(?:beta\.)?kubernetes\.io/arch"
# What stands before a key keeps out its copies in `managedFields` and in annotations' JSON.
_START = r"""(?:(?<![^\s,{\[])|(?<=\s["'])|(?<=\A["']))"""
_LABEL = re.compile(rf"""{_START}({_KEY})["']?[ \t]*[=:][ \t]*["']?([\w.-]*)""")
_LABEL_AT_A_BREAK = re.compile(rf"({_CPU_KEY})[=:]")
_KEY_ALONE = re.compile(rf"(?:^[ \t]*+|,)({_CPU_KEY})$", re.MULTILINE)
_CUT = "the label {} is cut short or folded; send kubectl's output straight to a file"


def labels_in_text(text: str) -> dict[str, str]:
    """The labels in `kubectl label --list`, `--show-labels`, `describe` or YAML output."""
    labels: dict[str, str] = {}
    for match in _LABEL.finditer(text):
        key, value = match[1].removeprefix("beta."), match[2]
        if key in labels and (labels[key] != value or key != _ARCH):
            raise CpuInputError(
                f"the label {key} is given twice; keep each node in a file of its own",
                line=line_at(text, match.start()),
            )
        after = text[match.end() : match.end() + 2]
        is_split_number = value.isdecimal() and re.match(r"\n[0-9]|\Z", after)
        if after[:1] in ("", "\n") and (not value or is_cut_name(value) or is_split_number):
            raise CpuInputError(_CUT.format(key), line=line_at(text, match.start()))
        labels[key] = value
    if alone := _KEY_ALONE.search(text):
        raise CpuInputError(_CUT.format(alone[1]), line=line_at(text, alone.start(1)))
    end = re.split(r"[\s,]", text[-200:])[-1]
    if end and (any(p.startswith(end) for p in PREFIXES) or re.fullmatch(r"\w+\.[\w./-]*", end)):
        raise CpuInputError(_CUT.format(end), line=line_at(text, len(text)))
    for key in _LABEL_AT_A_BREAK.findall(text.replace("\n", "")):
        if key not in labels and key not in text:
            raise CpuInputError(_CUT.format(key))
    return labels


def read_text(text: str) -> Description | None:
    if not any(prefix in text for prefix in PREFIXES):
        return None
    labels = labels_in_text(text)
    keys = [key for key in labels if key != _ARCH]
    # kubectl sorts labels, so a text that ends with one of ours may have lost the later ones.
    after = text.rpartition(keys[-1])[2] if keys else ""
    is_sorted = keys in (sorted(keys), sorted(keys, key=nfd.sorted_by))
    may_go_on = bool(keys) and is_sorted and len(re.findall("[=:]", after)) < 2
    return read_labels(labels, keys[-1] if may_go_on else None)


def read_labels(labels: Mapping[str, object], last: str | None = None) -> Description:
    """`last` is the key after which the labels may have been cut off."""
    said = {key: str(value).strip() for key, value in labels.items() if value is not None}
    true = [key for key, value in said.items() if value.lower() == "true"]
    guess = "aarch64" if f"{nfd.PREFIX}cpuid.ASIMD" in true else "x86_64"
    arch = libvirt_arch(said.get(_ARCH, guess))
    found = nfd.read_labels(said, arch, last), kubevirt.read_labels(true, arch, last is not None)
    if not any(found):
        raise CpuInputError(
            f"there is no {nfd.PREFIX}cpuid.* or {nfd.PREFIX}model.* label, and none of KubeVirt's"
        )
    return together([description for description in found if description])
