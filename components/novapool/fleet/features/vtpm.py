"""Emulated TPMs, whose state is encrypted with a secret in Barbican."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from novapool.fleet.features.feature import (
    Conflict,
    Context,
    Feature,
    Need,
    Obstacle,
    Specs,
    futile,
)
from novapool.fleet.features.option import setting
from novapool.fleet.model import CommaSeparated, Word

Security = Literal["user", "host", "deployment"]


class Vtpm(Feature):
    enabled: bool | None = setting("libvirt.swtpm_enabled", "Offer TPMs. The images need swtpm.")
    user: Word | None = setting(
        "libvirt.swtpm_user",
        "Whom Nova gives a moved TPM's files to. Leave it unset: swtpm runs as `novapool-swtpm`.",
    )
    group: Word | None = setting("libvirt.swtpm_group", "Its group.")
    secret_security: Annotated[tuple[Security, ...], CommaSeparated] = setting(
        "libvirt.supported_tpm_secret_security",
        "Who may hold a TPM's secret; by default all.",
        default=(),
        since=33,
    )

    def _offers(self, security: str) -> bool:
        return bool(self.enabled) and security in (self.secret_security or (security,))

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterator[str]:
        security = specs.get("hw:tpm_secret_security")
        if "hw:tpm_version" in specs and not self.enabled:
            yield "it asks for a TPM, and `vtpm.enabled` is off"
        elif "hw:tpm_version" in specs and security and not self._offers(security):
            yield f"it asks for the secret security {security}, which `vtpm` does not list"

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if not self.enabled:
            return
        if nova >= 33 and self._offers("host") and destination._offers("host"):
            yield Obstacle("A guest with a TPM moves only if its secret security is `host`.")
        else:
            yield Obstacle("Guests with a TPM cannot live-migrate between these hosts.")

    def changes(self, old: Self) -> Iterator[Conflict]:
        if old.enabled and not self.enabled:
            yield futile(
                "enabled",
                "nova-compute does not start without vTPM on a host that has guests with one",
                "Cold-migrate those guests away first.",
            )

    def needs(self, pool: Context) -> Iterator[Need]:
        if self.enabled:
            yield Need(("api",), "the secrets of TPMs", "key_manager.backend", ("barbican",))
