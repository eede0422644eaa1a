"""The login, the cloud's identity and the repeating of requests, against a cloud on loopback."""

from dataclasses import replace

import pytest

from novapool.cloud.connections import (
    CloudError,
    OpenStackConnection,
    OpenStackLogin,
    connections_from,
)
from novapool.cloud.nova import Nova
from novapool.cloud.session import Unanswered
from tests.cloud.server import LOST, endpoint, login_at, play_cloud

AGGREGATES, ACTION = "GET /nova/os-aggregates", "POST /nova/servers/1/action"
NONE = {"aggregates": []}


@pytest.mark.parametrize("status", [429, 502, 503])
def test_a_passing_outage_is_waited_out(api, nova, slept, status):
    api.on(AGGREGATES, status, status, NONE)
    api.on("PUT /placement/traits/CUSTOM_A", status, 201)

    assert nova.aggregates() == []
    nova.create_trait("CUSTOM_A")

    assert slept == [0.25, 0.5, 0.25]
    assert len(api.got("PUT /placement/traits/CUSTOM_A")) == 2


def test_a_lasting_outage_is_given_up_after_a_minute(api, nova, slept):
    api.on(AGGREGATES, 503)
    with pytest.raises(CloudError, match=r"cannot read /os-aggregates from Nova.*503"):
        nova.aggregates()
    assert 30 < sum(slept) < 70


def test_a_dropped_connection_is_waited_out_only_once_the_cloud_has_answered(api, nova):
    api.on(AGGREGATES, LOST, NONE, LOST, NONE)
    with pytest.raises(CloudError):
        nova.aggregates()
    assert (nova.aggregates(), nova.aggregates(), len(api.got(AGGREGATES))) == ([], [], 4)


@pytest.mark.parametrize(
    ("answer", "fault"),
    [(LOST, Unanswered), (502, Unanswered), (503, Unanswered), (409, CloudError)],
)
def test_a_post_is_never_sent_twice(api, nova, answer, fault):
    api.on(ACTION, answer, 202)
    nova.aggregates()

    with pytest.raises(CloudError) as caught:
        nova.live_migrate("1", "b")

    assert (caught.type, len(api.got(ACTION))) == (fault, 1)


def test_a_404_on_a_list_is_no_empty_list(nova, slept):
    for read in (nova.hypervisors, nova.compute_services, lambda: nova.servers_on("a")):
        with pytest.raises(CloudError, match="404"):
            read()
    assert (nova.server("1"), slept) == (None, [])


def test_a_403_names_the_project_scope(api, nova):
    api.on(AGGREGATES, 403)
    api.on(ACTION, 403)
    for ask in (nova.aggregates, lambda: nova.live_migrate("1", "b")):
        with pytest.raises(CloudError, match="admin role, in a project's scope"):
            ask()


def test_a_proxys_page_is_named_as_a_fault_of_the_api(api, nova):
    api.on(AGGREGATES, b"<html>Sign in</html>")
    api.on("GET /nova/servers/1", b"<html>Sign in</html>")
    for ask in (nova.aggregates, lambda: nova.server("1")):
        with pytest.raises(CloudError, match=r"Nova.*is not JSON"):
            ask()


def test_a_refused_login_is_not_repeated_and_shows_no_password(api, nova, slept):
    api.on("POST /v3/auth/tokens", 401)
    with pytest.raises(CloudError, match="401") as caught:
        nova.identity()
    assert ("Hx4-secret" in str(caught.value), slept) == (False, [])


@pytest.mark.parametrize("region", [None, "one"])
def test_a_cloud_has_one_identity_through_both_interfaces(serve, region):
    public, internal = serve(), play_cloud(serve())
    both = [endpoint(f"{public.url}/nova"), endpoint(f"{internal.url}/nova", "internal")]
    play_cloud(public, endpoints=both)

    found = {
        Nova(login_at(public, endpoint_type=interface, region=region)).identity()
        for interface in ("public", "internal")
    }

    assert found == {f"{public.address}/01234567"}
    assert len(public.got(AGGREGATES)) == len(internal.got(AGGREGATES)) == 1


def test_clouds_that_share_their_address_or_their_id_differ(api, serve):
    first = Nova(login_at(api)).identity()
    same_id = Nova(login_at(play_cloud(serve()))).identity()
    same_address = Nova(login_at(play_cloud(api, nova_id="fedcba9876543210"))).identity()
    assert len({first, same_id, same_address}) == 3


def test_the_regions_of_one_keystone_differ(api, serve):
    other = play_cloud(serve())
    both = [endpoint(f"{api.url}/nova"), endpoint(f"{other.url}/nova", region="two")]
    play_cloud(api, endpoints=both)

    found = [Nova(login_at(api, region=region)).identity() for region in (None, "one", "two")]

    assert found == [f"{each.address}/01234567" for each in (api, api, other)]


SHELLS = [
    {"OS_PROJECT_ID": "other"},
    {"OS_APPLICATION_CREDENTIAL_ID": "other", "OS_APPLICATION_CREDENTIAL_SECRET": "other"},
    {"OS_USERNAME": "other", "OS_PASSWORD": "other", "OS_PROJECT_NAME": "other"},
    {"OS_AUTH_TYPE": "token", "OS_TOKEN": "other", "OS_SYSTEM_SCOPE": "all"},
]
DEFAULT = {"domain": {"id": "default"}}
AS_ADMIN = {
    "identity": {
        "methods": ["password"],
        "password": {"user": {"name": "admin", "password": "Hx4-secret", **DEFAULT}},
    },
    "scope": {"project": {"name": "ops", **DEFAULT}},
}


def sent_login(api, connection, shell, monkeypatch):
    for name, value in shell.items():
        monkeypatch.setenv(name, value)
    Nova(connection).aggregates()
    (request,) = api.got("POST /v3/auth/tokens")
    return request.body["auth"]


@pytest.mark.parametrize("shell", SHELLS, ids=min)
def test_the_shell_does_not_overrule_a_login(api, monkeypatch, shell):
    assert sent_login(api, login_at(api), shell, monkeypatch) == AS_ADMIN


def test_the_shell_fills_the_gaps_of_a_password_login_and_keeps_its_kind(api, monkeypatch):
    connection = OpenStackConnection(login=replace(login_at(api).login, user_name=None))
    shell = {"OS_USERNAME": "admin", **SHELLS[1]}
    assert sent_login(api, connection, shell, monkeypatch) == AS_ADMIN


def test_the_shells_password_does_not_overrule_an_application_credential(api, monkeypatch):
    login = OpenStackLogin(
        auth_url=f"{api.url}/v3", application_credential_id="id", application_credential_secret="s"
    )
    sent = sent_login(api, OpenStackConnection(login=login), SHELLS[2], monkeypatch)
    own = {"id": "id", "secret": "s"}
    assert sent == {
        "identity": {"methods": ["application_credential"], "application_credential": own}
    }


def test_a_setting_of_the_provider_is_passed_on_or_refused():
    given = {"openstack:insecure": "true", "openstack:cert": "a.crt", "openstack:key": "a.key"}
    assert connections_from(given.get)[1] == OpenStackConnection(
        insecure=True, cert="a.crt", key="a.key"
    )
    for key in ("token", "domainName", "endpointOverrides"):
        with pytest.raises(ValueError, match=f"cannot use openstack:{key};"):
            connections_from({f"openstack:{key}": "given"}.get)
