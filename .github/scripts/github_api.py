"""GitHub's REST API for the workflows' scripts, which have only the standard library."""

import itertools
import json
import os
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from typing import Any

_PAGE = 100


def call(method: str, path: str, body: object = None, *, may_be_missing: bool = False) -> Any:
    """`path` is relative to the repository. A failure ends the script, unless it may be a 404."""
    request = urllib.request.Request(
        f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}",
        data=None if body is None else json.dumps(body).encode(),
        headers={"Accept": "application/vnd.github+json", "Content-Type": "application/json"},
        method=method,
    )
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['GITHUB_TOKEN']}")
    try:
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        if may_be_missing and error.code == 404:
            return None
        said = error.read(300).decode(errors="replace")
        raise SystemExit(f"error: {method} {path}: GitHub answered {error.code} {said}") from None
    except OSError as error:
        raise SystemExit(f"error: {method} {path}: GitHub did not answer: {error}") from None


def listing(path: str, **query: str) -> Iterator[Any]:
    for page in itertools.count(1):
        parameters = urllib.parse.urlencode({**query, "per_page": _PAGE, "page": page})
        entries = call("GET", f"{path}?{parameters}")
        yield from entries
        if len(entries) < _PAGE:
            return
