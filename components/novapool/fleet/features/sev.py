"""AMD's memory encryption, which Nova offers wherever the host's kernel and libvirt do."""

from collections.abc import Iterator
from typing import Self

from novapool.fleet.features.feature import (
    Conflict,
    Context,
    Feature,
    Machine,
    Obstacle,
    Specs,
    futile,
)
from novapool.fleet.features.option import setting


class Sev(Feature):
    available: bool | None = setting(None, "The hosts have SEV turned on, for checks and verdicts.")
    max_guests: int | None = setting(
        "libvirt.num_memory_encrypted_guests",
        "Encrypted guests per host; by default as many as libvirt reports.",
        until=33,
        ge=0,
    )

    @property
    def _offered(self) -> bool:
        return bool(self.available or self.max_guests) and self.max_guests != 0

    @property
    def _key(self) -> str:
        return "available" if self.available else "max_guests"

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if self._offered and pool.settings.virt_type != "kvm":
            yield futile(self._key, "SEV needs KVM", "Set `virt_type: kvm`.")

    def host_conflicts(self, host: Machine) -> Iterator[Conflict]:
        if self._offered and host.vendor not in (None, "AMD"):
            yield futile(self._key, "only AMD CPUs have SEV", "Move these hosts to another pool.")

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterator[str]:
        encrypts = specs.get("hw:mem_encryption", "").lower() in ("true", "yes", "on", "1")
        amd = specs.get("hw:mem_encryption_model", "amd-sev").startswith("amd-")
        if encrypts and amd and not self._offered:
            yield "it encrypts memory, and `sev` does not say that the pool can"

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if self._offered:
            yield Obstacle("Nova refuses to live-migrate a guest with encrypted memory.")
