"""`maintain` and `evacuate`, on nodes that really lose their power."""

import sys

import pytest

from lab.environment import CHECKOUT
from lab.nodes import ceph
from lab.nodes.addresses import NODES
from tests.nodes.checks import carrying_on
from tests.nodes.patience import eventually
from tests.nodes.volume import volume

pytestmark = pytest.mark.slow


def boot_ids(site):
    nodes = site.live.named("nodes")
    return {nodes[name]["status"]["nodeInfo"]["bootID"] for name in NODES}


def test_a_campaign_reboots_both_hosts_in_turn_under_a_guest(site):
    site.deploy()
    reboot = f"env -C {CHECKOUT} {sys.executable} -m lab.nodes reboot --dir {site.lab.directory}"
    before = boot_ids(site)

    with (
        volume(site.lab) as disk,
        site.guest("node-1", port=True, volume=disk) as guest,
        carrying_on(guest),
    ):
        planned = site.report("maintain", "--all", "--dry-run")

        done = site.report("maintain", "--all", "--run", f"{reboot} {{host}}")

        assert [wave["hosts"] for wave in done["waves"]] == [["node-2"], ["node-1"]]
        assert [wave["moves"] for wave in done["waves"]] == [w["moves"] for w in planned["waves"]]
        assert [each["status"] for each in guest.migrations()] == ["completed"]
        assert not boot_ids(site) & before
        assert site.report("status")["dead"] == []
        # The host that went last takes guests again too.
        guest.live_migrate("node-1")


def test_a_guest_on_ceph_is_evacuated_from_a_stopped_node_with_its_disk(site):
    site.deploy(defaults={"images": ceph.IMAGES})
    compute, block = site.live.cloud.compute, "bs=4096 count=1 status=none"
    (service,) = compute.services(host="node-1", binary="nova-compute")

    def force_down(down):
        """Nova itself would notice only after five minutes."""
        body = {"forced_down": down}
        assert compute.put(f"/os-services/{service.id}", json=body, microversion="2.53").ok

    with site.guest("node-1", port=True) as guest:
        first_boot = guest.last.boot
        with guest.shell() as shell:
            shell.run(f"printf %-4096s {first_boot} | dd of=/dev/vda {block} seek=6150; sync")
        alive = site.report("evacuate", "--host", "node-1", "--fenced", exits=1)
        assert [found["rule"] for found in alive["findings"]] == ["host-alive"]

        site.lab.power_off("node-1")
        try:
            force_down(True)
            assert site.report("status", exits=1)["dead"] == ["node-1"]

            done = site.report("evacuate", "--host", "node-1", "--fenced")

            assert [(m["server"], m["destination"]) for m in done["moves"]] == [
                (guest.id, "node-2")
            ]
            guest.wait_for_boot()
            assert guest.last.boot != first_boot
            with guest.shell() as shell:
                assert shell.run(f"dd if=/dev/vda {block} skip=6150").strip() == first_boot
        finally:
            site.lab.power_on("node-1")
            eventually(lambda: guest.migrations()[-1]["status"] != "done", "node-1 to clean up")
            force_down(False)
            site.report("drain", "--host", "node-1", "--undo")

        assert site.run("node-1", "libvirt", "virsh", "list", "--all", "--name").strip() == ""
        guest.assert_never_restarted()
