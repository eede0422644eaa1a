"""A pod keeps the configuration that it was made for."""

from novapool.node import layout
from novapool.render import render_libvirt, render_pool
from tests.node.sandbox import Sandbox
from tests.render.fleets import SMALL, plan_of

OLD = render_libvirt(plan_of(SMALL))
NEW = render_libvirt(plan_of(SMALL, {"libvirt/transport": "tcp-unauthenticated"}))


def test_an_old_pod_keeps_its_copy_when_init_runs_again(box: Sandbox) -> None:
    box.install(OLD)
    box.mount_config_map(NEW)
    assert box.freeze(OLD).returncode == 0
    assert "listen_tcp = 0" in box.read(f"{layout.FROZEN}/libvirtd.conf")


def test_a_new_pod_does_not_take_a_stale_config_map(box: Sandbox) -> None:
    box.mount_config_map(OLD)
    result = box.freeze(NEW)
    assert result.returncode == 1
    assert "not the one that this pod was made for" in result.stderr
    box.install(NEW)
    assert "listen_tcp = 1" in box.read(f"{layout.FROZEN}/libvirtd.conf")


def test_a_pool_needs_the_programs_until_it_has_its_copy(box: Sandbox) -> None:
    pool = render_pool(plan_of(SMALL), "default")
    box.mount_config_map(pool)
    box.path(f"{layout.CONFIG_MAP}/__main__.py").unlink()
    assert box.freeze(pool).returncode == 1

    box.install(pool)
    box.path(f"{layout.CONFIG_MAP}/__main__.py").unlink()
    assert box.freeze(pool).returncode == 0
