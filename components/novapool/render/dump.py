"""Writes objects as a YAML stream for people to read and diff."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import yaml

from novapool.render.objects import Manifest

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeDumper
else:
    from yaml import CSafeDumper as SafeDumper

_NAME = re.compile(r"[A-Za-z0-9._/-]{1,512}")
_KEYWORDS = frozenset(["y", "n", "yes", "no", "on", "off", "true", "false", "null"])
# Kubernetes reads more as numbers and booleans than PyYAML does: 1e3, 0o7, y.
_MAYBE_NUMBER = re.compile(r"[-+.]?[0-9][0-9a-fA-FoOxX_.+-]*")


class _Dumper(SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    ambiguous = len(text) < 80 and (text.lower() in _KEYWORDS or _MAYBE_NUMBER.fullmatch(text))
    style = "|" if "\n" in text else '"' if ambiguous else None
    return yaml.ScalarNode("tag:yaml.org,2002:str", text, style=style)


_Dumper.add_representer(str, _represent_text)


def dump_yaml(objects: Iterable[Manifest]) -> Iterator[str]:
    """One document per object, each with its leading `---`."""
    for each in objects:
        # There are thousands of Nodes, and the emitter would take most of the run over them.
        simple = _names_only(each, "") if each.get("kind") == "Node" else None
        yield f"---\n{simple or _emit(each)}"


def _emit(manifest: Manifest) -> str:
    return yaml.dump(manifest, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=4096)


def _names_only(mapping: Manifest, indent: str) -> str | None:
    """Nested mappings of names as YAML, or None if there is anything else in them."""
    lines = []
    for key, value in mapping.items():
        if isinstance(value, str):
            space, text = " ", _name(value)
        elif isinstance(value, dict):
            space, text = "\n", _names_only(value, indent + "  ")
        else:
            return None
        name = _name(key)
        if not (name and text):
            return None
        lines.append(f"{indent}{name}:{space}{text}" + ("\n" if space == " " else ""))
    return "".join(lines)


@lru_cache(maxsize=1024)
def _name(text: str) -> str | None:
    if not _NAME.fullmatch(text):
        return None
    return text if text[0].isalpha() and text.lower() not in _KEYWORDS else f'"{text}"'
