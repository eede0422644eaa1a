"""A plan in words and as JSON: for `explain`, `why`, `report` and `control-plane`."""

import json
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

from novapool.base.words import count, one_line, printable
from novapool.cpu import HostCpu, Verdict
from novapool.cpu.generation import generation
from novapool.fleet import Location
from novapool.fleet.features.feature import Lines, Need
from novapool.plan import Plan
from novapool.plan.control_plane import Needs
from novapool.plan.migration import Migration, Reason
from novapool.plan.migration.matrix import Cell, Matrix
from novapool.plan.migration.verdicts import Destinations, best_verdict
from novapool.plan.words import group_title, listed_hosts
from novapool.report.explain import Basis, Explanation, Setting
from novapool.report.findings import entries_text, entry
from novapool.report.text import coloured, table
from novapool.rules.model import Finding, tally

_VERDICTS = ("clear", "unknown", "blocked")
_MOST_CAUSES = 20
_MARKS = {"clear": "ok", "unknown": "?", "blocked": "x", "apart": "-", "alone": "."}
_LEGEND = """\
Rows are sources and columns destinations. Only pairs of hosts in one zone count.
ok no known blocker   N% that share is clear   ? unknown   x blocked
-  no shared zone     .  a single host"""


def explanation_json(found: Explanation) -> dict[str, Any]:
    host = found.host
    reasons = {"pool": found.pool, "group": found.group, "zone": found.zone}
    return {
        "host": host.name,
        **_place(found.location),
        "node": host.node,
        "service": host.service,
        "labels": host.facts.labels,
        "pool": host.pool,
        "group": host.group,
        "zone": host.zone,
        "reasons": {k: {"text": why.text, **_place(why.location)} for k, why in reasons.items()},
        "aggregates": host.aggregates,
        "runs_compute": host.runs_compute,
        "maintenance": host.facts.maintenance,
        "cpu": host.cpu and _cpu_json(host.cpu),
        "versions": host.facts.versions.model_dump(),
        "settings": {setting.key: _setting_json(setting) for setting in found.settings},
        "dropped": [
            {"key": dropped.setting.key, **_setting_json(dropped.setting), "cause": dropped.cause}
            for dropped in found.dropped
        ],
        "findings": [finding.to_json() for finding in found.findings],
    }


def _place(location: Location | None) -> dict[str, Any]:
    return {"file": location and location.file, "line": location and location.line}


def _setting_json(setting: Setting) -> dict[str, Any]:
    return {"value": setting.value, "origin": setting.origin, **_place(setting.location)}


def _cpu_json(cpu: HostCpu) -> dict[str, Any]:
    return {
        "arch": cpu.arch,
        "vendor": cpu.vendor,
        "generation": generation(cpu),
        "signature": cpu.signature and cpu.signature._asdict(),
        "host_model": cpu.host_model and cpu.host_model.model,
        "formats": cpu.formats,
        "features": sorted(cpu.features),
    }


def explanation_text(plan: Plan, found: Explanation) -> Iterator[str]:
    host = found.host
    versions = host.facts.versions.model_dump(exclude_none=True)
    lines = {
        "host": f"{host.name} ({found.location})",
        "node": host.node,
        "service": host.service + (", in maintenance" if host.facts.maintenance else ""),
        "labels": ", ".join(f"{key}={value}" for key, value in host.facts.labels.items()),
        "pool": _because(host.pool, found.pool),
        "group": _because(host.group, found.group),
        "zone": _because(host.zone, found.zone),
        "aggregates": ", ".join(host.aggregates),
        "cpu": _cpu_summary(host.cpu) if host.cpu else "no facts",
        "versions": ", ".join(f"{key} {value}" for key, value in versions.items()),
    }
    for name, text in lines.items():
        yield f"{name:<12}{one_line(text or '-')}"
    yield ""
    yield from table(("SETTING", "FROM", "VALUE"), map(_setting_row, found.settings))
    if found.dropped:
        rows = ((*_setting_row(dropped.setting), dropped.cause) for dropped in found.dropped)
        yield ""
        yield from table(("DROPPED", "FROM", "VALUE", "CAUSE"), rows)
    yield ""
    yield from entries_text(entry(plan, finding) for finding in found.findings)
    yield f"{host.name}: {tally(found.findings)}"


def _because(name: str | None, basis: Basis) -> str:
    return f"{name or 'none'}: {basis.text}" + (f" ({basis.location})" if basis.location else "")


def _cpu_summary(cpu: HostCpu) -> str:
    parts = [" ".join(dict.fromkeys(filter(None, (cpu.vendor, generation(cpu), cpu.arch))))]
    if cpu.signature:
        parts.append("family {} model {} stepping {}".format(*cpu.signature))
    if cpu.host_model:
        parts.append(f"host-model {cpu.host_model.model}")
    parts.append(f"{count(len(cpu.features), 'flag')} from {' and '.join(cpu.formats)}")
    return ", ".join(parts)


def _setting_row(setting: Setting) -> tuple[str, str, str]:
    origin = f"{setting.origin} {setting.location}" if setting.location else "built in"
    return setting.key, origin, _value_text(setting.value)


def _value_text(value: Any) -> str:
    if value is None or value == []:
        return "-"
    if isinstance(value, list):
        return ", ".join(map(_value_text, value))
    if isinstance(value, dict):
        stated = (f"{key}: {_value_text(v)}" for key, v in value.items() if v not in (None, []))
        return f"{{{'; '.join(stated)}}}"
    return value if isinstance(value, str) else json.dumps(value)


def path_json(source: str, destination: str, migration: Migration) -> dict[str, Any]:
    return {"source": source, "destination": destination, **_migration_json(migration)}


def path_text(plan: Plan, source: str, destination: str, migration: Migration) -> Iterator[str]:
    meaning = " (no known blocker)" if migration.verdict is Verdict.clear else ""
    yield f"{source} -> {destination}: {coloured(migration.verdict)}{meaning}"
    yield printable(f"  from {_about(plan, source)}, to {_about(plan, destination)}")
    yield from _reasons_text(migration)


def _about(plan: Plan, name: str) -> str:
    host = plan.hosts[name]
    hardware = group_title(plan, host.group) if host.group else "unknown hardware"
    return f"{hardware} in pool {host.pool}"


def destinations_json(source: str, found: Sequence[Destinations]) -> dict[str, Any]:
    causes = [{"hosts": hosts, **_migration_json(migration)} for migration, hosts in found]
    return {"source": source, "verdict": best_verdict(found), "destinations": causes}


def destinations_text(plan: Plan, source: str, found: Sequence[Destinations]) -> Iterator[str]:
    counts = Counter[str](migration.verdict for migration, hosts in found for _ in hosts)
    shares = ", ".join(f"{counts[verdict]} {verdict}" for verdict in _VERDICTS)
    yield f"{source} -> {count(counts.total(), 'other host')}: {shares}"
    yield printable(f"  from {_about(plan, source)}")
    shown = found if len(found) <= _MOST_CAUSES + 1 else found[:_MOST_CAUSES]
    said: set[Reason] = set()
    for migration, hosts in shown:
        yield f"\n{coloured(migration.verdict)}: {one_line(listed_hosts(plan, hosts))}"
        yield from _reasons_text(migration, said)
        said.update(*migration)
    if rest := found[len(shown) :]:
        others = count(sum(len(each.hosts) for each in rest), "host")
        yield f"\n--json also lists {len(rest)} more causes, for {others}."


def _migration_json(migration: Migration) -> dict[str, Any]:
    return {
        "verdict": migration.verdict.value,
        "blockers": [_reason_json(reason) for reason in migration.blockers],
        "unknowns": [_reason_json(reason) for reason in migration.unknowns],
        "notes": [_reason_json(reason) for reason in migration.notes],
    }


def _reason_json(reason: Reason) -> dict[str, Any]:
    settle = {"command": reason.command} if reason.verdict == "unknown" else {}
    return {"kind": reason.kind, "message": reason.message, "missing": reason.missing, **settle}


def _reasons_text(migration: Migration, said: Collection[Reason] = ()) -> Iterator[str]:
    kinds = {"blocker": migration.blockers, "unknown": migration.unknowns, "note": migration.notes}
    for label, reasons in kinds.items():
        for reason in reasons:
            message = "as above" if reason in said else reason.message
            text = one_line(f"  {label} [{reason.kind}] {message}")
            yield textwrap.fill(text, 100, subsequent_indent="    ", break_on_hyphens=False)


def matrix_text(
    plan: Plan, findings: Sequence[Finding], matrix: Matrix, page: Path | None
) -> Iterator[str]:
    titles = {group: one_line(group_title(plan, group)) for group in matrix.groups}
    width = max(map(len, ["GROUP", *titles.values()]))
    numbers = "".join(f"{number:>4}" for number in range(1, len(matrix.groups) + 1))
    yield typer.style(f"   {'GROUP':{width}}  HOSTS{numbers}", bold=True)
    for number, (source, hosts) in enumerate(matrix.groups.items(), 1):
        marks = "".join(_mark(matrix.cells[source, other]) for other in matrix.groups)
        yield f"{number:2} {titles[source]:{width}} {len(hosts):6}{marks}"
    if matrix.left_out:
        yield f"Not shown: {count(matrix.left_out, 'smaller group')}."
    yield f"\n{_LEGEND}\n\n{count(len(plan.hosts), 'host')}: {tally(findings)}"
    yield f"Wrote {page}" if page else "-o FILE writes a page with each cell's reasons."


def _mark(cell: Cell) -> str:
    text = _MARKS.get(cell.state) or f"{cell.percent_clear}%"
    return coloured(cell.state, f"{text:>4}", bold=None)


def control_plane_text(needs: Needs, service: str | None) -> Iterator[str]:
    blocks = ("\n".join([f"### nova-{name}", *_nova_conf(needs[name])]) for name in needs)
    yield printable("\n\n".join(blocks) or f"# nova-{service} needs nothing")


def _nova_conf(needs: Sequence[Need]) -> Iterator[str]:
    """A list that holds other items too cannot be pasted, and so is a comment."""
    from novapool.render.ini import to_ini  # The other reports need no renderer.

    current = None
    for need in sorted(needs, key=lambda need: need.option or ""):
        if not need.option:
            yield from _comment(need.why)
            continue
        section, option = need.option.split(".")
        if section != current:
            yield f"[{(current := section)}]"
        yield from _comment(f"Why: {need.why}.")
        if need.form == "items":
            yield f"# Add to {option}: {','.join(need.values)}"
        else:
            yield from to_ini({section: {option: Lines(need.values)}}).split("\n")[1:-1]


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(text, 98, break_long_words=False)]
