"""Pool names for MOSK's node labels."""

import re
from collections import Counter
from collections.abc import Iterable

from novapool.fleet.schema import DEFAULT_POOL

_LONGEST = 50
_SAYS_NOTHING = re.compile(r"|true|false|yes|no|on|off|enabled|disabled|[0-9-]+")


def pool_names(labels: Iterable[str]) -> dict[str, str]:
    """A valid name of its own for each `key::value`: the value, where that says enough."""
    short = {label: _slug(label.partition("::")[2]) for label in sorted(labels)}
    uses = Counter([*short.values(), DEFAULT_POOL])
    names: dict[str, str] = {}
    taken = {DEFAULT_POOL}
    for label, wanted in short.items():
        if uses[wanted] > 1 or _SAYS_NOTHING.fullmatch(wanted):
            key, _, value = label.partition("::")
            wanted = _slug(f"{key.rpartition('/')[2]}-{value}") or "pool"
        name, number = wanted, 1
        while name in taken:
            number += 1
            name = f"{wanted[: _LONGEST - len(str(number)) - 1].rstrip('-')}-{number}"
        taken.add(name)
        names[label] = name
    return names


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:_LONGEST].rstrip("-")
