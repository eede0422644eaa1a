"""Finds credentials in text. It says where they are and never what they are."""

import re
from collections.abc import Iterator

_NAMES = (
    r"password|passwd|passphrase|(?<=_)pass|(?:shared|credential|client)[_-]?secret"
    r"|(?:secret|api)[_-]?key|secret[_-]access[_-]key|(?:auth|admin|api|access|bearer)[_-]?token"
    r"|(?<![\w.-])token"
)
_KEY = re.compile(rf"(?:{_NAMES})$", re.IGNORECASE)
_ASSIGNMENT = re.compile(rf"""(?:{_NAMES})["']?[ \t]*[=:](?!=)[ \t]*(\S.*)""", re.IGNORECASE)
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_URL = re.compile(r"://[^\s/:@]*:([^\s/@]+)@")
_SHAPES = {
    "a private key": re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----"),
    "a Ceph key": re.compile(r"(?<![A-Za-z0-9+/])AQ[A-Za-z0-9+/]{36}=="),
}
_STAND_IN = re.compile(
    r"|\$\w+|\$[{(].*|\{.*\}|<.*>|%\(\w+\)s|%s|\*+|true|false|none|null", re.IGNORECASE
)


def find_credentials(key: str, text: str) -> Iterator[tuple[int, str]]:
    """The line and the kind of each credential in the value of a ConfigMap's key."""
    if _KEY.search(key) and _is_literal(text.strip()):
        yield 1, "a password or token"
        return
    for number, line in enumerate(text.splitlines(), 1):
        if kind := _kind(line, is_python=key.endswith(".py")):
            yield number, kind


def _kind(line: str, *, is_python: bool) -> str | None:
    for kind, shape in _SHAPES.items():
        if shape.search(line):
            return kind
    if any(map(_is_literal, _URL.findall(line))):
        return "a URL with a password"
    for value in _ASSIGNMENT.findall(line):
        if quoted := _QUOTED.match(value):
            value = quoted[1] or quoted[2] or ""
        elif is_python or (line.lstrip().startswith(("#", ";")) and " " in value.strip()):
            continue  # An expression, or a comment's prose.
        if _is_literal(value.strip().rstrip(",")):
            return "a password or token"
    return None


def _is_literal(value: str) -> bool:
    return not _STAND_IN.fullmatch(value)
