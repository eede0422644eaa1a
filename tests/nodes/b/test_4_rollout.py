"""`discover` and `status` on real libvirt pods, with a real guest."""

import json
import os

import yaml

from novapool.fleet import load_fleet

NODES = ["node-1", "node-2"]


def report(site, *arguments):
    done = site.novapool(*arguments, site.fleet_file, "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_discover_writes_what_libvirt_says(site, tmp_path):
    site.deploy()
    hosts = tmp_path / "hosts.yaml"

    found = report(site, "discover", "--output", hosts, "--cpu-map")

    assert found["sources"] == dict.fromkeys(NODES, "libvirt")
    (cpu_map,) = found["cpu_maps"].values()
    site.declare(hosts=str(hosts), cpu_map=cpu_map)
    fleet = load_fleet(site.fleet_file)
    versions = fleet.hosts["node-1"].versions
    said = site.run("node-1", "libvirt", "virsh", "version")
    assert f"libvirt {versions.libvirt}\n" in said
    assert f"QEMU {versions.qemu}\n" in said
    assert versions.kernel == os.uname().release
    assert f"<model>{fleet.cpus['node-1'].reported_model}</model>" in site.run(
        "node-1", "libvirt", "virsh", "capabilities"
    )
    assert fleet.catalogues.definition("Nehalem")
    # The nodes are one machine, so they share their description.
    written = yaml.safe_load(hosts.read_text())
    assert written["node-1"] == written["node-2"]

    site.declare(hosts=str(hosts), cpu_map=cpu_map, defaults={"vcpu_type": "Nehalem"})
    with site.guest("node-1") as guest:
        status = report(site, "status")
    assert status["stale"] == {}
    assert [each["server"] for each in status["older_guests"]] == [guest.id]
