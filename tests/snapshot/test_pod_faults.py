"""What is said of a pod that does not start."""

import pytest

from novapool.snapshot.pods import by_cause, failure_of

CAUSE = "Nova cannot reach ovsdb.\nSet `network_agent.ovsdb`.\n"
SAID = "container c failed: Nova cannot reach ovsdb. Set `network_agent.ovsdb`."
HELD_BACK = {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 10s"}}


def ended(message=CAUSE, code=1, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason, "message": message}}


def failure(state, last=None, kind="containerStatuses", ready=False):
    container = {"name": "c", "ready": ready, "state": state, "lastState": last or {}}
    return failure_of({"status": {kind: [container]}})


@pytest.mark.parametrize("kind", ["initContainerStatuses", "containerStatuses"])
@pytest.mark.parametrize("states", [(ended(),), (HELD_BACK, ended()), ({"running": {}}, ended())])
def test_the_termination_message_shows_at_every_turn_of_a_crash_loop(kind, states):
    assert failure(*states, kind=kind) == SAID


def test_a_sidecars_failure_does_not_hide_the_main_containers():
    containers = [{"name": name, "state": ended(name)} for name in ("sshd", "nova")]

    said = failure_of({"status": {"containerStatuses": containers}})

    assert said == "container sshd failed: sshd; container nova failed: nova"


def test_a_failure_that_is_over_is_not_reported():
    assert failure(ended("", 0), ended(), "initContainerStatuses") is None
    assert failure({"running": {}}, ended(), ready=True) is None
    assert failure({"running": {}}, ended("", 255, "Unknown")) is None
    assert failure({"waiting": {"reason": "PodInitializing"}}) is None


def test_failures_without_a_message_of_ours_are_named():
    pulling = {"reason": "ErrImagePull", "message": "a.example/nova:1@sha256:0f: not found"}
    assert failure({"waiting": pulling}).endswith(f"ErrImagePull: {pulling['message']}")
    assert failure(HELD_BACK, ended("", 137, "OOMKilled")) == "container c ran out of memory"
    assert failure(HELD_BACK, ended("", 2)) == "container c failed with status 2"


def test_of_a_log_only_the_end_shows_without_passwords_or_escapes():
    log = "chatter\n" * 70 + "a\nb\n\x1b[31mcannot reach rabbit://nova:pw1@one,nova:pw2@two/\n"

    said = failure(ended(log))

    assert said.endswith(r": a b \x1b[31mcannot reach rabbit://nova:***@one,nova:***@two/")


def test_hosts_with_one_cause_are_gathered():
    problems = {
        "east": "east has no route from 10.0.0.1",
        "west": "west has no route from 10.0.0.22",
        "north": "sudo is refused",
    }

    assert list(by_cause(problems)) == [
        ("east has no route from 10.0.0.1 (as on east)", ["east", "west"]),
        ("sudo is refused", ["north"]),
    ]
