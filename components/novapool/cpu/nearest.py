"""The smallest change that makes a failing CPU setting start."""

from collections.abc import Iterable
from functools import lru_cache

from novapool.cpu import families
from novapool.cpu.advice import respelt
from novapool.cpu.flags import mask, names
from novapool.cpu.guest import GuestCpu, flag_name
from novapool.cpu.host import HostCpu
from novapool.cpu.recommend import candidates, oddness, starts_on
from novapool.cpu.startup import check_startup

# With more than this many of its defining flags off, a model's name would mislead.
_MAX_DEFINING_FLAGS = 2


def nearest_setting(hosts: Iterable[HostCpu], guest: GuestCpu, *, nova: int) -> GuestCpu | None:
    """The setting closest to `guest` that is proven to start on all of `hosts`.

    Each model keeps its name if disabling a few flags is enough, and is otherwise replaced by the
    most similar model. A setting that starts is returned as it is. None if nothing is proven to.
    """
    return _nearest(frozenset(hosts), guest, nova)


def nearest_model(hosts: Iterable[HostCpu], model: str, *, nova: int) -> str | None:
    """The model most like `model` that is proven to start on all of `hosts` with no extra flag."""
    kinds = frozenset(hosts)
    alike = (name for name in _most_alike(kinds, model) if starts_on(kinds, _bare(name), nova))
    return next(alike, None)


@lru_cache(maxsize=1024)
def _nearest(hosts: frozenset[HostCpu], guest: GuestCpu, nova: int) -> GuestCpu | None:
    if starts_on(hosts, guest, nova):
        return guest
    if not hosts or not all(host.is_x86 for host in hosts):
        return None
    meant = respelt(guest, next(iter(hosts)).catalogues)
    flags = tuple(flag for flag in meant.extra_flags if _possible_on(hosts, flag))
    models: dict[str, None] = {}
    for wanted in meant.models:
        for model in (wanted, *_most_alike(hosts, wanted)):
            allowance = _MAX_DEFINING_FLAGS if model == wanted else 0
            if trimmed := _trimmed(hosts, GuestCpu("custom", (model,), flags), nova, allowance):
                models[model], flags = None, trimmed.extra_flags
                break
    result = GuestCpu("custom", tuple(models), flags)
    return result if starts_on(hosts, result, nova) else None


def _possible_on(hosts: frozenset[HostCpu], flag: str) -> bool:
    bit = mask([flag_name(flag)])
    named = all(bit & view.known_flags for host in hosts for view in host.views)
    return named and (flag.startswith("-") or all(bit & host.offered.sure for host in hosts))


def _trimmed(
    hosts: frozenset[HostCpu], guest: GuestCpu, nova: int, allowance: int
) -> GuestCpu | None:
    """`guest` with the flags disabled that the hosts lack, if that makes it start."""
    lacked = 0
    for host in hosts:
        result = check_startup(host, guest, nova=nova)
        lacked |= mask(result.missing) | mask(result.hidden) & families.DROPPED_FROM_MODELS
    if (lacked & ~families.SWITCHABLE).bit_count() > allowance:
        return None
    kept = (flag for flag in guest.extra_flags if not mask([flag_name(flag)]) & lacked)
    trimmed = GuestCpu("custom", guest.models, (*kept, *(f"-{name}" for name in names(lacked))))
    return trimmed if starts_on(hosts, trimmed, nova) else None


def _most_alike(hosts: frozenset[HostCpu], name: str) -> list[str]:
    wanted = next(iter(hosts)).catalogues.definition(name) if hosts else None
    if wanted is None:
        return []
    offered = -1
    for host in hosts:
        offered &= host.offered.possible
    ranked = sorted(
        (
            *oddness(model, hosts),
            (wanted.features & ~model.features & ~families.SWITCHABLE).bit_count(),
            (model.features & ~wanted.features & ~families.SWITCHABLE).bit_count(),
            (model.features & ~offered).bit_count(),
            (model.features ^ wanted.features).bit_count(),
            model.name,
        )
        for model in candidates(hosts)
    )
    return [str(rank[-1]) for rank in ranked]


def _bare(model: str) -> GuestCpu:
    return GuestCpu("custom", (model,))
