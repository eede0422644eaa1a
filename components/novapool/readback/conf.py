"""Reads the text of nova.conf, ceph.conf and libvirt's files. No answer quotes a credential."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from novapool.fleet.nova_options import registry
from novapool.fleet.raw_conf import Place
from novapool.fleet.releases import Release

Options = dict[Place, Any]
"""Values by section and name. Sections but DEFAULT are in lower case; "" precedes the first.

A value is text, or the list of its lines for an option that repeats, or None where it is hidden.
"""

TRANSPORT_URL = ("DEFAULT", "transport_url")

# oslo.config lets such a variable override any file.
_VARIABLE = re.compile(r"OS_([A-Z0-9_-]+?)__([A-Z0-9_]+)")
# Not `splitlines`, which also breaks at characters that a value may hold.
_LINE_BREAK = re.compile(r"\r\n?|\n")
_SECTION = re.compile(r"\[([^\]]+)\]")
_OPTION = re.compile(r"([\w .-]+)[=:](.*)")
_LIBVIRT_OPTION = re.compile(r"""^[ \t]*(\w+)[ \t]*=[ \t]*["']?([^"'#\s]*)""", re.MULTILINE)

_SECRET_NAMES = (
    r"password|passwd|passphrase|(?<=_)pass|(?:shared|credential|client)[_-]?secret"
    r"|(?:secret|api)[_-]?key|secret[_-]access[_-]key|(?:auth|admin|api|access|bearer)[_-]?token"
    r"|(?<![\w.-])token"
)
_SECRET_KEY = re.compile(rf"(?:{_SECRET_NAMES})$", re.IGNORECASE)
_SECRET_ASSIGNMENT = re.compile(
    rf"""(?:{_SECRET_NAMES})["']?[ \t]*[=:](?!=)[ \t]*(\S.*)""", re.IGNORECASE
)
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/@]+)@")
_KEY_SHAPES = {
    "a private key": re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----"),
    "a Ceph key": re.compile(r"(?<![A-Za-z0-9+/])AQ[A-Za-z0-9+/]{36}=="),
}
_STAND_IN = re.compile(
    r"|\$\w+|\$[{(].*|\{.*\}|<.*>|%\(\w+\)s|%s|\*+|true|false|none|null", re.IGNORECASE
)


def read_nova_conf(
    files: Iterable[tuple[str, str]],
    release: Release,
    variables: Iterable[tuple[str, str | None]] = (),
) -> tuple[Options, list[str]]:
    """The options under their current names, and the lines that oslo.config would refuse.

    Each file is a name and its text. A later file beats an earlier one, and an environment variable
    beats both. The lines of an option that repeats add up.
    """
    read = [(name, *_read_ini(text)) for name, text in files]
    faults = [f"line {refused} of {name} is not INI" for name, _, refused in read if refused]
    options = _combined([lines for _, lines, _ in read], release)
    for name, given in variables:
        if variable := _VARIABLE.fullmatch(name):
            options[_section_name(variable[1]), variable[2].lower()] = given
    return options, faults


def read_assignments(assignments: Iterable[tuple[str, str, str]], release: Release) -> Options:
    """The options of a file that has a line for each section, name and value."""
    lines = [((_section_name(at), name), _unquoted(text.strip())) for at, name, text in assignments]
    return _combined([lines], release)


def _combined(files: Iterable[list[tuple[Place, str]]], release: Release) -> Options:
    known = registry(release.nova)
    options: Options = {}
    repeated = defaultdict[Place, list[str]](list)
    for lines in files:
        # Within a file, an option's current name beats its old ones.
        for place, value in sorted(lines, key=lambda line: known.current(line[0]) == line[0]):
            place = known.current(place)
            repeated[place].append(value)
            options[place] = repeated[place] if known.repeats(place) else value
    return options


def read_ceph_conf(text: str) -> Options:
    """Unlike oslo.config, Ceph allows indentation, and comments after a value."""
    bare = (re.split(r"\s[#;]", line)[0].strip() for line in _LINE_BREAK.split(text))
    return dict(_read_ini("\n".join(bare))[0])


def ceph_globals(text: str) -> dict[str, str]:
    """The global options of a ceph.conf, which may have spaces in place of underscores."""
    options = read_ceph_conf(text).items()
    return {name.replace(" ", "_"): v for (section, name), v in options if section == "global"}


def _read_ini(text: str) -> tuple[list[tuple[Place, str]], int | None]:
    """Every assignment in order, and the first line that oslo.config would refuse."""
    assignments: list[tuple[Place, str]] = []
    section, can_continue, refused = "", False, None
    for number, line in enumerate(_LINE_BREAK.split(text), 1):
        bare = line.strip()
        if not bare:
            can_continue = False
        elif line[0] in " \t" and can_continue:
            place, value = assignments.pop()
            assignments.append((place, f"{value}\n{bare}"))
        elif bare[0] in "#;":
            continue
        elif header := _SECTION.fullmatch(bare):
            section, can_continue = _section_name(header[1]), False
        elif option := _OPTION.fullmatch(bare):
            assignments.append(((section, option[1].strip()), _unquoted(option[2].strip())))
            can_continue = True
        else:
            refused = refused or number
    return assignments, refused


def _section_name(written: str) -> str:
    return written if written == "DEFAULT" else written.lower()


def read_libvirt_conf(text: str) -> dict[str, str]:
    return dict(_LIBVIRT_OPTION.findall(text))


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value


def find_credentials(key: str, text: str) -> Iterator[tuple[int, str]]:
    """The line and the kind of each credential in the value of a ConfigMap's key."""
    if _SECRET_KEY.search(key) and _is_literal(text.strip()):
        yield 1, "a password or token"
        return
    for number, line in enumerate(text.splitlines(), 1):
        if kind := _credential_in(line, is_python=key.endswith(".py")):
            yield number, kind


def _credential_in(line: str, *, is_python: bool) -> str | None:
    for kind, shape in _KEY_SHAPES.items():
        if shape.search(line):
            return kind
    if any(map(_is_literal, _URL_PASSWORD.findall(line))):
        return "a URL with a password"
    for value in _SECRET_ASSIGNMENT.findall(line):
        if quoted := _QUOTED.match(value):
            value = quoted[1] or quoted[2] or ""
        elif is_python or (line.lstrip().startswith(("#", ";")) and " " in value.strip()):
            continue  # An expression, or a comment's prose.
        if _is_literal(value.strip().rstrip(",")):
            return "a password or token"
    return None


def _is_literal(value: str) -> bool:
    return not _STAND_IN.fullmatch(value)
