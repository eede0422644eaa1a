"""Whether a rollout notices guests that did not outlive their libvirt pod."""

from dataclasses import replace

import pytest

from novapool.operations.rollout import replace_pods
from tests.cloud.site import Cloud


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
    run = cloud.run(lambda run: replace_pods(run, cloud.hosts()["a"], 1))
    return [each.rule for each in run.findings]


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
