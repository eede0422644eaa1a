"""A host that has lost its guests' folders, with a stand-in for what nova-conductor says."""

import pytest

from novapool.node import layout
from novapool.render import render_pool
from tests.node.guests import GUEST, install_libvirt
from tests.render.fleets import SMALL, plan_of

OTHER = "99999999-3c1d-4e6f-8a7b-9c0d1e2f3a4b"
CONDUCTOR = """
from types import SimpleNamespace as Of
def ask(pod, about, question):
    held = [Of(uuid=uuid, vm_state=state, task_state=task) for uuid, state, task in {guests!r}]
    return question(Of(InstanceList=Of(get_by_host=lambda *_, **__: held)), None, "host")
"""


def install(box, guests, folders=(), domain=False):
    box.install(render_pool(plan_of(SMALL), "default"))
    box.keep_steps("guest_folders")
    box.write(f"{layout.FROZEN}/conductor.py", CONDUCTOR.format(guests=guests))
    install_libvirt(box, *["qcow2"] * domain)
    for name in ("_base", *folders):
        box.write(f"{layout.INSTANCES}/{name}/file")


@pytest.mark.parametrize(
    ("state", "task"),
    [("active", None), ("stopped", None), ("active", "rebooting_hard"), ("stopped", "powering-on")],
)
@pytest.mark.parametrize("domain", [True, False], ids=["defined", "undefined"])
def test_nova_does_not_start_without_its_guests_folders(box, state, task, domain):
    install(box, [(GUEST, state, task)], folders=[OTHER], domain=domain)
    assert f"Nova has guests on this host ({GUEST})" in box.refusal(box.phase("start"))


@pytest.mark.parametrize(
    ("guests", "folders", "domain"),
    [
        ([], [], False),
        ([], [], True),
        ([(GUEST, "active", None), (OTHER, "active", None)], [OTHER], False),
        ([(GUEST, "active", "deleting")], [], True),
        ([(GUEST, "active", "resize_migrating"), (OTHER, "active", "rebuilding")], [], True),
        ([(GUEST, "building", None), (OTHER, "error", None)], [], False),
        (None, [GUEST], True),
    ],
    ids=["empty", "evacuated", "one broken", "half deleted", "moving", "never built", "not asked"],
)
def test_other_hosts_start(box, guests, folders, domain):
    install(box, guests, folders, domain)
    box.succeeds(box.phase("start"))
