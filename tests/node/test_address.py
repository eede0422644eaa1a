"""The migration interface resolves to one address, on real interfaces in a private namespace."""

import pytest

from novapool.node import layout
from novapool.render import render_pool
from tests.node.sandbox import Sandbox, in_own_network
from tests.render.fleets import SMALL, plan_of, sections

LINKS = ("link add eth1 type veth peer name eth2", "link set eth1 up", "link set eth2 up")
V4, V6 = "192.0.2.7/24 dev eth1", "2001:db8::7/64 dev eth1 nodad"


def install(box: Sandbox, interface: str, version: int | None = None) -> None:
    defaults = {"live_migration_interface": interface, "live_migration_ip_version": version}
    box.install(render_pool(plan_of(SMALL, {"defaults": defaults}), "default"))
    box.keep_steps("address")


def prepare(box: Sandbox, addresses: list[str], *more: str) -> list[str]:
    network = in_own_network(*LINKS, *(f"address add {each}" for each in addresses), *more)
    return [*network, *box.phase("prepare", user="root")]


def written(box: Sandbox) -> dict[str, dict[str, str]]:
    return sections(box.read(f"{layout.FRAGMENTS}/address.conf"))


@pytest.mark.parametrize(
    ("interface", "version", "addresses", "expected"),
    [
        ("eth1", None, [V4, "198.51.100.1/24 dev eth2"], "192.0.2.7"),
        ("eth1", None, [V6], "2001:db8::7"),
        ("eth1", 4, [V4, V6], "192.0.2.7"),
        ("eth1", 6, [V4, V6], "2001:db8::7"),
        ("eth1", None, [V4, "169.254.1.1/16 dev eth1"], "192.0.2.7"),
        ("eth1", None, [V6, "2001:db8::8/64 dev eth1 nodad preferred_lft 0"], "2001:db8::7"),
        ("eth1", None, ["192.0.2.7 peer 192.0.2.8 dev eth1"], "192.0.2.7"),
        ("eth1", None, [V4, "192.0.2.9/24 dev eth1 label eth1:m"], "192.0.2.7"),
        ("eth1:m", None, [V4, "192.0.2.9/24 dev eth1 label eth1:m"], "192.0.2.9"),
        ("192.0.2.0/24", None, [V4, V6, "198.51.100.1/24 dev eth1"], "192.0.2.7"),
        ("192.0.2.0/24", None, [V4, "192.0.2.7/32 dev eth2"], "192.0.2.7"),
        ("2001:db8::/64", None, [V4, V6], "2001:db8::7"),
    ],
)
def test_one_address(
    box: Sandbox, interface: str, version: int | None, addresses: list[str], expected: str
) -> None:
    install(box, interface, version)
    box.succeeds(prepare(box, addresses))
    assert written(box) == {
        "DEFAULT": {"my_ip": expected},
        "libvirt": {"live_migration_inbound_addr": expected, "migration_inbound_addr": expected},
    }


@pytest.mark.parametrize(
    ("interface", "addresses", "reason"),
    [
        ("eth9", [V4], "eth9 does not exist"),
        ("eth2", [V4], "eth2 has no usable address"),
        ("203.0.113.0/24", [V4], "203.0.113.0/24 has no usable address"),
        ("eth1", [V4, "192.0.2.8/24 dev eth1"], "(192.0.2.7, 192.0.2.8); give a CIDR"),
        ("eth1", [V4, V6], "set live_migration_ip_version"),
    ],
)
def test_none_or_several(box: Sandbox, interface: str, addresses: list[str], reason: str) -> None:
    install(box, interface)
    assert reason in box.refusal(prepare(box, addresses))
    assert not box.path(layout.FRAGMENTS).exists()


def test_a_tentative_address_does_not_count(box: Sandbox) -> None:
    install(box, "eth1")
    command = prepare(box, [], "link set eth2 down", "address add 2001:db8::7/64 dev eth1")
    assert "2001:db8::7 is tentative" in box.refusal(command)


def test_a_temporary_address_does_not_count(box: Sandbox) -> None:
    install(box, "eth1")
    script = """
        echo 2 >/proc/sys/net/ipv6/conf/eth1/use_tempaddr
        echo 0 >/proc/sys/net/ipv6/conf/eth1/accept_dad
        ip address add 2001:db8::7/64 dev eth1 nodad mngtmpaddr
        until ip address show dev eth1 temporary -tentative | grep -q inet6; do sleep 0.1; done
        exec "$@"
    """
    box.succeeds([*in_own_network(*LINKS), "sh", "-ec", script, "sh", *box.phase("prepare")])
    assert written(box)["DEFAULT"]["my_ip"] == "2001:db8::7"


def test_an_alternative_name(box: Sandbox) -> None:
    install(box, "storage")
    box.succeeds(prepare(box, [V4], "link property add dev eth1 altname storage"))
    assert written(box)["DEFAULT"]["my_ip"] == "192.0.2.7"


def test_an_interface_that_appears_late(box: Sandbox) -> None:
    install(box, "vhost0")
    script = """
        "$@" 2>log &
        until grep -qs waiting log; do sleep 0.05; done
        ip link add vhost0 type veth peer name other
        ip address add 192.0.2.7/24 dev vhost0
        wait $!
    """
    box.succeeds([*in_own_network(), "sh", "-ec", script, "sh", *box.phase("prepare", 0.1)])
    assert written(box)["DEFAULT"]["my_ip"] == "192.0.2.7"


def test_cinder_is_told_the_nodes_own_address(box: Sandbox) -> None:
    install(box, "eth1")
    box.succeeds(prepare(box, [V4]))
    options = sections(box.read(f"{layout.FRAGMENTS}/volumes.interface.conf"))
    assert options == {"DEFAULT": {"my_block_storage_ip": box.environment["NODE_IP"]}}


def test_consoles_and_storage_on_networks_of_their_own(box: Sandbox) -> None:
    changes = {
        "defaults/live_migration_ip_version": 4,
        "defaults/console_interface": "2001:db8::/64",
        "defaults/volumes/interface": "eth2",
        "defaults/vnc": {"enabled": True, "proxy_url": "https://vnc.example"},
    }
    box.install(render_pool(plan_of(SMALL, changes), "default"))
    box.keep_steps("address")
    assert "volumes.interface eth2 has no usable" in box.refusal(prepare(box, [V4, V6]))
    box.succeeds(prepare(box, [V4, V6, "198.51.100.1/24 dev eth2"]))

    consoles = sections(box.read(f"{layout.FRAGMENTS}/console_interface.conf"))["vnc"]
    assert consoles == dict.fromkeys(("server_listen", "server_proxyclient_address"), "2001:db8::7")
    assert "server_listen" not in box.read(layout.NOVA_CONF)
    storage = sections(box.read(f"{layout.FRAGMENTS}/volumes.interface.conf"))["DEFAULT"]
    assert storage["my_block_storage_ip"] == "198.51.100.1"
    assert box.read(layout.ADDRESS) == "192.0.2.7"
