"""Users' text stays text in a CI log and in Markdown, and a misplaced password is never shown."""

import html
import json
import re

import pytest
from markdown_it import MarkdownIt

from novapool.base.words import code, spans
from novapool.render import render_pool
from novapool.rules.update import missing_inputs
from tests.cli.run import novapool
from tests.fleets import CONTROL_PLANE, host, plan_of
from tests.plan.hardware import CEPH
from tests.report.test_operators_words import BY_ZONE, written

PASSWORD = "correct-horse-password"
FORMS = ("--json", "--markdown")


def fleets(folder, text):
    hosts = {name: host(zone=text, rack=text) for name in "abc"} | {"d": host("rome", zone="z")}
    waiver = {"rule": "host-undrainable", "hosts": ["d"], "reason": text, "expires": "2999-01-01"}
    old = written(folder / "old.yaml", {}, zones=BY_ZONE)
    return old, written(folder / "new.yaml", hosts, zones=BY_ZONE, waivers=[waiver])


@pytest.mark.parametrize("text", ["a\n::notice::mine", "::notice::mine", "a ##[notice]mine"])
def test_no_output_holds_a_workflow_command_of_the_users(tmp_path, text):
    old, new = fleets(tmp_path, text)
    for command in (
        *(["check", new, *option] for option in ([], ["--github"], ["--all"], ["--json"])),
        *(["impact", old, new, *option] for option in ([], ["--markdown"], ["--json"])),
        ["why", new, "a", "d"],
        ["explain", new, "a"],
    ):
        output = novapool(*command).output
        # The runner reads one command from a line, so the rest of one of ours is only its text.
        lines = [line for line in output.splitlines() if not re.match(r"::\w+ file=", line)]
        assert "mine" in output
        assert [line for line in lines if line.lstrip()[:2] == "::" or "##[" in line] == []
    assert json.loads(novapool("check", new, "--json").stdout)["hosts"]["a"]["zone"] == text


@pytest.mark.parametrize("text", ["a`b", "`a`", "a `` b | <i>c</i> `", "*a* [b](c)"])
def test_a_zone_a_label_and_a_reason_read_the_same_in_the_comment(tmp_path, text):
    page = MarkdownIt().render(novapool("impact", *fleets(tmp_path, text), "--markdown").stdout)
    shown = html.unescape(re.sub("<[^>]*>", "", page))
    assert f"zone <code>{html.escape(text)}</code>" in page
    assert f"3 Ice Lake hosts in rack {text}: a, b, c" in shown
    assert f"waived: {text} (until 2999-01-01)" in shown
    assert f"until 2999-01-01 ({text}) for d" in shown


@pytest.mark.parametrize("text", ["a", "`", "``a`", " a ", "a` `b"])
def test_a_span_of_code_comes_back_as_it_went_in(text):
    assert list(spans(f"x`y {code(text)}, z")) == [("x`y ", False), (text, True), (", z", False)]


KEYSTONE = CONTROL_PLANE["keystone"] | {"password_secret": PASSWORD}
MISPLACED = {
    "control_plane.keystone.password_secret": ({}, CONTROL_PLANE | {"keystone": KEYSTONE}),
    "defaults.images.ceph.key_secret": (
        {"images": {"backend": "ceph", "ceph": CEPH | {"key_secret": PASSWORD}}},
        CONTROL_PLANE,
    ),
    "defaults.volumes.ceph.0.key_secret": (
        {"volumes": {"ceph": {"fsid": CEPH["fsid"], "key_secret": PASSWORD}}},
        CONTROL_PLANE,
    ),
    "defaults.nova_conf.vault.approle_secret_id.secret": (
        {"nova_conf": {"vault": {"approle_secret_id": {"secret": PASSWORD}}}},
        CONTROL_PLANE,
    ),
}


@pytest.mark.parametrize("key", MISPLACED)
def test_a_password_in_place_of_a_secrets_name_is_never_printed(tmp_path, key):
    hosts, (defaults, plane) = {"a": host()}, MISPLACED[key]
    old = written(tmp_path / "old.yaml", hosts, control_plane=CONTROL_PLANE)
    new = written(tmp_path / "new.yaml", hosts, defaults, control_plane=plane)
    for command in (
        *(["impact", *ends, form] for ends in ((old, new), (new, old)) for form in FORMS),
        *(["explain", new, "a", *option] for option in ([], ["--json"])),
        *([name, new] for name in ("check", "render", "control-plane")),
        ["report", new, "-o", "-"],
    ):
        done = novapool(*command)
        assert done.exit_code == 0
        assert PASSWORD not in done.output, command
    plan = plan_of(hosts, defaults, control_plane=plane)
    said = "\n".join(map(str, missing_inputs(plan, {"default": render_pool(plan, "default")}, {})))
    assert f"the secret that `{key}` names is not set" in said
    assert "the secret message_bus_password is not set" in said
    assert PASSWORD not in said
