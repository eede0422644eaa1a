"""The optional features of novapool.fleet.features that the pool has set."""

from collections import defaultdict

from novapool.fleet import Fleet
from novapool.fleet.features.feature import Context
from novapool.fleet.features.option import File
from novapool.node import layout
from novapool.plan import PoolPlan
from novapool.render.ini import Value
from novapool.render.part import Part, Step


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    context = Context(pool.settings, fleet.release.nova)
    options: dict[str, dict[str, Value]] = defaultdict(dict)
    files, steps = {}, list[Step]()
    for _, feature in pool.settings.set_features():
        steps += feature.steps()
        for name, value in feature.options(context).items():
            section, option = name.split(".")
            if isinstance(value, File):
                files[value.name] = value.text
                value = f"{layout.FROZEN}/{value.name}"
            if value is not None:
                options[section][option] = value
    return Part(options=options, files=files, prepare=steps)
