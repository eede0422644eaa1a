"""`python -m lab.hosted.api_process SERVICE PORT` serves an API other than Nova's."""

import importlib
import sys
import threading

from lab.hosted.listener import Listener
from lab.hosted.locking import hear_ovn_without_database, one_at_a_time, queue_transactions


def main() -> None:
    service, port = sys.argv[1:]
    del sys.argv[1:]  # the applications parse it when they are imported
    if service in ("placement", "neutron", "cinder"):
        queue_transactions()
    application = importlib.import_module(f"{service}.wsgi.api").application
    if service == "neutron":
        hear_ovn_without_database()
    Listener(int(port), one_at_a_time(application) if service == "keystone" else application).open()
    threading.Event().wait()


if __name__ == "__main__":
    main()
