"""What exists for a fleet, read from the APIs without any of novapool's own code."""

import json
import subprocess
from collections import defaultdict
from contextlib import contextmanager

from lab import tools
from lab.waiting import wait_until


class Readback:
    def __init__(self, lab, fleet):
        self.lab, self.fleet, self.namespace = lab, fleet, f"novapool-{fleet}"
        self.cloud = lab.openstack()

    def kubectl(self, *arguments):
        command = [tools.kubernetes_bin() / "kubectl", "-n", self.namespace, *arguments]
        environment = self.lab.settings()
        return subprocess.run(command, env=environment, check=True, capture_output=True).stdout

    def objects(self, kinds, *options):
        found = self.kubectl("get", kinds, "-o", "json", *options)
        return json.loads(found)["items"]

    def named(self, kind, *options):
        return {each["metadata"]["name"]: each for each in self.objects(kind, *options)}

    def pods(self):
        """For each node, its pods as {DaemonSet: uid}. Two of one DaemonSet fail."""
        found = defaultdict(dict)
        for pod in self.objects("pods"):
            owner = pod["metadata"]["ownerReferences"][0]["name"].removeprefix(f"{self.fleet}-")
            node = pod["spec"].get("nodeName")
            # Two that still wait for their nodes are not on the same one.
            assert node is None or owner not in found[node], f"{node} has two pods of {owner}"
            found[node][owner] = pod["metadata"]["uid"]
        return dict(found)

    def running(self):
        return {node: sorted(pods) for node, pods in self.pods().items()}

    def daemon_sets(self):
        return {name: each["metadata"]["uid"] for name, each in self.named("daemonsets").items()}

    def libvirt_revisions(self):
        revisions = self.named("controllerrevisions")
        return {n: each["revision"] for n, each in revisions.items() if "-libvirt-" in n}

    def marks(self, node):
        """The labels and annotations that novapool or Pulumi put on a Node."""
        metadata = self.named("nodes")[node]["metadata"]
        both = metadata.get("labels", {}) | metadata.get("annotations", {})
        return {key: value for key, value in both.items() if "novapool" in key or "pulumi" in key}

    def raw_aggregates(self):
        listed = self.cloud.compute.get("/os-aggregates", microversion="2.41").json()["aggregates"]
        prefix = f"{self.fleet}-"
        return {a["name"].removeprefix(prefix): a for a in listed if a["name"].startswith(prefix)}

    def aggregates(self):
        """Each aggregate's hosts, which Nova and Placement must agree on."""
        found = {}
        for name, aggregate in self.raw_aggregates().items():
            providers = self.cloud.placement.get(
                "/resource_providers", params={"member_of": aggregate["uuid"]}, microversion="1.3"
            ).json()["resource_providers"]
            found[name] = sorted(aggregate["hosts"])
            assert sorted(each["name"] for each in providers) == found[name], name
        return found

    def zones(self):
        found = defaultdict(list)
        for aggregate in self.raw_aggregates().values():
            if aggregate["availability_zone"] and aggregate["hosts"]:
                found[aggregate["availability_zone"]] += aggregate["hosts"]
        return {zone: sorted(hosts) for zone, hosts in found.items()}

    def flavors(self):
        return [f.name for f in self.cloud.compute.flavors() if f.name.startswith(f"{self.fleet}.")]

    @contextmanager
    def server(self, flavor=None, host=None):
        """A running server, of this flavor or on this host."""
        compute = self.cloud.compute
        if not flavor and not compute.find_flavor("any"):
            compute.create_flavor(name="any", vcpus=1, ram=128, disk=1)
        body = {
            "name": "guest",
            "imageRef": self.lab.image_id,
            "flavorRef": compute.find_flavor(flavor or "any").id,
            "networks": "none",
            **({"host": host} if host else {}),
        }
        answer = compute.post("/servers", json={"server": body}, microversion="2.74")
        server = compute.get_server(answer.json()["server"]["id"])
        try:
            yield compute.wait_for_server(server, interval=0.3, wait=90)
        finally:
            compute.delete_server(server)
            compute.wait_for_delete(server, interval=0.3, wait=90)

    def live_migrate(self, server, host=None):
        """The migration's final status, and the server's host after it."""
        compute = self.cloud.compute

        def migrations():
            listed = compute.get("/os-migrations", params={"instance_uuid": server.id})
            return sorted(listed.json()["migrations"], key=lambda each: each["id"])

        def settled():
            later = migrations()[before:]
            ended = later and later[-1]["status"] in ("completed", "error")
            return ended and compute.get_server(server.id).task_state is None

        before = len(migrations())
        action = {"os-migrateLive": {"host": host, "block_migration": "auto"}}
        compute.post(f"/servers/{server.id}/action", json=action, microversion="2.68")
        wait_until(settled, "the migration to end", 90)
        return migrations()[-1]["status"], compute.get_server(server.id).compute_host
