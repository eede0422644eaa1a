"""Adds a pool's `nova_conf` to what its features contribute."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

from novapool.fleet import Fleet
from novapool.fleet.features.feature import Lines
from novapool.fleet.nova_conf import raw_options
from novapool.plan import PoolPlan
from novapool.render.ini import Value
from novapool.render.part import Part
from novapool.render.secret import SecretOption


def with_raw_conf(parts: Sequence[Part], fleet: Fleet, pool: PoolPlan) -> Sequence[Part]:
    """`impact` also renders plans that have errors, so what may not be set is left out."""
    if not pool.settings.nova_conf:
        return parts
    from novapool.fleet.nova_options.owners import owner_of, presets
    from novapool.fleet.nova_options.registry import registry
    from novapool.fleet.nova_options.review import meaning

    known = registry(fleet.release.nova)
    options: dict[str, dict[str, Value]] = defaultdict(dict)
    secret_options, given = [], set()
    for place, value in raw_options(pool.settings.nova_conf):
        if owner_of(known, place, pool.settings):
            continue
        given.add(meaning(known, place))
        section, name = place
        if isinstance(value, dict):
            secret_options.append(SecretOption(section, name, value["secret"]))
        elif isinstance(value, str):
            options[section][name] = value
        elif any(each.repeats for each in known.find(place)):
            options[section][name] = Lines(value)
        else:
            options[section][name] = ",".join(value)

    replaced = given & presets(pool.settings)
    kept = (
        dataclasses.replace(
            part,
            options={
                section: {k: v for k, v in own.items() if (section, k) not in replaced}
                for section, own in part.options.items()
            },
        )
        for part in parts
    )
    return [*kept, Part(options=options, secret_options=secret_options)]
