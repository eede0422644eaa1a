"""What `status` found, and what the commands that work on hosts did."""

import datetime
from collections.abc import Iterator, Sequence
from typing import Any

from novapool.base.words import count, printable
from novapool.operations.campaign import Campaign
from novapool.operations.rollout import Rollout
from novapool.operations.run import Run
from novapool.report.schedules import copied_gib, moves_json, moves_text, stuck_json
from novapool.report.text import findings_text, table
from novapool.rules.model import tally
from novapool.rules.status import Guest, OlderGuest, Status
from novapool.snapshot import LiveHost


def status_json(status: Status) -> dict[str, Any]:
    def listed(guests: Sequence[Guest | OlderGuest]) -> object:
        return [guest._asdict() for guest in guests] if status.knows_guests else None

    return {
        "hosts": {name: _host_json(status, host) for name, host in status.hosts.items()},
        "dead": status.dead,
        "undrainable": status.undrainable,
        "unread": status.unread,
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
    yield f"{count(len(status.hosts), 'host')}: {tally(status.findings)}{unchecked}"


def old_guests_text(status: Status, today: datetime.date) -> Iterator[str]:
    def age(guest: OlderGuest) -> str:
        made = guest.created and datetime.datetime.fromisoformat(guest.created).date()
        return count((today - made).days, "day") if made else "-"

    guests = status.older_guests
    rows = ((g.project or "-", g.server, g.name, age(g), g.host, g.cpu) for g in guests)
    yield from table(("PROJECT", "SERVER", "NAME", "AGE", "HOST", "CPU"), rows) if guests else ()
    projects = count(len({guest.project for guest in guests}), "project")
    rest = "" if status.knows_guests else "; there may be more, since not every libvirt was read"
    yield f"Guests with an earlier CPU: {len(guests)}, in {projects}{rest}"


def _host_json(status: Status, host: LiveHost) -> dict[str, Any]:
    service = host.service
    return {
        "node": host.node.name,
        "ready": host.node.ready,
        "pool": host.pool,
        "zone": host.zone or None,
        "guests": status.guests_on(host.name),
        "service": service
        and {"up": service.up, "enabled": service.enabled, "reason": service.reason},
        "pods": {
            component: {"name": pod.name, "outdated": pod.outdated, "problem": pod.problem}
            for component, pod in host.pods.items()
        },
    }


def maintain_json(campaign: Campaign) -> dict[str, Any]:
    run = campaign.run
    return {
        "waves": [
            {"hosts": hosts, "moves": [m._asdict() for m in run.moves if m.source in hosts]}
            for hosts in campaign.waves
        ],
        "stuck": stuck_json(planned) if (planned := campaign.drainer.planned) else [],
        "done": sorted(campaign.done),
        "remaining": sorted(campaign.wanted.difference(campaign.done)),
        "skipped": campaign.skipped,
        "dry_run": False,
        "findings": [finding.to_json() for finding in run.findings],
    }


def maintain_text(campaign: Campaign) -> Iterator[str]:
    yield from findings_text(campaign.run.findings)
    left, moves = len(campaign.wanted.difference(campaign.done)), len(campaign.run.moves)
    yield f"{count(len(campaign.done), 'host')} done, {left} left; {count(moves, 'migration')}"


def _foreseen_gib(run: Run, rollout: Rollout) -> float | None:
    planned = rollout.drainer.planned
    return copied_gib(planned) if run.dry and planned else None


def rollout_json(run: Run, rollout: Rollout) -> dict[str, Any]:
    return {
        "waves": rollout.waves,
        "done": [] if run.dry else sorted(rollout.done),
        "remaining": sorted(rollout.wanted.difference(rollout.done)),
        "skipped": rollout.skipped,
        "gib": _foreseen_gib(run, rollout),
        **moves_json(run.moves, run.findings, dry=run.dry),
    }


def rollout_text(run: Run, rollout: Rollout) -> Iterator[str]:
    yield from moves_text(run.moves, run.findings)
    if run.dry:
        for number, wave in enumerate(rollout.waves, 1):
            yield printable(f"wave {number}: {', '.join(wave)}")
    if (gib := _foreseen_gib(run, rollout)) is not None:
        yield f"{count(len(run.moves), 'migration')} would copy {gib:g} GiB"
    if rollout.wanted or run.findings:
        verb = "would be rolled" if run.dry else "rolled"
        left = len(rollout.wanted.difference(rollout.done))
        yield f"{count(len(rollout.done), 'host')} {verb}, {left} left"
    else:
        yield "No pod is left to replace."
