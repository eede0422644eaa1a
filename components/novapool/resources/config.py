"""A fleet's arguments, from the stack's configuration."""

from collections.abc import Iterator, Mapping

import pulumi
from pulumi.runtime.config import is_config_secret

from novapool.cloud.connections import connections_from
from novapool.resources.fleet import ComputeFleetArgs
from novapool.resources.reporting import stop


def args_from_config(config: pulumi.Config) -> ComputeFleetArgs:
    """Takes `fleet`, `protect` and the secrets from `config`, and the connections from the
    providers' own settings (`kubernetes:kubeconfig`, `openstack:cloud` and so on)."""
    fleet = config.get("fleet")
    if not fleet:
        stop(["the stack names no fleet file: run `pulumi config set fleet PATH`"])
    try:
        kubernetes, openstack = connections_from(provider_setting)
    except ValueError as error:
        stop([error])
    return ComputeFleetArgs(
        fleet=fleet,
        secrets=_ConfigSecrets(config),
        kubernetes=kubernetes,
        openstack=openstack,
        protect=config.get_bool("protect") is not False,
    )


class _ConfigSecrets(Mapping[str, str]):
    """Looks up the secrets that the fleet asks for; a stack's keys cannot be listed.

    The values are plain, so that an unusable one stops the program before it registers anything.
    The components mark them secret wherever they pass them on.
    """

    def __init__(self, config: pulumi.Config) -> None:
        self._config = config

    def __getitem__(self, name: str) -> str:
        value = _secret(self._config, name)
        if value is None:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


def _secret(config: pulumi.Config, name: str) -> str | None:
    value, key = config.get(name), config.full_key(name)
    if value is not None and not is_config_secret(key):
        stop([f"{key} is stored in plain text: set it again with `pulumi config set --secret`"])
    return value


def provider_setting(key: str) -> str | None:
    provider, _, name = key.partition(":")
    config = pulumi.Config(provider)
    confidential = name in ("password", "applicationCredentialSecret")
    return _secret(config, name) if confidential else config.get(name)
