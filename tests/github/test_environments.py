"""Which stacks a run may reach, under each way to set up the repository."""

import json
import subprocess
import sys

import pytest

from tests.fleets import ROOT
from tests.github.api import TOKEN, GitHub

BY_HAND = {"stack": "prod", "commit": "c0ffee"}


@pytest.fixture
def github():
    """A private repository on Pro or Team, which has no required reviewers."""
    with GitHub() as server:
        for name in ("dev", "dev-drift", "prod", "prod-drift"):
            server.environment(name)
        yield server
        server.shutdown()


@pytest.fixture
def run(github, tmp_path):
    def run(command, inputs=None, **changes):
        (tmp_path / "event.json").write_text(json.dumps({"inputs": inputs} if inputs else {}))
        (tmp_path / "output").write_text("")
        environment = {
            "GITHUB_API_URL": f"http://127.0.0.1:{github.server_port}",
            "GITHUB_REPOSITORY": "cloud/fleet",
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_EVENT_PATH": "event.json",
            "GITHUB_OUTPUT": "output",
            "GITHUB_REF": "refs/heads/main",
            "GITHUB_REF_PROTECTED": "true",
            "GITHUB_SHA": "c0ffee",
            "SHARED_SECRETS": "false",
            "STACKS": '["dev", "prod"]',
            "STACK": "prod",
        }
        script = [sys.executable, "-S", ROOT / ".github/scripts/environments.py", command]
        done = subprocess.run(
            script, cwd=tmp_path, env=environment | changes, capture_output=True, text=True
        )
        done.output = (tmp_path / "output").read_text()
        return done

    return run


def chosen(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.output.removeprefix("stacks="))


def refusal(done):
    assert (done.returncode, done.output, done.stderr[:7]) == (1, "", "error: ")
    return done.stderr


def test_without_reviewers_a_stack_is_deployed_by_hand_and_never_by_a_push(run):
    assert chosen(run("deploy", BY_HAND)) == ["prod"]
    assert run("confirm", BY_HAND).returncode == 0

    pushed = run("deploy")
    assert (chosen(pushed), pushed.output) == ([], "stacks=[]\n")
    assert "To deploy prod, run this workflow by hand for c0ffee" in pushed.stdout
    assert "nobody approved this run" in refusal(run("confirm"))
    assert "nobody approved this run" in refusal(run("confirm", BY_HAND, STACK="dev"))


def test_a_push_deploys_the_stacks_that_have_reviewers(github, run):
    github.environment("prod", reviewers=1)
    assert chosen(run("deploy")) == ["prod"]
    assert run("confirm").returncode == 0


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"commit": "decade"}, "not for 'decade'"),
        ({"commit": "c0f"}, "give the full id"),
        ({"commit": ""}, "give the full id"),
        ({"stack": "prod-drift"}, "does not list the stack 'prod-drift'"),
        ({"stack": ""}, "does not list the stack ''"),
    ],
)
def test_a_manual_run_must_name_a_listed_stack_and_its_own_commit(run, inputs, words):
    assert words in refusal(run("deploy", BY_HAND | inputs))


def test_a_run_that_main_has_overtaken_deploys_nothing(github, run):
    github.newest = "decade"
    assert "main has moved on to decade" in refusal(run("confirm", BY_HAND))


@pytest.mark.parametrize("command", ["deploy", "confirm", "drift"])
@pytest.mark.parametrize(
    "admits", ["all", "protected", ["branch *"], ["tag main"], ["branch main", "branch fix/*"]]
)
def test_an_environment_that_admits_more_than_main_is_refused(github, run, command, admits):
    name = "prod-drift" if command == "drift" else "prod"
    github.environment(name, admits, reviewers=1)
    assert f"the environment {name} is not limited to main" in refusal(run(command, BY_HAND))


@pytest.mark.parametrize("command", ["deploy", "drift"])
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"GITHUB_REF": "refs/heads/fix"}, "only on the branch main"),
        ({"GITHUB_REF": "refs/tags/main"}, "only on the branch main"),
        ({"GITHUB_REF_PROTECTED": "false"}, "main is not protected"),
        ({"SHARED_SECRETS": "true"}, "which every branch can read"),
    ],
)
def test_other_ways_for_unreviewed_code_are_refused(run, command, changes, words):
    assert words in refusal(run(command, **changes))


def test_a_run_needs_its_own_environment_and_no_other(github, run):
    assert chosen(run("drift")) == ["dev", "prod"]
    del github.environments["prod-drift"], github.environments["dev"]
    assert chosen(run("deploy", BY_HAND)) == ["prod"]
    assert "there is no environment prod-drift" in refusal(run("drift"))
    assert "there is no environment dev." in refusal(run("deploy"))


def test_a_pull_request_is_previewed_only_where_a_reviewer_must_approve(github, run):
    assert chosen(run("preview")) == []
    github.environment("prod-preview", "all", reviewers=1)
    assert chosen(run("preview")) == ["prod"]
    assert chosen(run("deploy", BY_HAND)) == ["prod"]


@pytest.mark.parametrize("command", ["preview", "deploy", "drift"])
@pytest.mark.parametrize("rules", [{}, {"reviewers": 1, "self_review": True}])
def test_an_open_environment_for_previews_stops_every_workflow(github, run, command, rules):
    github.environment("prod-preview", "all", **rules)
    assert "prod-preview lets unreviewed code read its secrets" in refusal(run(command))


def test_an_environment_that_cannot_be_read_is_not_taken_for_a_missing_one(run):
    assert "GitHub answered 401" in refusal(run("preview", GITHUB_TOKEN="expired"))
