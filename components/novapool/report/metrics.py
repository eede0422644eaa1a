"""A status as Prometheus metrics. What was not read has no sample, and is never a zero."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge, write_to_textfile

from novapool.rules.status import Status


def write_metrics(path: Path, status: Status) -> None:
    """The file is replaced in one step, as node_exporter's textfile collector needs it."""
    registry, fleet, hosts = CollectorRegistry(), status.plan.fleet.name, status.hosts

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"novapool_{name}", meaning, ["fleet", *labels], registry=registry)

    def by_host(name: str, meaning: str, values: Mapping[str, float | None]) -> None:
        metric = gauge(f"host_{name}", meaning, "host", "zone", "pool")
        for host, value in values.items():
            if value is not None:
                metric.labels(fleet, host, hosts[host].zone, hosts[host].pool).set(value)

    stuck, dead = status.undrainable, set(status.dead)
    judged = () if stuck is None else hosts.keys() - dead - status.unread.keys()
    by_host("dead", "Its Node or its nova-compute is down.", {h: h in dead for h in hosts})
    by_host("guests", "Its servers that are not stopped.", {h: status.guests_on(h) for h in hosts})
    by_host(
        "disabled",
        "Its service is disabled.",
        {name: not host.service.enabled for name, host in hosts.items() if host.service},
    )
    by_host(
        "undrainable", "A drain would be refused.", {h: h in (stuck or ()) for h in sorted(judged)}
    )
    by_host(
        "facts_stale",
        "The fleet's files have other facts than it has.",
        {
            name: name in status.stale
            for name in hosts
            if name in status.stale or name in status.kinds
        },
    )
    by_host("unread", "Its libvirt did not answer.", {h: h in status.unread for h in hosts})
    by_host(
        "certificate_expiry_timestamp_seconds",
        "When its certificate for migrations ends.",
        status.snapshot.certificates,
    )
    old = gauge("project_old_guests", "Guests that have an earlier CPU.", "project")
    for project, number in Counter(guest.project or "" for guest in status.older_guests).items():
        old.labels(fleet, project).set(number)
    if status.knows_guests:
        total = gauge("old_guests", "Guests that have an earlier CPU, if every libvirt was read.")
        total.labels(fleet).set(len(status.older_guests))
    findings = gauge("findings", "What `novapool status` has found.", "severity")
    for severity in ("error", "warning"):
        findings.labels(fleet, severity).set(sum(f.severity == severity for f in status.findings))
    gauge("status_timestamp_seconds", "When this was written.").labels(fleet).set_to_current_time()
    write_to_textfile(str(path), registry)
