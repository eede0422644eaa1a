"""A program of one's own, with a fleet in Python, on a novapool that is installed from git."""

import yaml

from tests.fleet.test_python import EXAMPLE, TWIN
from tests.fleets import ROOT, host
from tests.lab.installing import install

# The endpoint hangs on a resource's id, which the first preview does not know.
PROGRAM = """
import sys
import novapool
import pulumi
import pulumi_openstack
from novapool import ControlPlane, Keystone, MessageBus
from novapool.resources import ComputeFleet, ComputeFleetArgs, OpenStackConnection
from novapool.resources import openstack_provider
from stacks.typed.fleet import fleet

assert novapool.__file__.startswith(sys.prefix)
options = pulumi.ResourceOptions(provider=openstack_provider("first", OpenStackConnection()))
first = pulumi_openstack.compute.Flavor("first", name="one", ram=64, vcpus=1, disk=1, opts=options)
plane = ControlPlane(
    message_bus=MessageBus(hosts=pulumi.Output.from_input(["rabbitmq.example.net"])),
    keystone=Keystone(auth_url=first.id.apply(lambda _: "https://keystone.example.net/v3")),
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
    (stack.folder / ".venv").unlink()
    install(stack.folder, f"novapool @ git+{ROOT.as_uri()}")
    stack.environment.pop("PYTHONPATH", None)
    # A consumer's own `components` must not hide anything of ours.
    (stack.folder / "components").mkdir()
    # Credentials from OS_* variables, where the other tests use clouds.yaml.
    del stack.environment["OS_CLOUD"], stack.environment["OS_CLIENT_CONFIG_FILE"]
    stack.environment |= stack.lab.os_environment()
    checked = stack.start("check", home / "fleet.py", program=[stack.folder / ".venv/bin/novapool"])
    assert "0 errors" in stack.finish(checked)

    said = stack.pulumi("up", "--yes")
    assert "control_plane.keystone.auth_url is not known before `up`" in said
    assert stack.live.running() == {
        "typed-1": ["libvirt", "nova-compute-epyc"],
        "typed-2": ["libvirt", "nova-compute-default"],
    }
    assert stack.live.aggregates()["pool-epyc"] == ["typed-1"]
    state = stack.pulumi("stack", "export")
    assert stack.environment["OS_PASSWORD"] not in state
    assert stack.environment["KUBECONFIG"] not in state

    main.write_text(usual)
    assert set(stack.changes()) == {("delete", "first")}
