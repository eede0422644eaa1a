"""Reads the text of nova.conf, ceph.conf and libvirt's files. No answer quotes a credential."""

import re
from collections.abc import Iterator

Options = dict[tuple[str, str], str]
"""Values by section and name. Sections but DEFAULT are in lower case; "" precedes the first."""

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


def read_ini(text: str) -> tuple[Options, int | None]:
    """The options as oslo.config reads them, and the first line that it would refuse."""
    options: Options = {}
    section, last, refused = "", None, None
    for number, line in enumerate(_LINE_BREAK.split(text), 1):
        bare = line.strip()
        if not bare:
            last = None
        elif line[0] in " \t" and last:
            options[last] += f"\n{bare}"
        elif bare[0] in "#;":
            continue
        elif header := _SECTION.fullmatch(bare):
            section, last = section_name(header[1]), None
        elif option := _OPTION.fullmatch(bare):
            last = section, option[1].strip()
            options[last] = _unquoted(option[2].strip())
        else:
            refused = refused or number
    return options, refused


def section_name(written: str) -> str:
    return written if written == "DEFAULT" else written.lower()


def read_ceph_conf(text: str) -> dict[str, str]:
    """The global options. Ceph allows indentation, and spaces in place of underscores."""
    options, _ = read_ini("\n".join(line.strip() for line in _LINE_BREAK.split(text)))
    return {
        name.replace(" ", "_"): value
        for (section, name), value in options.items()
        if section == "global"
    }


def read_libvirt_conf(text: str) -> dict[str, str]:
    return dict(_LIBVIRT_OPTION.findall(text))


def is_true(value: str | None) -> bool:
    return (value or "").lower() in ("true", "1", "yes", "on")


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
