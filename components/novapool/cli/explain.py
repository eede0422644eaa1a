"""`novapool explain`: one host's place in the fleet, and where each of its settings came from."""

import datetime
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from novapool.base.words import count, printable
from novapool.cli import output

if TYPE_CHECKING:
    from novapool.cpu import HostCpu
    from novapool.fleet import Location
    from novapool.plan.explain import Basis, Explanation, Setting

_DEFAULT_FLEET = Path("fleet.yaml")


def explain(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="[FLEET] HOST", help="The fleet file, and a host, its Node or its Nova service."
        ),
    ],
    fleet: Annotated[
        Path | None,
        typer.Option("--fleet", metavar="FLEET", help="The fleet file; by default ./fleet.yaml."),
    ] = None,
    as_json: output.JsonOption = False,
) -> None:
    """Show a host's pool, group, zone and settings, and where each came from."""
    from novapool.plan import check
    from novapool.plan import explain as explaining
    from novapool.plan.findings import errors_in

    path, name = _fleet_and_host(words, fleet)
    plan = output.load_plan(path)
    host = output.host_in(plan, path, name)
    found = explaining.explain(plan, host, check(plan, datetime.date.today()))
    if as_json:
        output.print_json(_to_json(found))
    else:
        _print(found)
    if errors_in(found.findings):
        raise typer.Exit(output.EXIT_FINDINGS)


def _fleet_and_host(words: list[str], option: Path | None) -> tuple[Path, str]:
    if len(words) == 2 and option is None:
        return Path(words[0]), words[1]
    if len(words) != 1 or not (option or _DEFAULT_FLEET.exists()):
        output.refuse_input(["name one fleet file and one host: novapool explain FLEET HOST"])
    return option or _DEFAULT_FLEET, words[0]


def _to_json(found: "Explanation") -> dict[str, Any]:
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
        "settings": {each.key: _setting_json(each) for each in found.settings},
        "dropped": [
            {"key": each.setting.key, **_setting_json(each.setting), "cause": each.cause}
            for each in found.dropped
        ],
        "findings": [finding.to_json() for finding in found.findings],
    }


def _place(location: "Location | None") -> dict[str, Any]:
    return {"file": location and location.file, "line": location and location.line}


def _setting_json(setting: "Setting") -> dict[str, Any]:
    return {"value": setting.value, "origin": setting.origin, **_place(setting.location)}


def _cpu_json(cpu: "HostCpu") -> dict[str, Any]:
    return {
        "arch": cpu.arch,
        "vendor": cpu.vendor,
        "signature": cpu.signature and cpu.signature._asdict(),
        "host_model": cpu.host_model and cpu.host_model.model,
        "formats": cpu.formats,
        "features": sorted(cpu.features),
    }


def _print(found: "Explanation") -> None:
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
        print(f"{name:<12}{printable(text or '-')}")
    print()
    rows = ((each.key, _origin(each), _text(each.value)) for each in found.settings)
    output.print_table(("SETTING", "FROM", "VALUE"), rows)
    if found.dropped:
        print()
        output.print_table(
            ("DROPPED", "FROM", "VALUE", "CAUSE"),
            (
                (d.setting.key, _origin(d.setting), _text(d.setting.value), d.cause)
                for d in found.dropped
            ),
        )
    print()
    output.print_findings(found.findings)
    from novapool.plan.findings import tally

    print(f"{host.name}: {tally(found.findings)}")


def _because(name: str | None, reason: "Basis") -> str:
    return f"{name or 'none'}: {reason.text}" + (f" ({reason.location})" if reason.location else "")


def _cpu_summary(cpu: "HostCpu") -> str:
    parts = [" ".join(filter(None, (cpu.vendor, cpu.arch)))]
    if cpu.signature:
        parts.append("family {} model {} stepping {}".format(*cpu.signature))
    if cpu.host_model:
        parts.append(f"host-model {cpu.host_model.model}")
    parts.append(f"{count(len(cpu.features), 'flag')} from {' and '.join(cpu.formats)}")
    return ", ".join(parts)


def _origin(setting: "Setting") -> str:
    return f"{setting.origin} {setting.location}" if setting.location else "built in"


def _text(value: Any) -> str:
    if value is None or value == []:
        return "-"
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, dict):
        stated = (f"{key}: {_text(each)}" for key, each in value.items() if each not in (None, []))
        return f"{{{'; '.join(stated)}}}"
    return value if isinstance(value, str) else json.dumps(value)
