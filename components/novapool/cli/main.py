"""The `novapool` command. It imports only the module of the subcommand that is run."""

import gc
import importlib
import io
import keyword
import os
import sys
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

from novapool.base import progress

COMMANDS = {
    "init": "Start a Pulumi project, or add a stack to one. Overwrites nothing, and contacts "
    "nothing.",
    "check": "Say where each host goes and what is wrong, without a cluster or credentials.",
    "render": "Print the Kubernetes objects as YAML, without secret values. Needs no cluster.",
    "cpu": "Show a host's CPU, and the models with which nova-compute would start on it.",
    "baseline": "Advise the model and flags with which guests can run on, and move between, all "
    "hosts.",
    "why": "Say whether guests can live-migrate from one host to another, or to which hosts.\n\n"
    "Exits with 1 unless the path is clear, or without DST unless at least one is.",
    "report": "Show the migration matrix between CPU groups, and write the fleet as one HTML page.",
    "explain": "Show a host's pool, group, zone and settings, and where each came from.",
    "control-plane": "Print what the API, scheduler, conductor and console proxies need for this "
    "fleet.",
    "impact": "Say which pods restart, who moves, and which migration paths are lost or gained.",
    "preview": "Run `pulumi preview` with the policy pack, and write one comment, also on failure.",
    "recover": "After a killed `pulumi up`: unlock the stack and record what that update had "
    "created.",
    "discover": "Write the hosts file from the Nodes, their libvirt pods and Nova. It changes none "
    "of them.",
    "adopt": "Write a fleet file that keeps a running cloud's hosts, aggregates and zones as they "
    "are.",
    "status": "Show dead and broken hosts, outdated pods, stale facts and old guests.",
    "rollout": "Replace outdated `OnDelete` pods: a canary, then waves. Run it again to resume.",
    "drain": "Disable some hosts, and live-migrate their guests to hosts with a clear verdict.",
    "maintain": "Drain, patch, reboot and check hosts in waves. Run it again to resume.",
    "evacuate": "Rebuild a dead host's guests on hosts with the right backend and CPU.",
    "capacity": "Show guests and free room, and which guests the loss of a host or rack strands.",
    "snapshot": "Save what the dry runs and `capacity` read, so that they need no credentials.",
    "import": "Convert nova.conf files or OpenStack-Helm values to a fleet file, and list every "
    "difference.",
    "import-mosk": "Convert MOSK's compute settings to a fleet file, and list what is not carried "
    "over.",
    "schema": "Print the JSON Schema with which an editor completes and checks a file.",
}
# Each subcommand is a function of its name in one of these modules.
_MODULES = {
    "cpu": ("cpu", "baseline"),
    "importers": ("init", "import", "import-mosk"),
    "live": ("recover", "discover", "adopt", "status", "snapshot", "rollout"),
    "moves": ("drain", "maintain", "evacuate", "capacity"),
    "plan": ("check", "render", "why", "report", "explain", "control-plane", "schema"),
    "review": ("impact", "preview"),
}


def load_command(name: str) -> Any:
    """A subcommand with its arguments, as Typer runs it."""
    module = next(module for module, names in _MODULES.items() if name in names)
    attribute = f"{name}_" if keyword.iskeyword(name) else name.replace("-", "_")
    function = getattr(importlib.import_module(f"novapool.cli.{module}"), attribute)
    single = typer.Typer(add_completion=False)
    single.command(name, help=COMMANDS[name])(function)
    return typer.main.get_command(single)


class _LazyGroup(TyperGroup):
    """Holds only the subcommands' names and help, and loads the one that is chosen."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, rest = super().resolve_command(ctx, args)
        return name, name and load_command(name), rest


app = typer.Typer(
    name="novapool",
    cls=_LazyGroup,
    no_args_is_help=True,
    add_completion=False,
    # Typer's own tracebacks can show local variables.
    pretty_exceptions_enable=False,
)
for _name, _help in COMMANDS.items():
    app.command(_name, help=_help)(lambda: None)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"novapool {version('novapool')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """OpenStack compute pools that know their CPUs.

    Exit codes: 0 no error, 1 error findings, 2 unreadable or invalid input.
    """


def run() -> None:
    # A fleet is many small objects that all live until exit; collecting them only costs time.
    gc.set_threshold(200_000, 50, 100)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with progress.shown_on(sys.stderr):
            app()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    finally:
        gc.freeze()  # Or the interpreter would search them all for cycles as it exits.
