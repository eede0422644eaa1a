"""A path that no file can have is invalid input, like any other."""

import pytest
from typer.testing import CliRunner

from novapool.cli.main import app


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["check", "nul.yaml", "--github"], "null byte"),
        (["impact", "x" * 300, "fleet.yaml"], "is no file"),
        (["preview", "prod", "--impact-only"], "Pulumi.prod.yaml: cannot be read"),
    ],
)
def test_it_is_refused_with_a_message(tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    for name, hosts in (("fleet", "{}"), ("nul", r'"a\0b"')):
        (tmp_path / f"{name}.yaml").write_text(
            f"version: 1\nopenstack_release: zed\nhosts: {hosts}"
        )
    (tmp_path / "Pulumi.yaml").write_text("name: fleet\nstackConfigDir:\n")

    done = CliRunner().invoke(app, arguments, catch_exceptions=False)

    assert done.exit_code == 2
    assert words in done.output
