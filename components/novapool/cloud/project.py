"""A stack of the Pulumi project in a folder, and its preview, through the Pulumi CLI."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from novapool.cloud.connections import CloudError, Connections, connections_from
from novapool.fleet import FleetError
from novapool.fleet.document import read_document
from novapool.plan.names import FLEET_KEY
from novapool.render.labels import FLEET_LABEL
from novapool.rules import Finding, journal
from novapool.snapshot.record import Identity

IDENTITY_KEYS = {"stack": "userId", "cluster": "userDomainId", "cloud": "tenantId"}
"""The inputs under which a stack's state keeps its identity."""


def identity_name(fleet: str) -> str:
    return f"{fleet}-identity"


@dataclass(frozen=True)
class ProjectStack:
    name: str
    folder: Path = Path()

    @property
    def short_name(self) -> str:
        """Without organisation and project."""
        return self.name.rpartition("/")[2]

    def fleet_file(self) -> Path:
        """From the stack's settings file, so that no backend or passphrase is needed."""
        project = _mapping(read_document(self.folder / "Pulumi.yaml").data)
        settings = self.folder / str(project.get("stackConfigDir") or "")
        path = settings / f"Pulumi.{self.short_name}.yaml"
        config = _mapping(_mapping(read_document(path).data).get("config"))
        fleet = config.get(f"{project.get('name')}:fleet", config.get("fleet"))
        if not isinstance(fleet, str):
            message = "names no fleet file: `pulumi config set fleet PATH`"
            raise FleetError.at(str(path), None, message)
        return self.folder / fleet

    def connections(self) -> Connections:
        config = json.loads(self.output("config", "--json", "--show-secrets"))
        return connections_from(lambda key: config.get(key, {}).get("value"))

    def identities(self) -> dict[str, Identity]:
        """By fleet, for those that it has deployed."""
        return {
            _name(found["urn"]).removesuffix(identity_name("")): Identity(
                *(found["inputs"].get(key, "") for key in IDENTITY_KEYS.values())
            )
            for found in self._resources()
            if found["type"] == "pulumi:providers:openstack"
            if found["urn"].endswith(identity_name(""))
        }

    def holds(self, fleet: str) -> bool:
        """Whether its state has one of the fleet's objects or aggregates."""
        inputs = (found.get("inputs", {}) for found in self._resources())
        # An object's metadata has labels, and an aggregate's has the mark itself.
        metadata = (given.get("metadata") for given in inputs)
        return any(
            fleet in (_mapping(about.get("labels")).get(FLEET_LABEL), about.get(FLEET_KEY))
            for about in map(_mapping, metadata)
        )

    def _resources(self) -> Sequence[Mapping[str, Any]]:
        return json.loads(self.output("stack", "export"))["deployment"].get("resources") or ()

    def output(self, *arguments: str) -> str:
        """What a command prints. Raises CloudError if it fails."""
        done = self.run(*arguments)
        if done.returncode:
            said = (done.stdout + done.stderr).rpartition("Diagnostics:")[2].strip()
            raise CloudError(f"`pulumi {arguments[0]}` failed: {said}")
        return done.stdout

    def run(
        self, *arguments: str, environment: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                ["pulumi", *arguments, "--stack", self.name, "--non-interactive", "--color=never"],
                cwd=self.folder,
                env={**os.environ, **(environment or {})},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
        except FileNotFoundError:
            raise CloudError("`pulumi` is not on PATH; install the Pulumi CLI") from None


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


_COLOUR = re.compile(r"<\{%.*?%\}>|\x1b\[[0-9;]*m")

# The parts of a replacement come as steps of their own, beside the `replace`.
_NO_CHANGE = {"same", "refresh", "read", "create-replacement", "delete-replaced"}
_AFTERMATH = re.compile(r"an unhandled error occurred: [Pp]rogram exited|^preview failed$")


class ResourceStep(NamedTuple):
    operation: str
    type: str
    name: str
    properties: tuple[str, ...]


class Message(NamedTuple):
    severity: str
    source: str
    """The policy or resource that it is about, if any."""
    text: str
    findings: Sequence[Finding] = ()
    """What the text says, if it comes from novapool."""


@dataclass
class Preview:
    succeeded: bool
    steps: list[ResourceStep] = field(default_factory=list)
    diagnostics: list[Message] = field(default_factory=list)
    violations: list[Message] = field(default_factory=list)

    @property
    def has_drift(self) -> bool:
        """Whether `up` would change anything, in Pulumi's resources or on the hosts."""
        said = (finding.rule for message in self.diagnostics for finding in message.findings)
        return bool(self.steps) or "unfinished" in said


def run_preview(stack: ProjectStack, packs: Sequence[Path]) -> Preview:
    """Each pack is configured by its STACK.json, if it has one."""
    with tempfile.TemporaryDirectory(prefix="novapool-") as folder:
        log, noted, no_config = (Path(folder, name) for name in ("events", "findings", "none.json"))
        log.touch()
        noted.touch()
        # Pulumi pairs packs and configurations by position, so each pack needs one.
        no_config.write_text("{}")
        options = []
        for pack in packs:
            if not (pack / "PulumiPolicy.yaml").exists():
                raise CloudError(f"{pack} holds no policy pack; give --policy-pack or --no-policy")
            own = pack / f"{stack.short_name}.json"
            config = own if own.exists() else no_config
            options += [f"--policy-pack={pack}", f"--policy-pack-config={config}"]
        # As Pulumi's Automation API does; `--json` leaves out policy violations.
        environment = {"PULUMI_DEBUG_COMMANDS": "true", journal.VARIABLE: str(noted)}
        done = stack.run(
            "preview", "--refresh", f"--event-log={log}", *options, environment=environment
        )
        events = map(json.loads, log.read_text().split("\n")[:-1])
        preview = read_events(events, done.returncode == 0, journal.read_journal(noted))
    explained = any(m.severity == "error" for m in (*preview.diagnostics, *preview.violations))
    if not (preview.succeeded or explained):
        said = (done.stderr or done.stdout).strip().removeprefix("error: ")
        preview.diagnostics.append(Message("error", "", said))
    return preview


def read_events(
    events: Iterable[dict[str, Any]], succeeded: bool, noted: journal.Journal
) -> Preview:
    preview = Preview(succeeded)
    for event in events:
        if step := event.get("resourcePreEvent", {}).get("metadata"):
            is_component = step["type"].startswith(("pulumi:", "novapool:"))
            if step["op"] not in _NO_CHANGE and not is_component:
                changed = tuple(sorted(step.get("detailedDiff") or step.get("diffs") or ()))
                kind = step["type"].rpartition(":")[2]
                preview.steps.append(ResourceStep(step["op"], kind, _name(step["urn"]), changed))
        elif said := event.get("diagnosticEvent"):
            text = _plain(said["message"])
            if said["severity"] in ("error", "warning") and not _AFTERMATH.search(text):
                urn = said.get("urn") or ""
                source = "" if "::pulumi:pulumi:Stack::" in urn else _name(urn)
                message = Message(said["severity"], source, text, noted.get(text, ()))
                preview.diagnostics.append(message)
        elif broken := event.get("policyEvent"):
            severity = "error" if broken["enforcementLevel"] == "mandatory" else "warning"
            name, text = broken["policyName"], _plain(broken["message"])
            # The SDK puts the policy's description above what it reported.
            text = text.partition("\n")[2] or text
            preview.violations.append(Message(severity, name, text, noted.get(text, ())))
    return preview


def _name(urn: str) -> str:
    return urn.rpartition("::")[2]


def _plain(text: str) -> str:
    return _COLOUR.sub("", text).strip()
