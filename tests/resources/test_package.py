"""What the multi-language package makes of a program's inputs."""

import asyncio
import json
import re

import pulumi
import pytest
from pulumi.output import UNKNOWN

from novapool.resources.package import fleet_args
from novapool.resources.package_schema import package_schema

SPEC = {"openstackRelease": "2025.1", "hosts": {}}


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


def test_a_spec_is_read_as_its_file_would_be():
    pool = {
        "match": {"myLabel": "a"},
        "vcpuType": [pulumi.Output.from_input("EPYC-Rome")],
        "virtio": {"rxQueueSize": 512.0},
        "earlier": [{"vcpuType": ["EPYC"]}],
        "novaConf": {"DEFAULT": {"block_device_allocate_retries": 90.0}},
        "cell": None,
    }
    plane = {"keystone": {"authUrl": pulumi.Output.from_input(UNKNOWN)}}
    fleet = fleet_args({"spec": SPEC | {"pools": {"epyc": pool}, "controlPlane": plane}}).fleet
    assert fleet.spec.pools["epyc"].model_dump(mode="json", exclude_unset=True) == {
        "match": {"myLabel": "a"},
        "vcpu_type": ["EPYC-Rome"],
        "virtio": {"rx_queue_size": 512},
        "earlier": [{"vcpu_type": ["EPYC"]}],
        "nova_conf": {"DEFAULT": {"block_device_allocate_retries": "90"}},
    }
    assert list(fleet.outputs) == [("control_plane", "keystone", "auth_url")]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"hostsFile": "/hosts.yaml"}, "either `hosts` or `hostsFile`"),
        ({"hosts": None, "hostsFile": "hosts.yaml"}, "`spec.hostsFile` must be an absolute path"),
        ({"hosts": {"a": {"cpu": ["a.xml"]}}}, "`spec.hosts.a.cpu` must be an absolute path"),
        ({"pools": {"a": {"vcpuTyp": "x"}}}, "spec: pools.a.vcpuTyp: unknown key; did you mean"),
        ({"pools": {"a": {"vcpuType": UNKNOWN}}}, "pools.a.vcpu_type.0: cannot be a Pulumi Output"),
        ({"pools": {"a": {"novaConf": {"a": {"b": {"c": 1}}}}}}, "nova_conf.a.b: must be text"),
        ({"pools": ["CANARY"]}, "pools: must be a mapping"),
    ],
)
def test_a_bad_spec_is_refused(keys, said):
    with pytest.raises(pulumi.RunError, match=said) as caught:
        fleet_args({"spec": SPEC | keys})
    assert "CANARY" not in str(caught.value)


def test_a_spec_holds_no_secret_and_stands_alone():
    with pytest.raises(pulumi.RunError, match=r"`spec\.name` is a secret Output"):
        fleet_args({"spec": SPEC | {"name": pulumi.Output.secret("a")}})
    with pytest.raises(pulumi.RunError, match="give either `fleet`"):
        fleet_args({"spec": SPEC, "fleet": "/fleet.yaml"})


def test_the_schema_has_every_type_that_it_names():
    schema = package_schema("1.0.0")
    assert set(re.findall(r'#/types/([^"]+)', json.dumps(schema))) == schema["types"].keys()
    pool = schema["types"]["novapool:index:Pool"]["properties"]
    assert pool["images"]["$ref"] == "#/types/novapool:index:Images"
    assert pool["vcpuType"]["items"] == {"type": "string"}
