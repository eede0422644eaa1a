"""A stack of the Pulumi project in a folder, driven through the Pulumi CLI."""

import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from novapool.cloud.connections import (
    CloudError,
    KubernetesConnection,
    OpenStackConnection,
    connections_from,
)
from novapool.fleet import FleetError
from novapool.fleet.document import read_document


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
        path = (
            self.folder
            / str(project.get("stackConfigDir") or "")
            / f"Pulumi.{self.short_name}.yaml"
        )
        config = _mapping(_mapping(read_document(path).data).get("config"))
        fleet = config.get(f"{project.get('name')}:fleet", config.get("fleet"))
        if not isinstance(fleet, str):
            raise FleetError.at(
                str(path), None, "names no fleet file: `pulumi config set fleet PATH`"
            )
        return self.folder / fleet

    def connections(self) -> tuple[KubernetesConnection, OpenStackConnection]:
        config = json.loads(self.output("config", "--json", "--show-secrets"))
        return connections_from(lambda key: config.get(key, {}).get("value"))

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
