"""An emitted flavor keeps its servers in their CPU group."""

from tests.fleets import host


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

    with stack.edit() as fleet:
        fleet["flavors"]["flv.rome"]["ram_mb"] = 256
    stack.up()
    assert live.cloud.compute.find_flavor("flv.rome").ram == 256
    stack.destroy()
