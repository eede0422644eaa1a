"""Schedules and capacity. These reports need no client, so a snapshot serves them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from novapool.base.data import grouped
from novapool.base.words import count, name_some, printable
from novapool.report.text import findings_text, heading, table
from novapool.rules.drain import Planned
from novapool.rules.model import Finding
from novapool.schedule.capacity import Loss, Usage
from novapool.schedule.forecast import Forecast, Pace, disks_of, forecast
from novapool.schedule.maintenance import Agenda
from novapool.schedule.model import GuestMove, guest_moves
from novapool.snapshot.occupancy import Occupancy

_MOST_MOVES = 40
_WAYS_OUT = (
    "Nothing would start. Make these guests movable, or say what to do with them: "
    "`--leave SERVER` and `--leave-stopped` let them go down with their hosts, and `--skip-stuck` "
    "leaves their hosts out."
)


class Outcome(NamedTuple):
    """Of a drain or an evacuation."""

    moves: Sequence[GuestMove] | None
    """None where it was undone."""
    findings: Sequence[Finding]
    planned: Planned | None
    dry: bool
    cold: bool = False

    @property
    def rebuilt(self) -> list[str]:
        """The servers that start from their images."""
        if not (self.cold and self.planned):
            return []
        plan, occupancy = self.planned.plan, self.planned.occupancy
        return [
            move.server
            for move in self.moves or ()
            if move.server in self.planned.request.allowed.rebuilt
            if not disks_of(plan, occupancy, move.source).backend.is_shared
        ]


class Night(NamedTuple):
    """The dry run of a campaign."""

    planned: Planned
    agenda: Agenda
    findings: Sequence[Finding]
    pace: Pace
    window: float | None
    """The seconds within which hosts may begin."""

    @property
    def forecast(self) -> Forecast:
        planned = self.planned
        return forecast(planned.plan, planned.occupancy, planned.schedule, self.pace)

    def waves_in_window(self, ahead: Forecast) -> int | None:
        if self.window is None:
            return None
        return sum(start <= self.window for start in [0, *accumulate(ahead.seconds)][:-1])


def moves_json(
    moves: Iterable[GuestMove], findings: Iterable[Finding], *, dry: bool
) -> dict[str, Any]:
    listed = [move._asdict() for move in moves]
    return {"dry_run": dry, "moves": listed, "findings": [f.to_json() for f in findings]}


def moves_text(moves: Sequence[GuestMove], findings: Iterable[Finding]) -> Iterator[str]:
    if moves:
        yield from table(("SERVER", "NAME", "FROM", "TO"), moves)
    yield from findings_text(findings)


def stuck_json(planned: Planned) -> list[dict[str, Any]]:
    servers = planned.occupancy.servers
    return [
        {"server": id, "name": servers[id].name, "project": servers[id].project, "host": host}
        | {"kind": hindrance, "reason": reason}
        for id, host, hindrance, reason in sorted(planned.schedule.stuck)
    ]


def _stuck_text(planned: Planned) -> Iterator[str]:
    rows = [
        (found["project"] or "-", found["server"], found["name"], found["host"], found["kind"])
        for found in stuck_json(planned)
    ]
    if rows:
        yield heading("Guests that cannot move")
        yield from table(("PROJECT", "SERVER", "NAME", "HOST", "WHY"), sorted(rows))
        yield ""


def copied_gib(planned: Planned) -> float:
    return round(sum(forecast(planned.plan, planned.occupancy, planned.schedule, Pace()).gib), 1)


def left_json(services: Mapping[str, str], outcome: Outcome) -> dict[str, Any]:
    host, service = next(iter(services.items())) if len(services) == 1 else (None, None)
    planned = outcome.planned
    found = {"host": host, "service": service, "hosts": services}
    more = (
        {"rebuilt": outcome.rebuilt} if outcome.cold else {"gib": planned and copied_gib(planned)}
    )
    return {
        **found,
        **more,
        "stuck": stuck_json(planned) if planned else [],
        **moves_json(outcome.moves or (), outcome.findings, dry=outcome.dry),
    }


def left_text(services: Mapping[str, str], outcome: Outcome) -> Iterator[str]:
    yield from moves_text(outcome.moves or (), outcome.findings)
    if outcome.planned and outcome.rebuilt:
        names = name_some(map(outcome.planned.occupancy.called, outcome.rebuilt))
        yield printable(f"{'Would start' if outcome.dry else 'Started'} from the image: {names}")
    moved = ""
    if outcome.moves is not None:
        moved = f"{count(len(outcome.moves), 'guest')} {'would move' if outcome.dry else 'moved'}"
        is_sized = outcome.dry and outcome.moves and outcome.planned and not outcome.cold
        moved += (
            f", with {copied_gib(outcome.planned):,g} GiB; "
            if is_sized and outcome.planned
            else "; "
        )
    if len(services) == 1:
        states = f"its service is {min(services.values())}"
    else:
        by_state = grouped((state, host) for host, state in services.items())
        states = ", ".join(f"{len(hosts)} {state}" for state, hosts in sorted(by_state.items()))
    yield printable(f"{name_some(services, 5)}: {moved}{states}")


def night_json(night: Night) -> dict[str, Any]:
    planned, ahead = night.planned, night.forecast
    return {
        "waves": [
            {
                "hosts": wave.hosts,
                "moves": [move._asdict() for move in guest_moves(planned.occupancy, wave.moves)],
                "gib": round(gib, 1),
                "seconds": round(seconds),
            }
            for wave, gib, seconds in zip(
                planned.schedule.waves, ahead.gib, ahead.seconds, strict=True
            )
        ],
        "stuck": stuck_json(planned),
        "done": night.agenda.done,
        "skipped": night.agenda.skipped,
        "gib": round(sum(ahead.gib), 1),
        "seconds": round(sum(ahead.seconds)),
        "waves_in_window": night.waves_in_window(ahead),
        "dry_run": True,
        "findings": [finding.to_json() for finding in night.findings],
    }


def night_text(night: Night) -> Iterator[str]:
    planned, ahead = night.planned, night.forecast
    waves, moves = planned.schedule.waves, planned.schedule.moves
    if night.agenda.resumption and not night.agenda.conflict:
        yield f"{night.agenda.resumption.capitalize()}."
    rows = (
        (number, name_some(wave.hosts, 4), len(wave.moves), f"{gib:,.0f}", _duration(seconds))
        for number, (wave, gib, seconds) in enumerate(
            zip(waves, ahead.gib, ahead.seconds, strict=True), 1
        )
    )
    yield from table(("WAVE", "HOSTS", "MOVES", "GiB", "TIME"), rows) if waves else ()
    if len(moves) > _MOST_MOVES:
        yield "`--json` lists every move."
    elif moves:
        yield ""
        yield from moves_text(guest_moves(planned.occupancy, moves), ())
    yield from _stuck_text(planned)
    yield from findings_text(night.findings)
    again = f", of which {ahead.moved_again} move a guest again" if ahead.moved_again else ""
    yield (
        f"{count(sum(len(wave.hosts) for wave in waves), 'host')} in {count(len(waves), 'wave')}: "
        f"{count(len(moves), 'migration')}{again}; {sum(ahead.gib):,.0f} GiB to copy; about "
        f"{_duration(sum(ahead.seconds))} at {night.pace.gigabits:g} Gbit/s and "
        f"{night.pace.host_minutes:g} min a host."
    )
    if (fitting := night.waves_in_window(ahead)) is not None:
        yield f"If it starts now, {fitting} of the {len(waves)} waves begin within the window."
    if planned.schedule.blocked and not planned.skips_stuck:
        yield _WAYS_OUT


def _duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"


def capacity_json(
    occupancy: Occupancy, usage: Sequence[Usage], losses: Sequence[Loss] | None
) -> dict[str, Any]:
    return {
        "groups": [row._asdict() | {"zone": row.zone or None} for row in usage],
        "losses": [loss._asdict() for loss in losses or ()],
        "unlisted": _unlisted(occupancy),
    }


def _unlisted(occupancy: Occupancy) -> list[str]:
    return sorted(name for name, host in occupancy.hosts.items() if not host.is_listed)


def capacity_text(
    occupancy: Occupancy, usage: Sequence[Usage], losses: Sequence[Loss] | None
) -> Iterator[str]:
    others = sorted({kind for row in usage for kind in row.capacity} - _COLUMNS.keys())
    columns = _COLUMNS | {kind: (kind, 1) for kind in others}

    def room(row: Usage, kind: str) -> str:
        free, size = (
            amounts.get(kind, 0) / columns[kind][1] for amounts in (row.free, row.capacity)
        )
        return f"{free:,.0f} of {size:,.0f}" if size else "-"

    def hosts(row: Usage) -> str:
        return f"{row.hosts}{f' ({row.hosts - row.open} out)' if row.open < row.hosts else ''}"

    yield from table(
        ("ZONE", "CPU", "HOSTS", "GUESTS", *(f"FREE {title}" for title, _ in columns.values())),
        (
            (
                row.zone or "-",
                row.hardware,
                hosts(row),
                row.guests,
                *(room(row, k) for k in columns),
            )
            for row in usage
        ),
    )
    if unlisted := _unlisted(occupancy):
        yield printable(
            f"Nova cannot list the guests of {name_some(unlisted)}: their cell is down."
        )
    if losses is None:
        return
    for loss in (loss for loss in losses if loss.stranded):
        share = f"{len(loss.stranded)} of its {count(loss.guests, 'guest')}"
        yield heading(f"Without {loss.name}, there is no place for {share}")
        yield printable(f"  {name_some(map(occupancy.called, loss.stranded), 5)}")
        yield from (printable(f"  {line}") for line in loss.reason.splitlines()[:5])
    safe, local = sum(not loss.stranded for loss in losses), sum(len(x.lose_disk) for x in losses)
    disks = f" In all, {count(local, 'guest')} would lose a local disk." if local else ""
    yield f"\n{safe} of {len(losses)} losses leave every guest a place.{disks}"


_COLUMNS = {"VCPU": ("VCPUS", 1), "MEMORY_MB": ("MEMORY GiB", 1024), "DISK_GB": ("DISK GiB", 1)}
