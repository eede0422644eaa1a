"""The CPU that guests get."""

from novapool.fleet import Fleet
from novapool.plan import PoolPlan
from novapool.render.part import Part


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    guest = pool.guest
    return Part(
        options={
            "libvirt": {
                "cpu_mode": guest.mode,
                "cpu_models": guest.models,
                "cpu_model_extra_flags": guest.extra_flags,
            },
            "workarounds": {"skip_cpu_compare_on_dest": pool.settings.skip_cpu_compare_on_dest},
        }
    )
