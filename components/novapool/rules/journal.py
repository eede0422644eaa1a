"""Carries findings as data from the program and the policy pack to `novapool preview`.

Pulumi passes on only their text. So both note in a file which findings each text stands for.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from novapool.rules.model import Finding

VARIABLE = "NOVAPOOL_FINDINGS"
Journal = dict[str, list[Finding]]


def noted(text: str, findings: Sequence[Finding]) -> str:
    """Returns the text."""
    if file := os.environ.get(VARIABLE):
        line = json.dumps([text.strip(), [finding.to_json() for finding in findings]])
        with Path(file).open("ab", buffering=0) as journal:  # One write, as two processes share it.
            journal.write(f"{line}\n".encode())
    return text


def read_journal(file: Path) -> Journal:
    entries = map(json.loads, file.read_bytes().splitlines())
    return {text: list(map(Finding.from_json, findings)) for text, findings in entries}
