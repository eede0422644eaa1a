"""The host's name, traits and compute_id come from its Node."""

from typing import Any

import pytest
import yaml

from novapool.node import layout
from novapool.render import render_node, render_pool
from tests.node.api import make_certificate, serve_node
from tests.node.sandbox import Sandbox
from tests.render.fleets import COMPUTE_ID, EVERYTHING, plan_of

ID_FILE = "/var/lib/nova/compute_id"
OTHER_ID = "99999999-3c1d-4e6f-8a7b-9c0d1e2f3a4b"
PLAN = plan_of(EVERYTHING)


@pytest.fixture
def node() -> dict[str, Any]:
    return render_node(PLAN, PLAN.hosts["cmp-2"])


def install(box: Sandbox, api_server: str | None = None) -> None:
    box.install(render_pool(plan_of(EVERYTHING, {"kubernetes/api_server": api_server}), "ceph"))
    box.keep_steps("identity", "compute_id")


def test_a_lost_state_folder_gets_its_identity_back(box: Sandbox, node: dict[str, Any]) -> None:
    install(box)
    serve_node(box, node, errors=[503, 429])
    box.succeeds(box.phase("prepare", patience=0.1))
    box.succeeds(box.phase("start"))
    assert box.read(f"{layout.FRAGMENTS}/host.conf") == "[DEFAULT]\nhost = cmp-2.example.net\n"
    (provider,) = yaml.safe_load(box.read(f"{layout.PROVIDERS}/novapool.yaml"))["providers"]
    assert provider["traits"] == {
        "additional": ["CUSTOM_NOVAPOOL_POOL_CEPH", "CUSTOM_NOVAPOOL_GROUP_GOLD"]
    }
    assert {f.name: f.read_text() for f in box.path(layout.STATE).iterdir()} == {
        "compute_id": COMPUTE_ID
    }


def test_the_fleet_file_can_name_the_api(box: Sandbox, node: dict[str, Any]) -> None:
    install(box, serve_node(box, node))
    del box.environment["KUBERNETES_SERVICE_HOST"]
    box.succeeds(box.phase("prepare"))
    assert box.read(layout.PINNED_ID) == COMPUTE_ID


def test_a_missing_permission_is_named(box: Sandbox, node: dict[str, Any]) -> None:
    install(box)
    serve_node(box, node, errors=[403] * 50)
    assert "needs `get` on nodes" in box.refusal(box.phase("prepare"))


def test_a_server_with_another_certificate_is_refused(box: Sandbox, node: dict[str, Any]) -> None:
    install(box)
    serve_node(box, node)
    make_certificate(box)
    assert "CERTIFICATE_VERIFY_FAILED" in box.refusal(box.phase("prepare"))


@pytest.mark.parametrize(
    ("annotations", "reason"),
    [({}, "has no annotation"), ({"novapool/service": "a\n[libvirt]"}, "malformed annotation")],
)
def test_the_name_is_never_guessed(
    box: Sandbox, node: dict[str, Any], annotations: dict[str, str], reason: str
) -> None:
    install(box)
    node["metadata"]["annotations"] = annotations
    serve_node(box, node)
    assert reason in box.refusal(box.phase("prepare"))


@pytest.mark.parametrize(
    ("pinned", "present", "reason"),
    [
        ("", None, None),
        ("", OTHER_ID, None),
        (COMPUTE_ID, f"{COMPUTE_ID.upper()}\n", None),
        (COMPUTE_ID, OTHER_ID, f"says {OTHER_ID}, but the fleet file pins {COMPUTE_ID}"),
        (COMPUTE_ID, "", "holds no UUID"),
    ],
)
def test_compute_id_is_neither_made_up_nor_overwritten(
    box: Sandbox, pinned: str, present: str | None, reason: str | None
) -> None:
    install(box)
    box.write(layout.PINNED_ID, pinned)
    if present is not None:
        box.write(ID_FILE, present)
    if reason:
        assert reason in box.refusal(box.phase("start"))
    else:
        box.succeeds(box.phase("start"))
    assert (box.read(ID_FILE) if box.path(ID_FILE).exists() else None) == present
