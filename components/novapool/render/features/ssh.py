"""The ssh over which Nova copies disks in a cold migration or a resize."""

from novapool.fleet import Fleet
from novapool.fleet.images import nova_compute_image, nova_ssh_image
from novapool.node import layout
from novapool.plan import PoolPlan
from novapool.render.objects import from_node
from novapool.render.part import Part, Sidecar, run_phase, step
from novapool.render.workload import Container, python_modules, sidecar_fields

_NAME = "ssh"


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    storage = pool.settings.images.identity
    if not fleet.spec.ssh.enabled:
        return Part(start=[step("ssh_client", port=None, storage=storage)])
    port, image = fleet.spec.ssh.port, nova_ssh_image(fleet, pool.settings)
    server = Container(
        _NAME,
        run_phase(_NAME),
        [
            from_node(layout.INSTANCES, propagation="HostToContainer"),
            from_node(layout.PKI, read_only=True),
        ],
        fields=sidecar_fields("CHOWN", "SETGID", "SETUID"),
        image=image,
    )
    # An image that was chosen for nova-compute may lack sshd, and must not stop the pod for that.
    required = image != nova_compute_image(fleet, pool.settings)
    serve = step("ssh_server", port=port, required=required, storage=storage)
    return Part(
        files=python_modules(["ssh_command", "ssh_dial"]),
        start=[step("ssh_client", port=port, storage=storage)],
        sidecars=[Sidecar(server, [serve])],
    )
