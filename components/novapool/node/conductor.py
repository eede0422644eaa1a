"""Asks nova-conductor through Nova's own objects, which know the versions of this release."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any, TypeVar

from . import oslo
from .bus_ping import name_the_reply_queue
from .child import Crash, as_nova
from .pod import Failure, NotYet, Pod

T = TypeVar("T")
BINARY = "nova-compute"


def ask(pod: Pod, about: str, question: Callable[[Any, Any, str], T]) -> T:
    """`question` gets the module `nova.objects`, a context and this host's name."""
    late = "nova-conductor does not answer; check that it runs on this message bus"
    try:
        return pod.retry(lambda: as_nova(pod, lambda: _ask(pod, question), oslo.SECONDS, late), 120)
    except Crash as crash:
        raise Failure(f"cannot ask nova-conductor for {about} ({crash})") from None


def _ask(pod: Pod, question: Callable[[Any, Any, str], T]) -> T:
    module = importlib.import_module
    config, objects, rpc = module("nova.config"), module("nova.objects"), module("nova.rpc")
    config.parse_args([BINARY, *pod.nova_arguments()], configure_db=False, init_rpc=False)
    name_the_reply_queue(config.CONF, "start")
    rpc.init(config.CONF)
    objects.register_all()
    conductor = module("nova.conductor.rpcapi").ConductorAPI()
    module("nova.objects.base").NovaObject.indirection_api = conductor
    try:
        return question(objects, module("nova.context").get_admin_context(), config.CONF.host)
    except module("oslo_messaging").MessagingException as error:
        raise NotYet(f"nova-conductor does not answer ({type(error).__name__})") from None
    finally:
        rpc.cleanup()
