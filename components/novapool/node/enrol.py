"""Gives a host that Nova does not know yet a disabled service, before nova-compute starts.

Nova would create an enabled one, and a first guest would lock the host out of its zone.
"""

from __future__ import annotations

import contextlib
import importlib

from . import layout, oslo, virt
from .bus_ping import name_the_reply_queue
from .child import Crash, as_nova
from .pod import Failure, NotYet, Pod, say

JOINING = "novapool up: enabled again by the `pulumi up` that puts it in its zone and pool"
_BINARY = "nova-compute"


def run(pod: Pod) -> None:
    if not pod.path(layout.REGISTERS).read_text():
        return
    # With guests and no service, Nova takes the cell to be the wrong one, and must get to say so.
    with virt.connect(pod, "cannot list libvirt's guests") as connection:
        if connection.listAllDomains():
            return
    late = "nova-conductor does not answer; check that it runs on this message bus"
    try:
        created = pod.retry(lambda: as_nova(pod, lambda: _enrol(pod), oslo.SECONDS, late), 120)
    except Crash as crash:
        raise Failure(f"cannot ask nova-conductor for this host's service ({crash})") from None
    if created:
        say("this host is new to Nova; it is disabled until `pulumi up` has put it in its zone")


def _enrol(pod: Pod) -> bool:
    """Through Nova's own objects, which know the versions that this release speaks."""
    module = importlib.import_module
    config, objects, rpc = module("nova.config"), module("nova.objects"), module("nova.rpc")
    config.parse_args([_BINARY, *pod.nova_arguments()], configure_db=False, init_rpc=False)
    name_the_reply_queue(config.CONF, "enrol")
    rpc.init(config.CONF)
    objects.register_all()
    conductor = module("nova.conductor.rpcapi").ConductorAPI()
    module("nova.objects.base").NovaObject.indirection_api = conductor
    context, host = module("nova.context").get_admin_context(), config.CONF.host
    try:
        if objects.Service.get_by_host_and_binary(context, host, _BINARY):
            return False
        # From 2023.1, a nova-compute that finds its service expects its compute_id too.
        with contextlib.suppress(ModuleNotFoundError):
            module("nova.virt.node").get_local_node_uuid()
        fields = {"host": host, "binary": _BINARY, "topic": "compute", "report_count": 0}
        objects.Service(context, **fields, disabled=True, disabled_reason=JOINING).create()
    except module("oslo_messaging").MessagingException as error:
        raise NotYet(f"nova-conductor does not answer ({type(error).__name__})") from None
    finally:
        rpc.cleanup()
    return True
