"""What `status` found, and what a drain or a rollout did."""

from collections.abc import Iterator, Sequence
from typing import Any

from novapool.base.words import count, printable
from novapool.operations.drain import Drained
from novapool.operations.rollout import Rollout
from novapool.operations.run import Run
from novapool.report.text import findings_text, table
from novapool.rules.model import tally
from novapool.rules.status import Guest, OlderGuest, Status
from novapool.snapshot import LiveHost


def status_json(status: Status) -> dict[str, Any]:
    def listed(guests: Sequence[Guest | OlderGuest]) -> object:
        return [guest._asdict() for guest in guests] if status.snapshot.has_libvirt else None

    return {
        "hosts": {name: _host_json(host) for name, host in status.snapshot.hosts.items()},
        "outdated": status.outdated,
        "unregistered": status.unregistered,
        "stale": status.stale,
        "older_guests": listed(status.older_guests),
        "older_image_guests": listed(status.older_image_guests),
        "unconfined_guests": listed(status.unconfined_guests),
        "findings": [finding.to_json() for finding in status.findings],
    }


def status_text(status: Status) -> Iterator[str]:
    yield from findings_text(status.findings)
    unchecked = "" if status.snapshot.has_libvirt else "; CPUs and guests were not checked"
    yield f"{count(len(status.snapshot.hosts), 'host')}: {tally(status.findings)}{unchecked}"


def _host_json(host: LiveHost) -> dict[str, Any]:
    service = host.service
    return {
        "node": host.node.name,
        "ready": host.node.ready,
        "pool": host.pool,
        "zone": host.zone or None,
        "service": service
        and {"up": service.up, "enabled": service.enabled, "reason": service.reason},
        "pods": {
            component: {"name": pod.name, "outdated": pod.outdated, "problem": pod.problem}
            for component, pod in host.pods.items()
        },
    }


def drain_json(run: Run, drained: Drained) -> dict[str, Any]:
    return {"host": drained.host, "service": drained.service, **_run_json(run)}


def drain_text(run: Run, drained: Drained, undo: bool) -> Iterator[str]:
    yield from _run_text(run)
    moved = f"{count(len(run.moves), 'guest')} {'would move' if run.dry else 'moved'}; "
    yield printable(f"{drained.host}: {'' if undo else moved}its service is {drained.service}")


def rollout_json(run: Run, rollout: Rollout) -> dict[str, Any]:
    return {
        "waves": rollout.waves,
        "done": [] if run.dry else sorted(rollout.done),
        "remaining": sorted(rollout.wanted.difference(rollout.done)),
        "skipped": rollout.skipped,
        **_run_json(run),
    }


def rollout_text(run: Run, rollout: Rollout) -> Iterator[str]:
    yield from _run_text(run)
    if run.dry:
        for number, wave in enumerate(rollout.waves, 1):
            yield printable(f"wave {number}: {', '.join(wave)}")
    if rollout.wanted or run.findings:
        verb = "would be rolled" if run.dry else "rolled"
        left = len(rollout.wanted.difference(rollout.done))
        yield f"{count(len(rollout.done), 'host')} {verb}, {left} left"
    else:
        yield "No pod is left to replace."


def _run_json(run: Run) -> dict[str, Any]:
    moves = [move._asdict() for move in run.moves]
    return {"dry_run": run.dry, "moves": moves, "findings": [f.to_json() for f in run.findings]}


def _run_text(run: Run) -> Iterator[str]:
    if run.moves:
        yield from table(("SERVER", "NAME", "FROM", "TO"), run.moves)
    yield from findings_text(run.findings)
