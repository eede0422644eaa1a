"""`python -m lab.hosted.nova_process API_PORT CONTROL_PORT [NEUTRON_PORT]` runs all of Nova.

The API, the conductor, the scheduler and every compute share one process, because their message
bus is oslo.messaging's in-memory one.
"""

import sys
import threading
from collections.abc import Callable

from lab.hosted import neutron
from lab.hosted.control import control_application
from lab.hosted.listener import Listener
from lab.hosted.locking import queue_transactions


def main() -> None:
    api_port, control_port, *stand_in = map(int, sys.argv[1:])
    del sys.argv[1:]  # the application parses it when it is imported
    queue_transactions()

    # The first import from Nova: it chooses threads over eventlet and loads nova.conf.
    from nova.wsgi.osapi_compute import application

    # isort: split
    from nova import service

    from lab.hosted.computes import Computes
    from lab.hosted.idling import wake_only_for_work

    wake_only_for_work()
    api = Listener(api_port, application)

    def start() -> None:
        """Called once Keystone and Placement answer, which the scheduler needs."""
        for topic in ("conductor", "scheduler"):
            service.Service.create(binary=f"nova-{topic}", topic=topic).start()
        api.open()

    hosts: dict[str, Callable[..., None]] = {"register": Computes().register}
    control = control_application({"start": start, "pause": api.close, "resume": api.open, **hosts})
    for port in stand_in:
        Listener(port, neutron.application, threads=4).open()
    Listener(control_port, control, threads=4).open()
    threading.Event().wait()


if __name__ == "__main__":
    main()
