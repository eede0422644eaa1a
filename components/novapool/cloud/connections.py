"""How to reach the cluster and the cloud: the same settings that the Pulumi providers take."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields

from pydantic.alias_generators import to_camel


class CloudError(Exception):
    """An API could not be reached or refused a read. The text holds no credential."""


@dataclass(frozen=True, kw_only=True)
class KubernetesConnection:
    kubeconfig: str | None = field(default=None, repr=False)
    """A path or the file's text. By default KUBECONFIG, ~/.kube/config or the pod's account."""
    context: str | None = None


@dataclass(frozen=True, kw_only=True)
class OpenStackLogin:
    """Explicit credentials. A field that is left out is taken from its OS_* variable."""

    auth_url: str | None = None
    user_name: str | None = None
    password: str | None = field(default=None, repr=False)
    tenant_name: str | None = None
    tenant_id: str | None = None
    user_domain_name: str | None = None
    project_domain_name: str | None = None
    application_credential_id: str | None = None
    application_credential_secret: str | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class OpenStackConnection:
    """With neither `cloud` nor `login`, OS_CLOUD or the other OS_* variables apply."""

    cloud: str | None = None
    """An entry of clouds.yaml."""
    login: OpenStackLogin | None = None
    region: str | None = None
    endpoint_type: str | None = None
    cacert_file: str | None = None
    cert: str | None = None
    key: str | None = None
    """These two are the files of a client certificate."""
    insecure: bool = False

    def __post_init__(self) -> None:
        if self.cloud and self.login:
            raise ValueError(
                "give OpenStack's `cloud` or explicit credentials, not both: "
                "with a cloud the provider ignores the others"
            )


Connections = tuple[KubernetesConnection, OpenStackConnection]
_UNSUPPORTED = (
    "token",
    "domain_name",
    "domain_id",
    "user_id",
    "application_credential_name",
    "endpoint_overrides",
)


def connections_from(setting: Callable[[str], str | None]) -> Connections:
    """From the providers' own settings in a stack, such as `openstack:authUrl`."""

    def openstack(name: str) -> str | None:
        return setting(f"openstack:{to_camel(name)}")

    login = {key.name: openstack(key.name) for key in fields(OpenStackLogin)}
    cluster = {key: setting(f"kubernetes:{key}") for key in ("kubeconfig", "context")}
    plain = ("cloud", "region", "endpoint_type", "cacert_file", "cert", "key")
    cloud = {key: openstack(key) for key in plain}
    for key in filter(openstack, _UNSUPPORTED):
        raise ValueError(f"novapool cannot use openstack:{to_camel(key)}; put it in clouds.yaml")
    insecure = str(openstack("insecure")).lower() == "true"
    given = OpenStackLogin(**login) if any(login.values()) else None
    return KubernetesConnection(**cluster), OpenStackConnection(
        login=given, insecure=insecure, **cloud
    )
