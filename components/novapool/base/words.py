"""Phrases that many messages share."""

from collections import Counter
from collections.abc import Iterable


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def name_some(names: Iterable[str], most: int = 12) -> str:
    """The first names, and how many more there are. A single further one is named too."""
    names = list(names)
    if len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most} more"


def repeated(names: Iterable[object]) -> str:
    """Those that occur more than once."""
    return ", ".join(sorted(name for name, uses in Counter(map(str, names)).items() if uses > 1))


def printable(text: str) -> str:
    """Text from a user's files, with the characters that a terminal would act on escaped."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def comment_text(text: str) -> str:
    """Printable ASCII, so that no key or file name can end a comment or act on a terminal."""
    return "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in text)
