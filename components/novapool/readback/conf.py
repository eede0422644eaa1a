"""Reads the formats of nova.conf, ceph.conf and libvirt's files. No error quotes their text."""

import re

Options = dict[tuple[str, str], str]
"""Values by section and name. Sections but DEFAULT are in lower case; "" precedes the first."""

# Not `splitlines`, which also breaks at characters that a value may hold.
_LINE_BREAK = re.compile(r"\r\n?|\n")
_SECTION = re.compile(r"\[([^\]]+)\]")
_OPTION = re.compile(r"([\w .-]+)[=:](.*)")
_LIBVIRT_OPTION = re.compile(r"""^[ \t]*(\w+)[ \t]*=[ \t]*["']?([^"'#\s]*)""", re.MULTILINE)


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
