"""An emitted flavor keeps its servers in their CPU group."""

from tests.fleets import host
from tests.lab.stack import reported


def test_a_server_lands_and_stays_in_its_flavors_group(new_stack):
    hosts = {"flv-1": host("rome"), "flv-2": host("rome")}
    hosts |= {f"flv-{n}": host("icelake") for n in (3, 4, 5)}
    flavors = {"flv.rome": {"group": "amd-23-49-0", "vcpus": 1, "ram_mb": 128, "disk_gb": 1}}
    # One pool and no zones, so that nothing but the flavor can confine the server.
    stack = new_stack("flv").declare(hosts, flavors=flavors).init()
    stack.provide_hosts(record_only=False).up()
    live = stack.live

    with live.server(flavor="flv.rome") as server:
        first = server.compute_host
        assert first in ("flv-1", "flv-2")
        other = "flv-2" if first == "flv-1" else "flv-1"
        assert live.live_migrate(server) == ("completed", other)
        assert live.live_migrate(server) == ("completed", first)
        assert live.live_migrate(server, "flv-3") == ("error", first)

    # The group's trait, on a member and on a host that has left it.
    trait, placement = "CUSTOM_NOVAPOOL_GROUP_AMD_23_49_0", live.cloud.placement
    placement.put(f"/traits/{trait}", microversion="1.6")
    for name in ("flv-1", "flv-3"):
        path = f"/resource_providers/{next(placement.resource_providers(name=name)).id}/traits"
        held = placement.get(path, microversion="1.6").json()
        placement.put(path, json=held | {"traits": [*held["traits"], trait]}, microversion="1.6")
    with stack.edit() as fleet:
        fleet["flavors"]["flv.rome"] |= {"ram_mb": 256, "require_traits": True}
    assert reported(stack.up(), "trait-stale") == {"flv-3"}
    assert live.cloud.compute.find_flavor("flv.rome").ram == 256
    stack.destroy()
