"""Compute hosts: nova-compute services on the fake driver, or only their records."""

import json
import uuid
from typing import Any

from nova import context, objects, service
from nova.compute import rpcapi
from nova.objects import host_mapping
from nova.scheduler.client import report
from nova.virt import node
from oslo_utils.fixture import uuidsentinel

_BINARY = "nova-compute"


class Computes:
    def __init__(self) -> None:
        self._running: dict[str, Any] = {}
        self._silent: set[str] = set()
        # A service that already has a record refuses to start without an identity file. The fake
        # driver never looks at its content, so one file does for all hosts.
        node.write_local_node_uuid(str(uuid.uuid4()))
        tell = rpcapi.ComputeAPI.set_host_enabled

        def tell_if_running(api: object, context: object, host: str, enabled: bool) -> object:
            """Nobody would answer for a host that is only a record."""
            return None if host in self._silent else tell(api, context, host, enabled)

        rpcapi.ComputeAPI.set_host_enabled = tell_if_running

    def register(self, hosts: list[str], record_only: bool) -> None:
        admin = context.get_admin_context()
        services = objects.ServiceList.get_by_binary(admin, _BINARY, include_disabled=True)
        recorded = {each.host for each in services}
        for host in dict.fromkeys(hosts):
            if host not in recorded and host in self._running:
                self._retire(host)
            if not record_only and host not in self._running:
                self._start(host)
            elif host not in recorded:
                _record(admin, host)
                self._silent.add(host)
        host_mapping.discover_hosts(admin)

    def _start(self, host: str) -> None:
        compute = service.Service.create(
            host=host, binary=_BINARY, topic=rpcapi.RPC_TOPIC, topic_alt=rpcapi.RPC_TOPIC_ALT
        )
        compute.start()
        self._running[host] = compute
        self._silent.discard(host)

    def _retire(self, host: str) -> None:
        """Take a service that was deleted through the API off the message bus."""
        compute = self._running.pop(host)
        compute.rpcserver.stop()
        compute.rpcserver_alt.stop()


def _record(admin: object, host: str) -> None:
    # The fake driver's own choice of id, so that a real service can take the records over.
    identity = getattr(uuidsentinel, f"node_{host}")
    record = objects.Service(
        admin, host=host, binary=_BINARY, topic=rpcapi.RPC_TOPIC, report_count=0
    )
    record.create()
    objects.ComputeNode(
        admin,
        uuid=identity,
        host=host,
        hypervisor_hostname=host,
        service_id=record.id,
        host_ip="127.0.0.1",
        vcpus=64,
        memory_mb=262_144,
        local_gb=1000,
        vcpus_used=0,
        memory_mb_used=0,
        local_gb_used=0,
        hypervisor_type="fake",
        hypervisor_version=1000,
        cpu_info=json.dumps({"arch": "x86_64"}),
    ).create()
    placement = report.report_client_singleton()
    provider = {"name": host, "uuid": identity}
    placement.post("/resource_providers", provider, version="1.20").raise_for_status()
