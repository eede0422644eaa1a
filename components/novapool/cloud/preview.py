"""Runs the real `pulumi preview`, and reads what happened from the engine's events."""

import json
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from novapool.cloud.project import ProjectStack

_COLOUR = re.compile(r"<\{%.*?%\}>|\x1b\[[0-9;]*m")
# The parts of a replacement come as steps of their own, beside the `replace`.
_NO_CHANGE = {"same", "refresh", "read", "create-replacement", "delete-replaced"}
_AFTERMATH = re.compile(r"an unhandled error occurred: [Pp]rogram exited|^preview failed$")


@dataclass(frozen=True)
class Step:
    operation: str
    type: str
    name: str
    properties: tuple[str, ...]


@dataclass(frozen=True)
class Message:
    severity: str
    source: str
    """The policy or resource that it is about, if any."""
    text: str


@dataclass
class Preview:
    succeeded: bool
    steps: list[Step] = field(default_factory=list)
    diagnostics: list[Message] = field(default_factory=list)
    violations: list[Message] = field(default_factory=list)


def run_preview(stack: ProjectStack, pack: Path | None, config: Path | None) -> Preview:
    options = ["--policy-pack", str(pack)] if pack else []
    options += ["--policy-pack-config", str(config)] if config else []
    with tempfile.TemporaryDirectory(prefix="novapool-") as folder:
        log = Path(folder, "events")
        # As Pulumi's Automation API does; `--json` leaves out policy violations.
        done = stack.run(
            "preview",
            "--refresh",
            f"--event-log={log}",
            *options,
            environment={"PULUMI_DEBUG_COMMANDS": "true"},
        )
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
    preview = read_events(map(json.loads, lines), done.returncode == 0)
    explained = any(m.severity == "error" for m in (*preview.diagnostics, *preview.violations))
    if not (preview.succeeded or explained):
        said = (done.stderr or done.stdout).strip().removeprefix("error: ")
        preview.diagnostics.append(Message("error", "", said))
    return preview


def read_events(events: Iterable[dict[str, Any]], succeeded: bool) -> Preview:
    preview = Preview(succeeded)
    for event in events:
        if step := event.get("resourcePreEvent", {}).get("metadata"):
            if step["op"] not in _NO_CHANGE and not step["type"].startswith(
                ("pulumi:", "novapool:")
            ):
                changed = tuple(sorted(step.get("detailedDiff") or step.get("diffs") or ()))
                kind = step["type"].rpartition(":")[2]
                preview.steps.append(Step(step["op"], kind, _name(step["urn"]), changed))
        elif said := event.get("diagnosticEvent"):
            text = _plain(said["message"])
            if said["severity"] in ("error", "warning") and not _AFTERMATH.search(text):
                urn = said.get("urn") or ""
                source = "" if "::pulumi:pulumi:Stack::" in urn else _name(urn)
                preview.diagnostics.append(Message(said["severity"], source, text))
        elif broken := event.get("policyEvent"):
            severity = "error" if broken["enforcementLevel"] == "mandatory" else "warning"
            name, text = broken["policyName"], _plain(broken["message"])
            # The SDK puts the policy's description above what it reported.
            _, _, reported = text.partition("\n")
            preview.violations.append(Message(severity, name, reported or text))
    return preview


def _name(urn: str) -> str:
    return urn.rpartition("::")[2]


def _plain(text: str) -> str:
    return _COLOUR.sub("", text).strip()
