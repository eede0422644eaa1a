"""The optional features of novapool.fleet.features that the pool has set."""

from collections import defaultdict

from novapool.fleet import Fleet
from novapool.fleet.features.feature import Context, HostAddress, PodFile
from novapool.node import layout
from novapool.plan import PoolPlan
from novapool.render.ini import Value
from novapool.render.part import Part, Step, address_step


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    context = Context(pool.settings, fleet.release.nova)
    options: dict[str, dict[str, Value]] = defaultdict(dict)
    files, steps = {}, list[Step]()
    interface, addresses = pool.settings.console_interface, defaultdict[str, list[str]](list)
    for _, feature in pool.settings.set_features():
        steps += feature.steps()
        for name, value in feature.options(context).items():
            section, option = name.split(".")
            if isinstance(value, PodFile):
                files[value.name] = value.text
                value = f"{layout.FROZEN}/{value.name}"
            if interface and isinstance(value, HostAddress):
                addresses[section].append(option)
            elif value is not None:
                options[section][option] = value
    if addresses:
        steps.append(address_step(pool.settings, "console_interface", interface, dict(addresses)))
    return Part(options=options, files=files, prepare=steps)
