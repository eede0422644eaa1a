"""What `init`, `adopt` and `discover` say they have written."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from novapool.base.data import grouped
from novapool.base.words import count, name_some, printable
from novapool.report.text import findings_text

if TYPE_CHECKING:  # `novapool init` loads no client of a cluster or a cloud.
    from novapool.importers.discovery.discover import Discovered
    from novapool.importers.scaffold import Draft


def init_text(drafted: "Draft", stack: str) -> Iterator[str]:
    for path in drafted.files:
        yield printable(f"wrote {drafted.folder / path}")
    yield f"\nCheck the values in {drafted.fleet} and list the hosts. Then:\n"
    steps = {
        f"cd {shlex.quote(str(drafted.folder))}": drafted.folder != Path(),
        "pulumi install": drafted.is_new_project,
        f"pulumi stack select --create {stack}": True,
        f"pulumi config set fleet {drafted.fleet}": drafted.has_settings,
        "pulumi config set --secret message_bus_password": True,
        "pulumi config set --secret keystone_password": True,
        "pulumi up": True,
    }
    yield from (printable(f"  {command}") for command, needed in steps.items() if needed)


def adoption_text(fleet: Path, notes: Iterable[str]) -> Iterator[str]:
    yield from (printable(f"- {note}") for note in notes)
    yield printable(f"{fleet} was written. Run `novapool check` on it, then `pulumi preview`.")


def discovery_json(found: "Discovered") -> dict[str, Any]:
    return {
        "file": str(found.file),
        "added": found.added,
        "changed": found.changed,
        "sources": found.sources,
        "cpu_maps": found.cpu_maps,
        "findings": [finding.to_json() for finding in found.findings],
    }


def discovery_text(found: "Discovered", dry_run: bool) -> Iterator[str]:
    yield from findings_text(found.findings)
    changed = ((what, name) for name, differences in found.changed.items() for what in differences)
    changes = grouped([*(("added", name) for name in found.added), *changed])
    for change, hosts in changes.items():
        yield printable(f"{change}: {name_some(hosts)}")
    for image, folder in found.cpu_maps.items():
        yield printable(f"{folder} is the cpu_map of {image}")
    sources = Counter(found.sources.values())
    written = "would change" if dry_run else "was written"
    outcome = written if changes or found.is_new_file else "is up to date"
    yield printable(
        f"{count(sources.total(), 'host')}, {sources['libvirt']} read from libvirt: "
        f"{found.file} {outcome}"
    )
