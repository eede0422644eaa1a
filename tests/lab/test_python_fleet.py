"""A fleet that is declared in Python, through the real engine."""

import yaml

from tests.fleet.test_python import EXAMPLE, TWIN
from tests.fleets import host

# The endpoint hangs on a resource's id, which the first preview does not know.
PROGRAM = """
import pulumi
import pulumi_kubernetes as k8s
from novapool import ControlPlane, Keystone, MessageBus
from novapool.resources import ComputeFleet, ComputeFleetArgs
from stacks.typed.fleet import fleet

made = k8s.core.v1.Namespace("typed-control")
plane = ControlPlane(
    message_bus=MessageBus(hosts=pulumi.Output.from_input(["rabbitmq.example.net"])),
    keystone=Keystone(auth_url=made.id.apply(lambda _: "https://keystone.example.net/v3")),
)
names = ("message_bus_password", "keystone_password")
secrets = {name: pulumi.Config().require_secret(name) for name in names}
fleet = fleet.model_copy(update={"name": "typed", "control_plane": plane})
ComputeFleet("fleet", ComputeFleetArgs(fleet=fleet, secrets=secrets, protect=False))
"""


def test_it_deploys_with_outputs_and_its_yaml_twin_changes_nothing(new_stack):
    hosts = {"typed-1": host("rome", processor="amd-epyc"), "typed-2": host()}
    stack = new_stack("typed").declare(hosts).init().provide_hosts()
    with stack.edit() as fleet:
        del fleet["defaults"]
        fleet |= yaml.safe_load(TWIN)
    home, main = stack.fleet_file.parent, stack.folder / "__main__.py"
    (home / "hosts.yaml").write_text(yaml.dump(hosts))
    (home / "fleet.py").write_text(EXAMPLE)
    usual = main.read_text()
    main.write_text(PROGRAM)
    try:
        said = stack.pulumi("up", "--yes")
        assert "control_plane.keystone.auth_url is not known before `up`" in said
        assert stack.live.running() == {
            "typed-1": ["libvirt", "nova-compute-epyc"],
            "typed-2": ["libvirt", "nova-compute-default"],
        }
        assert stack.live.aggregates()["pool-epyc"] == ["typed-1"]

        main.write_text(
            f'{usual}import pulumi_kubernetes as k\nk.core.v1.Namespace("typed-control")'
        )
        assert stack.changes() == []
    finally:
        stack.destroy()
