"""The CPU settings of nova.conf."""

from dataclasses import dataclass
from functools import lru_cache

from novapool.cpu.flags import mask


@dataclass(frozen=True, slots=True)
class GuestCpu:
    """`cpu_mode`, `cpu_models` and `cpu_model_extra_flags`, as users write them."""

    mode: str
    """host-model, host-passthrough or custom. Nova's `none` is understood too."""
    models: tuple[str, ...] = ()
    extra_flags: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join([",".join(self.models) or self.mode, *self.extra_flags])

    @property
    def required(self) -> int:
        return _signed(self.extra_flags)[0]

    @property
    def disabled(self) -> int:
        return _signed(self.extra_flags)[1]

    def readings(self) -> tuple[tuple[int, int], ...]:
        """Required and disabled flags. Given `+x` and `-x` Nova keeps either, so there are two."""
        required, disabled = _signed(self.extra_flags)
        if required & disabled:
            return (required, disabled & ~required), (required & ~disabled, disabled)
        return ((required, disabled),)


@lru_cache(maxsize=1024)
def _signed(flags: tuple[str, ...]) -> tuple[int, int]:
    return (
        mask(flag_name(flag) for flag in flags if not flag.startswith("-")),
        mask(flag_name(flag) for flag in flags if flag.startswith("-")),
    )


def flag_name(flag: str) -> str:
    """An extra flag without its sign, the way Nova takes it off."""
    return flag.lower().lstrip("-" if flag.startswith("-") else "+")
