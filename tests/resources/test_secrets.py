"""Credentials reach the pods whole, and are marked secret wherever they go."""

import json

import pytest

from novapool.render.labels import CREDENTIALS_ANNOTATION
from tests.leaks import HOSTS, MARKERS, POOLS, ROTATED, SECRETS, leaks
from tests.resources.stack import HIDDEN


@pytest.fixture
def stack(stack):
    stack.secrets = dict(SECRETS)
    return stack.declare(HOSTS, pools=POOLS).provide_hosts()


@pytest.mark.parametrize("login", ["password", "applicationCredentialSecret"])
def test_no_secret_is_registered_in_plain_text(stack, login):
    stack.secrets |= {f"openstack:{login}": "LoginMarker", "kubernetes:kubeconfig": "TokenMarker"}
    markers = [*MARKERS, "LoginMarker", "TokenMarker"]

    run = stack.up()

    shown = [run.said, run.outputs, *(resource.shown for resource in run.resources.values())]
    assert leaks(json.dumps(shown), markers) == []
    assert run["Secret/f-guest-ca"].shown["data"] == HIDDEN
    template = run["DaemonSet/f-nova-compute-rbd"].shown["spec"]["template"]
    assert template["metadata"]["annotations"][CREDENTIALS_ANNOTATION] == HIDDEN
    held = {name: leaks(json.dumps(run[name].inputs), markers) for name in run.resources}
    assert {name: found for name, found in held.items() if found} == {
        "Secret/f-nova-compute-default": MARKERS[:2],
        "Secret/f-nova-compute-rbd": MARKERS[:3],
        "openstack/f-openstack": ["LoginMarker"],
        "kubernetes/f-kubernetes": ["TokenMarker"],
    }


def test_a_new_key_restarts_the_pool_that_uses_it_and_no_other(stack):
    stack.up()
    stack.secrets["ceph_key"] = ROTATED
    changes = stack.up().changes
    assert {name.partition(".")[0] for name in changes} == {
        "Secret/f-nova-compute-rbd",
        "DaemonSet/f-nova-compute-rbd",
    }
    held = [name for kind, name in stack.cluster.objects if kind == "Secret" and "rbd" in name]
    assert [changes[f"Secret/{name}"] for name in held] == ["create"]
    assert stack.preview().changes == {}


def test_a_pasted_keyring_line_stops_the_program_before_any_resource(stack):
    stack.secrets["ceph_key"] = f"key = {SECRETS['ceph_key']}"
    run = stack.up(succeeds=False)
    assert "the secret ceph_key is not base64" in run.said
    assert (leaks(run.said, MARKERS), run.resources) == ([], {})


def test_missing_secrets_stop_the_program_before_any_resource(stack):
    stack.secrets = {}
    run = stack.up(succeeds=False)
    assert [name for name in SECRETS if f"pulumi config set --secret {name}" not in run.said] == []
    assert run.resources == {}


@pytest.mark.parametrize("key", ["keystone_password", "openstack:password"])
def test_a_secret_in_plain_text_stops_the_program_and_is_not_shown(stack, key):
    stack.secrets.pop(key, None)
    stack.config[key] = "KeystoneMarker"
    run = stack.up(succeeds=False)
    assert f"{key} is stored in plain text" in run.said
    assert (leaks(run.said, MARKERS), run.resources) == ([], {})
