"""Brings a file's text into the form that the YAML parser reads. Every line keeps its number."""

import json
import re
from pathlib import Path

from novapool.cpu import decode_text
from novapool.fleet.errors import FleetError

MAX_BYTES = 256 * 2**20

_FENCED = re.compile(r"(\s*)```[\w-]*[ \t]*(\n.*\n)[ \t]*```\s*", re.DOTALL)
_STARTS_AS_JSON = re.compile(r"(?:\s|//[^\n]*+)*+[{\[]")
_JSON_TOKEN = re.compile(
    r'(?P<text>"(?:[^"\\\n]|\\.)*+")(?P<colon>\s*+:)?'
    r'|(?P<unclosed>"[^\n]*)'
    r"|(?P<comment>//[^\n]*)"
    r"|(?P<between_values>\}[ \t]*\n\s*+(?=\{))"
)


def read_text(path: Path) -> str:
    """A file's or a pipe's text, without what copying it from a web page or a chat adds."""
    try:
        with path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise ValueError(f"is larger than the limit of {MAX_BYTES // 2**20} MiB")
        text = decode_text(raw).replace("\xa0", " ")
    except OSError as error:
        raise FleetError.at(str(path), None, f"cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise FleetError.at(str(path), None, str(error)) from None
    fenced = _FENCED.fullmatch(text)
    return fenced[1] + fenced[2] if fenced else text


def json_as_yaml(text: str) -> str | None:
    """JSON respelt where YAML differs from it, or None for text that is not JSON.

    YAML has no surrogate pairs, limits where tabs stand and how long a key is, and wants a marker
    between the values that `jq` prints one after another. Editors also allow `//` comments.
    """
    if not _STARTS_AS_JSON.match(text):
        return None
    return _JSON_TOKEN.sub(_respell, text).replace("\t", " ")


def _respell(token: re.Match[str]) -> str:
    if token["comment"]:
        return ""
    if token["between_values"]:
        return token[0].rstrip(" \t") + "--- "
    if token["unclosed"]:
        return token[0]
    quoted = token["text"]
    if "\\" in quoted or not quoted.isprintable():
        try:
            escaped = json.loads(quoted, strict=False).encode("unicode_escape").decode()
        except ValueError:
            return token[0]
        quoted = '"' + escaped.replace('"', '\\"') + '"'
    return f"? {quoted}{token['colon']} " if token["colon"] else quoted


def comment_text(text: str) -> str:
    """Printable ASCII, so that no key or file name can end a comment or act on a terminal."""
    return "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in text)
