"""The `novapool` command. Each subcommand has a module; heavy imports wait inside its function."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from novapool.cli import (
    adopt,
    baseline,
    check,
    control_plane,
    cpu,
    discover,
    drain,
    explain,
    impact,
    import_mosk,
    init,
    preview,
    recover,
    render,
    report,
    rollout,
    schema,
    status,
    why,
)

app = typer.Typer(
    name="novapool",
    no_args_is_help=True,
    add_completion=False,
    # Typer's own tracebacks can show local variables.
    pretty_exceptions_enable=False,
)
app.command("init")(init.init)
app.command("check")(check.check)
app.command("render")(render.render)
app.command("cpu")(cpu.cpu)
app.command("baseline")(baseline.baseline)
app.command("why")(why.why)
app.command("report")(report.report)
app.command("explain")(explain.explain)
app.command("control-plane")(control_plane.control_plane)
app.command("impact")(impact.impact)
app.command("preview")(preview.preview)
app.command("recover")(recover.recover)
app.command("discover")(discover.discover)
app.command("adopt")(adopt.adopt)
app.command("status")(status.status)
app.command("rollout")(rollout.rollout)
app.command("drain")(drain.drain)
app.command("import-mosk")(import_mosk.import_mosk)
app.command("schema")(schema.schema)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"novapool {version('novapool')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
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
        app()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    finally:
        gc.freeze()  # Or the interpreter would search them all for cycles as it exits.
