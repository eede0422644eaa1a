import json
import subprocess
import sys

import pytest

from tests.fleets import ROOT
from tests.github.api import TOKEN, GitHub

BRANCH = "fix&state=all#$(id)"


@pytest.fixture
def github():
    with GitHub() as server:
        server.pulls.append({"number": 7, "head": {"label": f"fork:{BRANCH}", "sha": "c0ffee"}})
        yield server
        server.shutdown()


@pytest.fixture
def script(github, tmp_path):
    def run(name, *arguments, sha="c0ffee"):
        ended = {
            "head_sha": sha,
            "head_branch": BRANCH,
            "head_repository": {"owner": {"login": "fork"}},
            "html_url": "https://github.example.net/runs/1",
        }
        (tmp_path / "event.json").write_text(json.dumps({"workflow_run": ended}))
        environment = {
            "GITHUB_API_URL": f"http://127.0.0.1:{github.server_port}",
            "GITHUB_REPOSITORY": "cloud/fleet",
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_EVENT_PATH": "event.json",
        }
        # With -S, as on a runner, there is only the standard library.
        command = [sys.executable, "-S", ROOT / ".github" / "scripts" / f"{name}.py", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def bodies(github):
    return [each["body"].split("\n\nCommit c0ffee, ")[0] for each in github.comments]


def test_each_stack_has_one_comment_which_later_runs_update(github, script, tmp_path):
    for text in ("first", "second →"):
        for stack in ("prod-eu", "prod"):
            (tmp_path / f"{stack}.md").write_text(f"<!-- novapool:{stack} -->\n{text}\n")
        assert script("post_comments", ".", "prod-eu", "prod").returncode == 0
        assert bodies(github) == [f"<!-- novapool:{s} -->\n{text}" for s in ("prod-eu", "prod")]


def test_it_finds_its_own_comment_behind_a_page_of_imitations(github, script, tmp_path):
    old = "<!-- novapool:prod -->\nold"
    for author in ["someone"] * 120:
        github.comment(old, author)
    github.comment(old)
    github.comment(old, "someone")
    (tmp_path / "prod.md").write_text("new")
    script("post_comments", ".", "prod")
    assert bodies(github) == [old] * 120 + ["<!-- novapool:prod -->\nnew", old]


@pytest.mark.parametrize("fault", ["missing", "empty", "too long", "a link"])
def test_without_a_result_the_old_comment_does_not_stay(github, script, tmp_path, fault):
    github.comment("<!-- novapool:prod -->\nThe preview passed")
    if fault == "a link":
        (tmp_path / "prod.md").symlink_to("event.json")
    elif fault != "missing":
        (tmp_path / "prod.md").write_text("x" * 70_000 * (fault == "too long"))
    script("post_comments", ".", "prod")
    assert ["no usable result" in body for body in bodies(github)] == [True]


def test_a_run_that_a_push_has_overtaken_posts_nothing(github, script):
    assert script("post_comments", ".", "prod", sha="decade").returncode == 0
    assert github.comments == []


def test_a_refusal_fails_with_its_cause(github, script):
    github.read_only = True
    done = script("post_comments", ".", "prod")
    assert done.returncode == 1
    assert done.stderr.startswith("error: POST issues/7/comments: GitHub answered 403")
    assert TOKEN not in done.stderr
