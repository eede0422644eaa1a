import itertools
import os
import re
import subprocess
import sys

import pytest
import yaml

from lab.tools.conda import conda_bin
from tests.cli.test_impact import FLEET, Checkout, add_rack
from tests.fleets import ROOT

FILES = sorted((ROOT / ".github" / "workflows").glob("*.yml"))
WORKFLOWS = {path.stem: yaml.safe_load(path.read_text()) for path in FILES}
JOBS = {
    f"{file}/{name}": job for file in WORKFLOWS for name, job in WORKFLOWS[file]["jobs"].items()
}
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
    assert writes == [("comment/comment", "pull-requests")]
    checkouts = [
        step["with"]
        for job in JOBS.values()
        for step in job["steps"]
        if step.get("uses", "").startswith("actions/checkout@")
    ]
    assert [each for each in checkouts if "ref" in each or each["persist-credentials"]] == []


def secrets_of(job):
    """Those whose values the job takes."""
    return set(re.findall(r"secrets\.(\w+) }}", str(job)))


def test_each_job_with_secrets_has_an_environment_of_its_own():
    assert {name: job.get("environment") for name, job in JOBS.items() if secrets_of(job)} == {
        "deploy/up": "${{ matrix.stack }}",
        "drift/drift": "${{ matrix.stack }}-drift",
        "preview/preview": "${{ matrix.stack }}-preview",
    }


@pytest.mark.parametrize("name", [name for name, job in JOBS.items() if "environment" in job])
def test_a_job_names_only_the_environments_that_were_checked(name):
    file = name.partition("/")[0]
    assert JOBS[name]["strategy"]["matrix"] == {
        "stack": "${{ fromJSON(needs.choose.outputs.stacks) }}"
    }
    choose = JOBS[f"{file}/choose"]
    assert choose["steps"][-1]["run"].endswith(f"environments.py {file}")
    assert "environment" not in choose


@pytest.mark.parametrize("name", ["deploy/up", "drift/drift"])
def test_each_secret_is_looked_for_outside_the_environments(name):
    shared = JOBS[f"{name.partition('/')[0]}/choose"]["steps"][-1]["env"]["SHARED_SECRETS"]
    assert set(re.findall(r"secrets\.(\w+) != ''", shared)) == secrets_of(JOBS[name])


def test_a_deployment_is_confirmed_before_it_takes_a_secret_and_has_time_to_end_cleanly():
    steps = JOBS["deploy/up"]["steps"]
    before = itertools.takewhile(lambda step: not secrets_of(step), steps)
    assert any(step.get("run", "").endswith("environments.py confirm") for step in before)
    assert 5 * 60 < JOBS["deploy/up"]["timeout-minutes"] < 6 * 60


def test_of_a_pull_requests_jobs_only_the_approved_one_gets_secrets_or_your_own_runners():
    jobs = {name: job for name, job in JOBS.items() if name.startswith(("preview/", "tests/"))}
    trusted = [n for n, job in jobs.items() if "secrets." in str(job) or "${{" in job["runs-on"]]
    assert trusted == ["preview/preview"]


def test_every_pull_request_gets_its_impact_without_credentials(merged):
    job = JOBS["preview/impact"]
    assert job.keys().isdisjoint({"if", "needs"})
    done = run_step(job, "novapool preview", merged.folder, STACK="prod")
    comment = (merged.folder / "prod.md").read_text()
    assert done.returncode == 0, done.stderr
    assert "8 hosts added" in comment
    assert "Pulumi was not run" in comment


def test_an_error_in_one_stack_is_annotated_and_fails_the_check(merged):
    merged.replace(FLEET, "vcpu_type: EPYC-Rome", "vcpu_type: EPYC-Milan")
    workspace = str(merged.folder)
    done = run_step(
        JOBS["preview/check"], "novapool check", merged.folder, GITHUB_WORKSPACE=workspace
    )
    assert done.returncode == 1
    assert f"::error file={FLEET},line=" in done.stdout


def test_a_python_fleet_is_checked_too(merged):
    (merged.folder / "stacks/edge").mkdir()
    (merged.folder / "stacks/edge/fleet.py").write_text("fleet = 1 / 0\n")
    workspace = str(merged.folder)
    done = run_step(
        JOBS["preview/check"], "novapool check", merged.folder, GITHUB_WORKSPACE=workspace
    )
    assert done.returncode == 1
    assert "::error file=stacks/edge/fleet.py,line=1" in done.stdout


def test_credentials_are_written_for_their_owner_alone(tmp_path):
    given = {"KUBECONFIG_TEXT": "a: '$b'\nc: \\n", "CLOUDS_YAML": "clouds: {}"}
    run_step(SETUP, "umask", tmp_path, RUNNER_TEMP=str(tmp_path), GITHUB_ENV="env", **given)
    exported = dict(line.split("=") for line in (tmp_path / "env").read_text().splitlines())
    files = [tmp_path / exported[name] for name in ("KUBECONFIG", "OS_CLIENT_CONFIG_FILE")]
    assert [each.read_text().strip() for each in files] == list(given.values())
    assert {each.stat().st_mode & 0o777 for each in files} == {0o600}
