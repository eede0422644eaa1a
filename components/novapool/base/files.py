"""Reads the files that users give, within fixed limits."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

MAX_DEPTH = 64
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"

_FIRST_READ = 1 << 18


class UnreadableError(Exception):
    """Why a file cannot be used. The caller adds the file's name."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a file or a pipe in UTF-8, UTF-16 or UTF-32, with LF line ends."""
    try:
        with path.open("rb") as file:
            # Asking for the whole limit at once would allocate it for every small file.
            data = file.read(_FIRST_READ)
            if len(data) == _FIRST_READ:
                data += file.read(max_bytes)
    except (OSError, ValueError) as error:
        raise UnreadableError(f"cannot be read: {getattr(error, 'strerror', error)}") from None
    if len(data) > max_bytes:
        raise UnreadableError(f"is larger than the limit of {max_bytes >> 20} MiB")
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnreadableError(
            f"line {line} is not valid {error.encoding.upper()} "
            f"(byte 0x{error.object[error.start]:02x}); save the file as UTF-8"
        ) from None


def parse_json(
    text: str, start: int = 0, number: Callable[[str], Any] | None = None
) -> tuple[Any, int]:
    """The JSON value at `start`, and the offset at which it ends. `number` reads its numbers."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_int=number, parse_float=number)
    try:
        value, end = decoder.raw_decode(text, start)
        json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        cause = "remove the comment" if text.startswith(("//", "/*"), error.pos) else error.msg
        if text.startswith("\n", error.pos) and "control" in error.msg:
            cause = "a line ends within quotes, as in text that a terminal has cut or folded"
        message = f"the JSON is malformed or cut short: {cause}"
        raise UnreadableError(message, error.lineno) from None
    except RecursionError:
        raise UnreadableError(TOO_DEEP) from None
    except UnicodeEncodeError:
        message = "the JSON holds a \\u escape that is only half of a character"
        raise UnreadableError(message) from None
    except ValueError:
        raise UnreadableError("the JSON holds a number that is too long") from None
    parents = [[value]]
    for _ in range(MAX_DEPTH + 1):
        parents = [
            list(child.values()) if isinstance(child, dict) else child
            for parent in parents
            for child in parent
            if isinstance(child, dict | list)
        ]
        if not parents:
            return value, end
    raise UnreadableError(TOO_DEEP)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result and result[key] != value:
            raise UnreadableError(f"the key {key!r} is given twice, with different values")
        result[key] = value
    return result
