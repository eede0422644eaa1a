from collections import defaultdict

from novapool.rules import Found, rule


@rule("three-hosts", "error", remedy="Add hosts, or merge the pool into another.")
def three_hosts(plan):
    """With one host in repair, a second must still have somewhere to send its guests."""
    places = defaultdict(list)
    for host in plan.hosts.values():
        places[host.pool, host.zone].append(host.name)
    for (pool, zone), hosts in places.items():
        if len(hosts) < 3:
            yield Found(f"pool {pool} has only {len(hosts)} in zone {zone}", hosts=hosts)
