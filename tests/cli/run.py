"""Runs the command in this process, which is many times faster than starting one."""

from typer.testing import CliRunner

from novapool.cli.main import app


def novapool(*arguments, **environment):
    words = list(map(str, arguments))
    return CliRunner().invoke(app, words, env=environment, catch_exceptions=False)
