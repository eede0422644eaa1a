"""Small clouds as plain data: a fleet, and the snapshot's JSON."""

import itertools

from novapool.schedule import scheduler
from novapool.schedule.model import Allowed, Request
from novapool.snapshot.occupancy import Occupancy
from tests.fleets import fleet_data, plan_of
from tests.plan.hardware import CEPH, running

POOLS = {
    "ceph": {"match": {"pool": "ceph"}, "images": {"backend": "ceph", "ceph": CEPH}},
    "apart": {"match": {"pool": "apart"}, "isolated": True},
    "named": {"match": {"pool": "named"}, "vcpu_type": "Broadwell-noTSX-IBRS"},
}
KEYS = {"pools": POOLS, "zones": {"by": "label", "label": "zone"}}


class Small:
    def __init__(self):
        self.facts, self.hosts, self.servers, self.groups = {}, {}, {}, {}
        self._numbers = itertools.count(1)

    def host(self, *names, cpu="icelake", qemu="8.2.2", size=10, state=None, **labels):
        """`size` is its vCPUs and its GiB."""
        for name in names:
            self.facts[name] = running(cpu, {"zone": "z"} | labels, libvirt="10.0.0", qemu=qemu)
            capacity = {"VCPU": size, "MEMORY_MB": 1024 * size}
            self.hosts[name] = {"enabled": True, "up": True, "capacity": capacity} | (state or {})
        return self

    def server(self, host, *sizes, **keys):
        """One for each size. Their ids are the host's name and a number."""
        for size in sizes or [1]:
            resources = {"VCPU": size, "MEMORY_MB": 1024 * size}
            server = {"host": host, "status": "ACTIVE", "resources": resources} | keys
            self.servers[f"{host}.{next(self._numbers)}"] = server
        return self

    @property
    def fleet(self):
        return fleet_data(self.facts, **KEYS)

    @property
    def snapshot(self):
        parts = {"hosts": self.hosts, "servers": self.servers, "server_groups": self.groups}
        return {"version": 1, **parts}

    @property
    def inputs(self):
        return plan_of(self.facts, **KEYS), Occupancy.model_validate(self.snapshot)

    def plan(self, planner, hosts=None, per_zone="10%", **allowed):
        request = Request(list(hosts or self.hosts), Allowed(**allowed), per_zone)
        return getattr(scheduler, planner)(*self.inputs, request)
