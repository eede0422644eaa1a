"""Replays a schedule on plain data. It imports nothing of novapool, and has its own verdicts."""

from collections import Counter

# Under host-model, the hardware that takes each one's guests.
TAKEN_BY = {
    "broadwell": {"broadwell", "skylake"},
    "skylake": {"skylake"},
    "cascadelake": {"cascadelake"},
    "icelake": {"icelake", "sapphirerapids"},
    "sapphirerapids": {"sapphirerapids"},
    "rome": {"rome"},
}
INTEL = TAKEN_BY.keys() - {"rome"}


class Checker:
    def __init__(self, facts, snapshot):
        self.facts, self.hosts = facts, snapshot["hosts"]
        self.servers, self.groups = snapshot["servers"], snapshot["server_groups"]
        self.at = {key: server["host"] for key, server in self.servers.items()}

    def label(self, host, key):
        return self.facts[host]["labels"].get(key)

    def cpu(self, host):
        return self.facts[host]["cpu"][0].rpartition("/")[2].partition(".")[0]

    def on(self, host):
        return [key for key, place in self.at.items() if place == host]

    def fault(self, key, to):
        server, source = self.servers[key], self.at[key]
        pools = self.label(source, "pool"), self.label(to, "pool")
        born = server["host"]
        takers = INTEL if self.label(born, "pool") == "named" else TAKEN_BY[self.cpu(born)]
        used = Counter(server["resources"])
        for other in self.on(to):
            used.update(self.servers[other]["resources"])
        group = self.groups.get(server.get("group"), {})
        mates = sum(self.servers[o].get("group") == server.get("group") for o in self.on(to))
        faults = {
            "state": server["status"] not in ("ACTIVE", "PAUSED"),
            "source": source == to or not self.hosts[source]["up"],
            "service": not (self.hosts[to]["enabled"] and self.hosts[to]["up"]),
            "zone": self.label(source, "zone") != self.label(to, "zone"),
            "backend": pools.count("ceph") == 1,
            "isolation": pools.count("apart") == 1,
            "cpu": self.cpu(to) not in takers,
            "qemu": self.facts[to]["versions"]["qemu"] < self.facts[source]["versions"]["qemu"],
            "room": any(
                used[k] > self.hosts[to]["capacity"].get(k, 0) for k in server["resources"]
            ),
            "affinity": group.get("policy") == "affinity",
            "anti-affinity": group.get("policy") == "anti-affinity"
            and mates >= group.get("max_server_per_host", 1),
        }
        return [name for name, holds in faults.items() if holds]

    def replay(self, waves, percent=100):
        """Returns the hosts in the order in which they were emptied."""
        emptied, sizes = [], Counter(self.label(host, "zone") for host in self.hosts)
        for hosts, moves in waves:
            for zone, out in Counter(self.label(host, "zone") for host in hosts).items():
                assert out <= max(1, sizes[zone] * percent // 100), (zone, hosts)
            for key, source, to in moves:
                assert (self.at[key], source in hosts, to in hosts) == (source, True, False)
                assert not self.fault(key, to), (key, to, self.fault(key, to))
                self.at[key] = to
            assert [key for host in hosts for key in self.on(host)] == []
            emptied += hosts
        assert len(emptied) == len(set(emptied))
        return emptied

    def can_empty(self, hosts):
        """By trying every assignment."""
        left = [key for host in hosts for key in self.on(host)]
        if not left:
            return True
        others = self.hosts.keys() - set(hosts)
        if any(all(self.fault(key, to) for to in others) for key in left):
            return False
        key, source = left[0], self.at[left[0]]
        for to in others:
            if not self.fault(key, to):
                self.at[key] = to
                found, self.at[key] = self.can_empty(hosts), source
                if found:
                    return True
        return False
