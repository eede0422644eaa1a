"""One `up` or other work on hosts at a time in a fleet, held through a Kubernetes Lease.

No clocks are compared. A holder keeps changing the Lease, and one that stays unchanged for its
duration is free.
"""

import datetime
import getpass
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from novapool.cloud.cluster import Cluster, WriteConflict
from novapool.cloud.connections import CloudError
from novapool.fleet import Fleet
from novapool.render.labels import FLEET_LABEL
from novapool.snapshot.pods import Json

_SECONDS = 20
_RENEWAL_SECONDS = 3


class Locked(Exception):
    """Someone else holds the lock."""


class Lock:
    @classmethod
    def of(cls, cluster: Cluster, fleet: Fleet) -> "Lock":
        return cls(cluster, fleet.name, fleet.operations_namespace)

    def __init__(self, cluster: Cluster, fleet: str, namespace: str) -> None:
        self._cluster, self._fleet, self._namespace = cluster, fleet, namespace
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{self._namespace}/leases"
        self._name = f"{fleet}-operations"
        self._path = f"{self._leases}/{self._name}"
        self._identity = ""
        self._turn = threading.Lock()
        self._released = threading.Event()
        self._released.set()
        self.has_waited = False

    @property
    def is_held(self) -> bool:
        return not self._released.is_set()

    def holder(self) -> str | None:
        """Who holds it, or held it when they were killed."""
        return _holder(self._cluster.get(self._path))

    def acquire(self, doing: str, say: Callable[[str], None]) -> None:
        """Raises Locked."""
        self._identity = f"{doing} by {_user()}, process {os.getpid()} ({secrets.token_hex(3)})"
        lease = self._cluster.get(self._path)
        if lease and (holder := _holder(lease)):
            say(f"the lock is held for {holder}; waiting to see whether that is still running")
            deadline = time.monotonic() + lease["spec"].get("leaseDurationSeconds", _SECONDS)
            seen, self.has_waited = lease, True
            while lease == seen and time.monotonic() < deadline:
                time.sleep(0.5)
                lease = self._cluster.get(self._path)
            if lease != seen and (holder := _holder(lease)):
                raise Locked(f"{holder} is running")
        try:
            self._write(lease)
        except CloudError:
            # Someone came between, or the API was away and may have taken the write.
            now = self._cluster.get(self._path)
            if now == lease or _holder(now) == self._identity:
                self._write(now)
            else:
                raise Locked(f"{_holder(now) or 'another run'} has just started") from None
        self._released.clear()
        threading.Thread(target=self._keep, daemon=True).start()

    def confirm(self) -> None:
        """Call this before each change. Raises Locked if a pause has cost us the lock."""
        with self._turn:
            lease = self._cluster.get(self._path)
            if self._released.is_set() or _holder(lease) != self._identity:
                raise Locked(f"the lock has passed to {_holder(lease) or 'nobody'}")
            # A write whose answer was lost is sent again, and then meets its own change.
            with suppress(WriteConflict):
                self._write(lease)
                return
            if self.holder() != self._identity:
                raise Locked(f"the lock has passed to {self.holder() or 'nobody'}")

    def release(self) -> None:
        if not self.is_held:
            return
        self._released.set()
        with self._turn, suppress(CloudError):
            lease = self._cluster.get(self._path)
            if lease and _holder(lease) == self._identity:
                unchanged = {"resourceVersion": lease["metadata"]["resourceVersion"]}
                self._cluster.send("DELETE", self._path, {"preconditions": unchanged})

    def _keep(self) -> None:
        with suppress(Locked):
            while not self._released.wait(_RENEWAL_SECONDS):
                with suppress(CloudError):
                    self.confirm()

    def _write(self, lease: Json | None) -> None:
        """The version in the metadata makes the write fail if someone else came between."""
        spec = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": _SECONDS,
            "renewTime": f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
        }
        if lease:
            written = self._cluster.send("PUT", self._path, lease | {"spec": spec})
        else:
            metadata = {"name": self._name, "labels": {FLEET_LABEL: self._fleet}}
            written = self._cluster.send("POST", self._leases, {"metadata": metadata, "spec": spec})
        if written is None:
            raise CloudError(f"the namespace {self._namespace} or its Lease is gone")


def _holder(lease: Json | None) -> str | None:
    return lease.get("spec", {}).get("holderIdentity") if lease else None


def _user() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # A container's user often has no name.
        return socket.gethostname()
