"""Phrases that many messages share, and the ways in which users' text stays text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

# Backticks inside a word open no code, so that a stray one in a name pairs with no other.
_SPAN = re.compile(r"(?<![^\s(\[\"'])(`+)(?!`)((?:(?!\1).)+?)(?<!`)\1(?![`\w])")
# GitHub's runner obeys `::` at the start of a line, and `##[` anywhere in it.
_COMMAND = re.compile(r"^(?:[^\S\n]|\x1b\[[0-9;]*m)*(?=::)|##(?=\[)", re.MULTILINE)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def name_some(names: Iterable[str], most: int = 12) -> str:
    """The first names, and how many more there are. A single further one is named too."""
    names = list(names)
    if len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most} more"


def and_list(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def repeated(names: Iterable[object]) -> str:
    """Those that occur more than once."""
    return ", ".join(sorted(name for name, uses in Counter(map(str, names)).items() if uses > 1))


def printable(text: str) -> str:
    """Text from a user's files, with the characters that a terminal would act on escaped."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def inert(text: str) -> str:
    """Output in which nothing can be taken for a workflow command, should it land in a CI log."""
    return _COMMAND.sub(r"\g<0>\\", text) if "::" in text or "##[" in text else text


def code(text: object) -> str:
    """A span of code as Markdown writes it, whatever backticks the text holds."""
    inner = str(text)
    fence = "`" * (1 + max(map(len, re.findall("`*", inner))))
    padding = " " * (len(fence) > 1 or inner != inner.strip() or not inner)
    return f"{fence}{padding}{inner}{padding}{fence}"


def literal(text: str) -> str:
    """A user's text for a sentence, where backticks of its own would otherwise mark code."""
    return code(text) if "`" in text else text


def spans(text: str) -> Iterator[tuple[str, bool]]:
    """The parts of a message, each with whether it is code."""
    end = 0
    for match in _SPAN.finditer(text):
        inner = match[2]
        yield text[end : match.start()], False
        yield inner[1:-1] if inner[0] == inner[-1] == " " and inner.strip() else inner, True
        end = match.end()
    yield text[end:], False


def comment_text(text: str) -> str:
    """Printable ASCII, so that no key or file name can end a comment or act on a terminal."""
    return "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in text)
