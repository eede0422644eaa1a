"""The way to a cloud's APIs: the login, the cloud's identity, and which requests are repeated."""

import dataclasses
import os
import time
from typing import Any
from urllib.parse import urlsplit

import keystoneauth1.exceptions
import openstack.config
import openstack.exceptions
from keystoneauth1.adapter import Adapter

from novapool.cloud.connections import CloudError, OpenStackConnection, OpenStackLogin
from novapool.snapshot.pods import Json

# From 2.68 a migration cannot be forced past the scheduler.
_MICROVERSIONS = {"compute": "2.87", "placement": "1.18"}
_NAMES = {"compute": "Nova", "placement": "Placement"}
_ERRORS = (keystoneauth1.exceptions.ClientException, openstack.exceptions.SDKException)

# openstacksdk's names, where the Pulumi provider has others.
_SDK_NAMES = {"user_name": "username", "tenant_name": "project_name", "tenant_id": "project_id"}
_OUTAGE_SECONDS = 60


class Unanswered(CloudError):
    """The request may have been carried out, or not."""


class OpenStackSession:
    """It logs in with its first request."""

    def __init__(self, connection: OpenStackConnection) -> None:
        try:
            region = _cloud_region(connection)
            self._adapters = {
                service: Adapter(
                    region.get_session(),
                    service_type=service,
                    interface=region.get_interface(service),
                    region_name=region.get_region_name(service),
                    endpoint_override=region.get_endpoint(service),
                    connect_retries=int(service == "network"),
                    status_code_retries=5 if service == "network" else 0,
                    retriable_status_codes=[429, 502, 503, 504],
                )
                for service in (*_MICROVERSIONS, "network")
            }
        except _ERRORS as error:
            raise CloudError(
                f"no usable OpenStack credentials ({error}): set OS_CLOUD, the OS_* variables "
                "or the stack's openstack:* settings"
            ) from None
        self.neutron = self._adapters["network"]
        self._has_answered = False

    def identity(self) -> str:
        """Nova's host and its id in Keystone. Clouds that were set up alike can share either."""
        adapter: Any = self._adapters["compute"]
        urls, ids = {"": self.endpoint()}, []
        catalog = adapter.session.auth.get_access(adapter.session).service_catalog.catalog
        for service in (found for found in catalog or () if found.get("type") == "compute"):
            regions = {e.get("region") for e in service["endpoints"]}
            # The region of the endpoint in use, and its public address whichever is in use.
            in_use = (e for e in service["endpoints"] if _host(e["url"]) == _host(urls[""]))
            region = adapter.region_name or next((e.get("region") for e in in_use), None)
            if region in regions:
                ids.append(service.get("id", "")[:8])
                ours = (e for e in service["endpoints"] if e.get("region") == region)
                urls |= {e["interface"]: e["url"] for e in ours}
        return f"{_host(urls.get('public', urls['']))}/{min(ids, default='')}"

    def endpoint(self) -> str:
        if not self._has_answered:
            self._get("compute", "/os-aggregates")  # It logs in, or says why it cannot.
        return f"{str(self._adapters['compute'].get_endpoint()).rstrip('/')}/"

    def project(self) -> str | None:
        return self._adapters["compute"].get_project_id()

    def _send(
        self,
        method: str,
        path: str,
        body: Any = None,
        absent_ok: bool = False,
        service: str = "compute",
    ) -> Any:
        try:
            answer = self._request(service, method, path, once=method == "POST", json=body)
        except keystoneauth1.exceptions.ClientException as error:
            if absent_ok and isinstance(error, keystoneauth1.exceptions.NotFound):
                return None
            fault = Unanswered if _may_pass(error) else CloudError
            said = f"{_said(error)}{_hint(error)}"
            raise fault(f"{_NAMES[service]} did not take {method} {path}: {said}") from None
        return _decoded(answer, service, path) if answer.content else None

    def _try_once(self, method: str, path: str, body: Json, seconds: float) -> bool:
        """Whether Nova has said in time that it takes the request."""
        try:
            self._request("compute", method, path, once=True, json=body, timeout=seconds)
        except _ERRORS:
            return False
        return True

    def _get(self, service: str, path: str, **query: str) -> Any:
        try:
            return _decoded(self._request(service, "GET", path, params=query), service, path)
        except _ERRORS as error:
            said = f"{error}{_hint(error)}"
            raise CloudError(f"cannot read {path} from {_NAMES[service]}: {said}") from None

    def _request(
        self, service: str, method: str, path: str, once: bool = False, **more: Any
    ) -> Any:
        """Waits out an outage, unless the cloud has never answered and so may be misnamed."""
        headers = {"OpenStack-API-Version": f"{service} {_MICROVERSIONS[service]}"}
        deadline, pause = time.monotonic() + _OUTAGE_SECONDS, 0.25
        while True:
            try:
                answer = self._adapters[service].request(path, method, headers=headers, **more)
            except _ERRORS as error:
                is_there = self._has_answered or _status(error)
                if once or not (is_there and _may_pass(error)) or time.monotonic() > deadline:
                    raise
                time.sleep(pause)
                pause = min(2 * pause, 8)
            else:
                self._has_answered = True
                return answer


def _decoded(answer: Any, service: str, path: str) -> Any:
    """A proxy can answer with a page of its own, and a status that says nothing is wrong."""
    try:
        return answer.json()
    except ValueError:
        raise Unanswered(f"{_NAMES[service]}'s answer to {path} is not JSON") from None


def _hint(error: Exception) -> str:
    return "; the user needs the admin role, in a project's scope" if _status(error) == 403 else ""


def _host(url: str) -> str:
    return urlsplit(url).netloc


def _status(error: Exception) -> int:
    return getattr(error, "http_status", None) or 0


def _may_pass(error: Exception) -> bool:
    is_away = isinstance(error, keystoneauth1.exceptions.ConnectionError)
    is_distrusted = isinstance(error, keystoneauth1.exceptions.SSLError)
    return (is_away and not is_distrusted) or _status(error) in (429, 500, 502, 503, 504)


def _cloud_region(connection: OpenStackConnection) -> Any:
    options: Json = {
        "region_name": connection.region,
        "interface": connection.endpoint_type or os.environ.get("OS_ENDPOINT_TYPE"),
        "cacert": connection.cacert_file,
        "cert": connection.cert,
        "key": connection.key,
        "insecure": connection.insecure,
        "api_timeout": 60,
    }
    if connection.login:
        options |= _login_options(connection.login)
        options["region_name"] = connection.region or os.environ.get("OS_REGION_NAME")
        options["cacert"] = connection.cacert_file or os.environ.get("OS_CACERT")
    return openstack.config.get_cloud_region(
        cloud=connection.cloud,
        load_yaml_config=not connection.login,
        load_envvars=not connection.login,
        **{key: value for key, value in options.items() if value},
    )


def _login_options(login: OpenStackLogin) -> Json:
    auth = {}
    # The shell fills gaps, and must not overrule the login in other words.
    overruled = {"project_id"} if login.tenant_name else set()
    overruled |= {"application_credential_id"} if login.user_name or login.password else set()
    for field, given in dataclasses.asdict(login).items():
        name = _SDK_NAMES.get(field, field)
        if value := given or (name not in overruled and os.environ.get(f"OS_{name.upper()}")):
            auth[name] = value
    if "application_credential_id" in auth:
        kept = ("auth_url", "application_credential_id", "application_credential_secret")
        auth = {key: auth.get(key, "") for key in kept}
        return {"auth_type": "v3applicationcredential", "auth": auth}
    auth.pop("application_credential_secret", None)
    for owner in ("user", "project"):
        if f"{owner}_domain_name" not in auth:
            auth[f"{owner}_domain_id"] = os.environ.get(f"OS_{owner.upper()}_DOMAIN_ID", "default")
    return {"auth_type": "password", "auth": auth}


def _said(error: Any) -> str:
    """Nova wraps its message in a key that names the kind of fault."""
    try:
        (fault,) = error.response.json().values()
        return str(fault["message"])
    except (AttributeError, ValueError, LookupError, TypeError):
        return str(error)
