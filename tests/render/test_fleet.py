"""The whole stream of objects, and the command that prints it."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from novapool.render import dump_yaml, render_base, render_fleet, render_node
from tests.render.fleets import COMPUTE_ID, EVERYTHING, SMALL, plan_of

PLAN = plan_of(EVERYTHING)


def read(text: str) -> list[Any]:
    return list(yaml.load_all(text, yaml.CSafeLoader))


def test_objects_are_plain_data_and_carry_the_fleet_label() -> None:
    objects = list(render_fleet(PLAN))
    assert json.loads(json.dumps(objects)) == objects
    assert {each["metadata"]["labels"]["novapool/fleet"] for each in objects} == {"all"}


def test_a_node_holds_what_varies_by_host() -> None:
    assert render_node(PLAN, PLAN.hosts["cmp-2"])["metadata"] == {
        "name": "node-2",
        "labels": {"novapool/fleet": "all", "pool.novapool/all": "ceph"},
        "annotations": {
            "novapool/host": "cmp-2",
            "novapool/service": "cmp-2.example.net",
            "novapool/compute-id": COMPUTE_ID,
            "novapool/group-trait": "CUSTOM_NOVAPOOL_GROUP_GOLD",
        },
    }


def test_a_host_without_a_zone_gets_libvirt_only() -> None:
    plan = plan_of(SMALL, {"zones/by": "cpu"})
    assert list(render_node(plan, plan.hosts["cmp-1"])["metadata"]["labels"]) == ["novapool/fleet"]


@pytest.mark.parametrize("create", [True, False])
def test_the_namespace_is_optional(create: bool) -> None:
    objects = render_base(plan_of(SMALL, {"kubernetes/create_namespace": create}))
    assert ("Namespace" in {each["kind"] for each in objects}) == create


def test_the_kubelet_would_rewrite_no_command() -> None:
    pods = [o["spec"]["template"]["spec"] for o in render_fleet(PLAN) if o["kind"] == "DaemonSet"]
    for container in (c for pod in pods for c in pod["initContainers"] + pod["containers"]):
        assert not re.search(r"\$\$|\$\(\w+\)", " ".join(container["command"]))


def test_the_stream_reads_back_and_shows_files_as_blocks() -> None:
    text = dump_yaml(render_fleet(PLAN))
    assert read(text) == list(render_fleet(PLAN))
    assert not re.search(r"^  [\w.-]+\.(conf|py|sh|json): [^|]|&id0", text, re.MULTILINE)


TEXT = (
    st.sampled_from(["no", "NULL", "010", "1_0", "2025-01-01", "-", ".inf", "~", "a:", "<<"])
    | st.text('aeno01._-/:#="\\ \n', max_size=6)
    | st.lists(st.text("a #-\t", max_size=3).map("{}\n".format), max_size=4).map("".join)
    | st.text(max_size=6)
)
VALUES = st.recursive(
    TEXT | st.integers() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=300, deadline=None)
@given(st.dictionaries(TEXT, VALUES, min_size=1, max_size=3))
def test_any_data_reads_back(data: dict[str, Any]) -> None:
    assert read(dump_yaml([data, data])) == [data, data]


@pytest.mark.parametrize("name", ["y", "1e3", "0o7"])
def test_what_only_kubernetes_would_misread_is_quoted(name: str) -> None:
    assert dump_yaml([{"name": name}]) == f'---\nname: "{name}"\n'


def run_render(tmp_path: Path, data: dict[str, Any]) -> subprocess.CompletedProcess[str]:
    (tmp_path / "fleet.yaml").write_text(yaml.safe_dump(data))
    command = [sys.executable, "-m", "novapool", "render", str(tmp_path / "fleet.yaml")]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_command_prints_the_stream(tmp_path: Path) -> None:
    result = run_render(tmp_path, SMALL)
    assert result.returncode == 0, result.stderr
    assert result.stdout == dump_yaml(render_fleet(plan_of(SMALL)))


def test_the_command_renders_nothing_for_a_fleet_with_errors(tmp_path: Path) -> None:
    result = run_render(
        tmp_path, SMALL | {"defaults": SMALL["defaults"] | {"vcpu_type": "Nehalme"}}
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert "Nehalme" in result.stderr
