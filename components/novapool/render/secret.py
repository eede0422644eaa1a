"""A pool's Secret, described without its values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from novapool.node import layout
from novapool.render.ini import can_write, merge, to_ini
from novapool.render.objects import Manifest, digest


@dataclass(frozen=True)
class SecretOption:
    """An option of nova.conf whose value is made from a secret."""

    section: str
    name: str
    secret: str
    build: Callable[[str], str] = str


@dataclass(frozen=True)
class SecretTemplate:
    manifest: Manifest
    """The Secret without data."""
    options: tuple[SecretOption, ...]
    files: Mapping[str, str]
    """The Secret's keys that hold one secret as it is, and that secret's name."""

    @property
    def needs(self) -> tuple[str, ...]:
        """The names of the secrets that `fill` reads."""
        return tuple(sorted({*(option.secret for option in self.options), *self.files.values()}))

    def fill(self, values: Mapping[str, str]) -> dict[str, str]:
        """The Secret's stringData. A ValueError names the secret and never shows its value."""
        clean = {name: _clean(name, values.get(name)) for name in self.needs}
        data = {key: clean[name] for key, name in self.files.items()}
        if self.options:
            layers = ({o.section: {o.name: o.build(clean[o.secret])}} for o in self.options)
            data[layout.CREDENTIALS_KEY] = to_ini(merge(layers))
        return dict(sorted(data.items()))

    def layout_digest(self) -> str:
        """Changes with all but the values: the message bus's hosts appear nowhere else."""
        return digest(self.fill({name: name for name in self.needs}))


def _clean(name: str, value: str | None) -> str:
    if value is None:
        raise ValueError(f"the secret {name} is not set")
    value = value.removesuffix("\n")
    if not value:
        raise ValueError(f"the secret {name} is empty")
    if not can_write(value):
        raise ValueError(f"the secret {name} must be one line of UTF-8 text")
    return value
