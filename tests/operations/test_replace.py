"""How a host's pods are replaced, and what follows if its guests do not outlive them."""

from dataclasses import replace
from itertools import repeat

import pytest

from novapool.operations import replace as replacing
from novapool.operations.drain import Drainer
from novapool.snapshot import GUESTS_LOST
from tests.cloud.site import Cloud
from tests.operations.test_images import rolled


class Deadly(Cloud):
    """Its guests die with the libvirt pod. A nova-compute that starts resumes them."""

    def __init__(self, task):
        super().__init__()
        self.task = task

    def replace_pod(self, name):
        super().replace_pod(name)
        self.qemu_on = None if name == "libvirt" else "a"
        self.web = replace(self.web, task=self.task)


def rules(cloud):
    def work(run):
        activity = Drainer(run).activity
        replacing.replace_pods(run, cloud.hosts()["a"], 60, lambda host: host.pods, activity)

    return [each.rule for each in cloud.run(work).findings]


def test_both_pods_are_replaced_where_the_guests_run_on():
    cloud = Cloud()
    assert rules(cloud) == []
    assert [pod.uid for pod in cloud.pods.values()] == ["new", "new"]


def test_a_loss_is_seen_before_a_new_nova_compute_can_hide_it():
    assert rules(Deadly(None)) == ["guests-lost"]


@pytest.mark.parametrize(("task", "found"), [("powering-off", ["guests-lost"]), ("deleting", [])])
def test_novas_own_reaction_to_a_dead_guest_is_no_excuse(task, found):
    cloud = Deadly(task)
    del cloud.pods["nova-compute"]
    assert rules(cloud) == found


def test_a_loss_is_remembered_and_only_a_draining_rollout_goes_on():
    cloud = Deadly(None)
    assert [each.rule for each in rolled(cloud, canary="a").findings] == ["guests-lost"]
    assert cloud.services["a"].mark == GUESTS_LOST
    before = cloud.hosts()

    (refusal,) = rolled(cloud).findings

    assert (refusal.rule, refusal.hosts, cloud.hosts()) == ("rollout-refused", ("a",), before)
    assert "--drain" in refusal.remedy

    cloud.web = replace(cloud.web, host=None)
    cloud.replace_pod = lambda name: Cloud.replace_pod(cloud, name)
    assert rolled(cloud, drain=True).findings == []
    assert (cloud.services["a"].enabled, cloud.pods["nova-compute"].uid) == (True, "new")


class Lingering(Cloud):
    """A deleted pod terminates for five looks. The server's task lasts for `busy_for` of them."""

    def __init__(self, component, busy_for):
        super().__init__()
        self.pods = {
            each: replace(pod, outdated=each == component) for each, pod in self.pods.items()
        }
        self.component, self.busy_for, self.looks, self.deletions = component, busy_for, 0, []

    def send(self, method, path, body):
        if "/pods/" not in path:
            return super().send(method, path, body)
        self.deletions.append((self.looks, body))
        self.pods[self.component] = replace(self.pods[self.component], problem="it is terminating")
        return body

    def again(self, host):
        self.looks += bool(self.deletions)
        self.web = replace(
            self.web, task="image_uploading" if self.looks <= self.busy_for else None
        )
        if self.looks > 5:
            new = {"uid": "new", "outdated": False, "problem": None}
            self.pods[self.component] = replace(self.pods[self.component], **new)
        return super().again(host)


@pytest.mark.parametrize(
    ("component", "closing", "busy_for", "shortened_at"),
    [
        ("nova-compute", -1, 0, [1]),
        ("nova-compute", -1, 3, [4]),
        ("nova-compute", -1, 9, []),
        ("nova-compute", 600, 0, []),
        ("libvirt", -1, 0, []),
    ],
    ids=["idle", "idle later", "busy", "still taking work", "libvirt"],
)
def test_the_grace_period_is_shortened_only_for_an_idle_nova_compute(
    monkeypatch, component, closing, busy_for, shortened_at
):
    monkeypatch.setattr(replacing, "_CLOSING_SECONDS", closing)
    monkeypatch.setattr("novapool.operations.run.pauses", lambda *_: repeat(0))
    cloud, only_the_old = Lingering(component, busy_for), {"preconditions": {"uid": "old"}}

    assert rules(cloud) == []

    shorter = [(look, only_the_old | {"gracePeriodSeconds": 15}) for look in shortened_at]
    assert cloud.deletions == [(0, only_the_old), *shorter]
