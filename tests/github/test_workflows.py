import os
import subprocess
import sys

import pytest
import yaml

from lab.tools.conda import conda_bin
from tests.cli.test_impact import FLEET, Checkout, add_rack
from tests.fleets import ROOT

FILES = sorted((ROOT / ".github" / "workflows").glob("*.yml"))
WORKFLOWS = {path.stem: yaml.safe_load(path.read_text()) for path in FILES}
JOBS = {name: job for each in WORKFLOWS.values() for name, job in each["jobs"].items()}
SETUP = yaml.safe_load((ROOT / ".github" / "actions" / "setup" / "action.yml").read_text())["runs"]


def run_step(job, word, folder, **environment):
    """Runs a job's one script that holds `word`, with GitHub's shell."""
    (script,) = (step["run"] for step in job["steps"] if word in step.get("run", ""))
    command, env = ["bash", "-e", "-c", script], os.environ | environment
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


@pytest.fixture
def merged(tmp_path):
    """As a pull request is checked out: the change is the last commit."""
    checkout = Checkout(tmp_path)
    add_rack(checkout)
    checkout.git("-c", "user.name=test", "-c", "user.email=test@example.net", "commit", "-am", "b")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    return checkout


@pytest.mark.lab
def test_actionlint_and_its_shellcheck_find_nothing():
    tools = conda_bin("actionlint-1.7.12", ["actionlint=1.7.12", "shellcheck=0.11.0"])
    command = [tools / "actionlint", f"-shellcheck={tools / 'shellcheck'}", *FILES]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_no_expression_reaches_a_shell_line():
    scripts = [step.get("run", "") for job in (*JOBS.values(), SETUP) for step in job["steps"]]
    assert [each for each in scripts if "${{" in each] == []


def test_only_the_job_that_runs_none_of_a_pull_requests_code_can_write():
    assert [each["permissions"] for each in WORKFLOWS.values()] == [{}] * len(FILES)
    writes = [
        (name, scope)
        for name, job in JOBS.items()
        for scope, access in job["permissions"].items()
        if access != "read"
    ]
    assert writes == [("comment", "pull-requests")]
    checkouts = [
        step["with"]
        for job in JOBS.values()
        for step in job["steps"]
        if step.get("uses", "").startswith("actions/checkout@")
    ]
    assert [each for each in checkouts if "ref" in each or each["persist-credentials"]] == []


def test_every_job_with_secrets_has_an_environment():
    with_secrets = {name for name, job in JOBS.items() if "secrets." in str(job)}
    assert with_secrets == {name for name, job in JOBS.items() if "environment" in job}
    assert with_secrets == {"preview", "up", "drift"}


@pytest.mark.parametrize("job", ["impact", "preview"])
def test_without_credentials_a_pull_request_gets_its_impact(merged, job):
    done = run_step(JOBS[job], "novapool preview", merged.folder, STACK="prod", IMPACT_ONLY="yes")
    comment = (merged.folder / "prod.md").read_text()
    assert done.returncode == 0, done.stderr
    assert "8 hosts added" in comment
    assert "Pulumi was not run" in comment


def test_an_error_in_one_stack_is_annotated_and_fails_the_check(merged):
    merged.replace(FLEET, "vcpu_type: EPYC-Rome", "vcpu_type: EPYC-Milan")
    workspace = str(merged.folder)
    done = run_step(JOBS["check"], "novapool check", merged.folder, GITHUB_WORKSPACE=workspace)
    assert done.returncode == 1
    assert f"::error file={FLEET},line=" in done.stdout


def test_a_python_fleet_is_checked_too(merged):
    (merged.folder / "stacks/edge").mkdir()
    (merged.folder / "stacks/edge/fleet.py").write_text("fleet = 1 / 0\n")
    workspace = str(merged.folder)
    done = run_step(JOBS["check"], "novapool check", merged.folder, GITHUB_WORKSPACE=workspace)
    assert done.returncode == 1
    assert "::error file=stacks/edge/fleet.py,line=1" in done.stdout


def test_credentials_are_written_for_their_owner_alone(tmp_path):
    given = {"KUBECONFIG_TEXT": "a: '$b'\nc: \\n", "CLOUDS_YAML": "clouds: {}"}
    run_step(SETUP, "umask", tmp_path, RUNNER_TEMP=str(tmp_path), GITHUB_ENV="env", **given)
    exported = dict(line.split("=") for line in (tmp_path / "env").read_text().splitlines())
    files = [tmp_path / exported[name] for name in ("KUBECONFIG", "OS_CLIENT_CONFIG_FILE")]
    assert [each.read_text().strip() for each in files] == list(given.values())
    assert {each.stat().st_mode & 0o777 for each in files} == {0o600}
