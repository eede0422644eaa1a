"""What the multi-language package makes of a program's inputs."""

import asyncio

import pulumi
import pytest
from pulumi.output import UNKNOWN

from novapool.resources.package import fleet_args


@pytest.fixture(autouse=True)
def loop():
    asyncio.set_event_loop(new := asyncio.new_event_loop())
    yield
    asyncio.set_event_loop(None)
    new.close()


def test_secret_inputs_become_the_connections():
    login = {"authUrl": "https://keystone/v3", "password": pulumi.Output.secret("p")}
    args = fleet_args(
        {
            "fleet": "/fleet.yaml",
            "secrets": pulumi.Output.secret({"now": "s"}),
            "kubernetes": pulumi.Output.secret({"kubeconfig": "text"}),
            "openstack": login,
        }
    )
    assert (args.secrets, args.kubernetes.kubeconfig, args.protect) == ({"now": "s"}, "text", True)
    assert args.openstack.login.auth_url == "https://keystone/v3"
    assert args.openstack.login.password == "p"


def test_a_secret_may_be_unknown_in_a_preview():
    secrets = {"now": pulumi.Output.secret("s"), "later": pulumi.Output.from_input(UNKNOWN)}
    args = fleet_args({"fleet": "/fleet.yaml", "secrets": secrets})
    assert args.secrets["now"] == "s"
    assert isinstance(args.secrets["later"], pulumi.Output)


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ({"fleet": None}, "absolute path"),
        ({"fleet": "fleet.yaml"}, "absolute path"),
        ({"secret": {"a": "CANARY"}}, "did you mean 'secrets'"),
        ({"secrets": "CANARY"}, "`secrets` must be a mapping"),
        ({"secrets": {"a": ["CANARY"]}}, "`secrets.a` must be text"),
        ({"protect": "false"}, "must be true or false"),
        ({"openstack": {"pasword": "CANARY"}}, "did you mean 'password'"),
        ({"openstack": {"cloud": "a", "password": "CANARY"}}, "not both"),
        ({"kubernetes": {"kubeconfig": UNKNOWN}}, "`kubernetes.kubeconfig` is not known before"),
    ],
)
def test_bad_inputs_are_named_and_not_shown(inputs, said):
    with pytest.raises(pulumi.RunError, match=said) as caught:
        fleet_args({"fleet": "/fleet.yaml", **inputs})
    assert "CANARY" not in str(caught.value)
