"""What the probes conclude from who answers. The ping itself meets Nova in tests/lab."""

import os
import time
from pathlib import Path

import pytest

from novapool.node import layout
from novapool.render import render_pool
from tests.node.authority import install_certificate
from tests.node.sandbox import Sandbox, wait_until
from tests.render.fleets import SMALL, plan_of

NOBODY = "raise TimeoutError"
HANGS = "time.sleep(60)"
CONDUCTOR = "assert topic == 'conductor'"
BOTH = "pass"


def install(box: Sandbox, answers: str, silence: int | None) -> None:
    box.install(render_pool(plan_of(SMALL, {"defaults/virt_type": "qemu"}), "default"))
    install_certificate(box)
    box.libvirtd_listens()
    box.write(f"{layout.FROZEN}/bus_ping.py", f"import time\ndef ping(topic, *_):\n    {answers}\n")
    if silence is not None:
        os.utime(box.write(layout.ANSWERED), (time.time() - silence,) * 2)


def passes(box: Sandbox, probe: str, patience: float = 1) -> bool:
    result = box.run(box.phase(probe, patience))
    assert "Traceback" not in result.stderr
    return result.returncode == 0


@pytest.mark.parametrize(
    ("answers", "silence", "ready", "alive"),
    [
        (BOTH, None, True, True),
        (CONDUCTOR, None, False, True),
        (NOBODY, 10, True, True),
        (NOBODY, 9000, False, True),
        (HANGS, 9000, False, True),
        (CONDUCTOR, 400, False, True),
        (CONDUCTOR, 9000, False, False),
        (BOTH, 9000, True, True),
    ],
)
def test_only_a_silent_service_on_a_working_bus_is_restarted(
    box: Sandbox, answers: str, silence: int | None, ready: bool, alive: bool
) -> None:
    install(box, answers, silence)
    box.listen(layout.LIBVIRT_SOCKET)
    box.write(layout.STARTED)
    patience = 0.004 if answers == HANGS else 1
    assert (passes(box, "alive", patience), passes(box, "ready", patience)) == (alive, ready)


def test_the_previous_pods_answer_does_not_count(box: Sandbox) -> None:
    install(box, BOTH, None)
    box.listen(layout.LIBVIRT_SOCKET)
    assert not passes(box, "ready")


def test_not_ready_without_libvirt(box: Sandbox) -> None:
    install(box, BOTH, 10)
    box.write(layout.STARTED)
    assert (passes(box, "alive"), passes(box, "ready")) == (True, False)


def test_a_ping_ends_even_if_its_probe_is_killed(box: Sandbox) -> None:
    noted = box.write("/pid")
    install(box, f"import os; open({str(noted)!r}, 'w').write(str(os.getpid())); {HANGS}", None)
    box.listen(layout.LIBVIRT_SOCKET)
    box.write(layout.STARTED)
    probe = box.start(box.phase("ready", 0.03))
    wait_until(noted.read_text)

    probe.kill()

    # A process that has ended has no folder, whether or not it has been reaped.
    wait_until(lambda: not Path("/proc", noted.read_text(), "cwd").exists())
