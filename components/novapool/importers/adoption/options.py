"""The options that another deployment's nova-compute starts with, as oslo.config reads them."""

import re
from collections import defaultdict
from itertools import count

from novapool.fleet.nova_options import Registry
from novapool.fleet.raw_conf import Place
from novapool.readback.conf import read_ini
from novapool.readback.nova_conf import files_in_order, variables
from novapool.readback.objects import NOVA_COMPUTE, FoundWorkload

Stated = dict[Place, str | list[str] | None]
"""By current name. An option that repeats has its lines, and one whose value is hidden has None."""

_NAME = re.compile(r"^[\w.-]+(?=[ \t]*[=:])", re.MULTILINE)
_VARIABLE = re.compile(r"OS_([A-Z0-9_-]+?)__([A-Z0-9_]+)")


def stated_options(workload: FoundWorkload, known: Registry) -> Stated:
    """A later file beats an earlier one, and a variable beats both. Repeated lines add up."""
    container = workload.roles[NOVA_COMPUTE]
    stated: Stated = {}
    repeated = defaultdict(list)
    for file in files_in_order(workload, container):
        lines = _lines(file.text) if isinstance(file.text, str) else []
        # Within a file, an option's current name beats its old ones.
        for place, value in sorted(lines, key=lambda line: _current(known, line[0]) == line[0]):
            place = _current(known, place)
            repeated[place].append(value)
            stated[place] = repeated[place] if any(o.repeats for o in known.find(place)) else value
    for name, text in variables(workload, container):
        if variable := _VARIABLE.fullmatch(name):
            stated[_place(variable[1], variable[2].lower())] = (
                text if isinstance(text, str) else None
            )
    return stated


def _lines(text: str) -> list[tuple[Place, str]]:
    # `read_ini` keeps a name's last value, so each line gets a name of its own.
    numbers = count()
    options, _ = read_ini(_NAME.sub(lambda name: f"{name[0]} {next(numbers)}", text))
    return [
        (_place(section, re.sub(r" \d+$", "", name)), value)
        for (section, name), value in options.items()
    ]


def _place(section: str, name: str) -> Place:
    return "DEFAULT" if section.lower() == "default" else section.lower(), name


def _current(known: Registry, place: Place) -> Place:
    return next((each.place for each in known.find(place)), place)
