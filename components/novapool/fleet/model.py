"""The base model and the kinds of text that the schema is built from."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    WithJsonSchema,
)

# What each pattern means, for error messages.
PATTERNS: dict[str, str] = {}


class Model(BaseModel):
    """Frozen, and strict about keys, so that a misspelt one cannot fall back to a default."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        defer_build=True,
    )


def matching(pattern: str, meaning: str) -> StringConstraints:
    """Text that matches `pattern` as a whole; `meaning` says so in words."""
    anchored = f"^(?:{pattern})$"
    PATTERNS[anchored] = meaning
    return StringConstraints(pattern=anchored)


def dns_label(longest: int) -> StringConstraints:
    return matching(
        f"[a-z0-9]([a-z0-9-]{{0,{longest - 2}}}[a-z0-9])?",
        f"up to {longest} lower-case letters, digits and inner hyphens",
    )


def _listed(value: Any) -> Any:
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else [value]


def _split(value: Any) -> Any:
    items = _listed(value)
    if not all(isinstance(item, str) for item in items):
        return items
    return [part.strip() for item in items for part in item.split(",") if part.strip()]


def _label_values(value: Any) -> Any:
    if isinstance(value, dict) and not all(type(item) is str for item in value.values()):
        if any(v is None and (":" in str(k) or "=" in str(k)) for k, v in value.items()):
            raise ValueError("write each entry as `key: value`, with a space after the colon")
        words = {None: "", True: "true", False: "false"}
        return {k: words[v] if v is None or type(v) is bool else v for k, v in value.items()}
    return {} if value is None else value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


# A key with nothing below it is an empty mapping.
OrEmpty = BeforeValidator(lambda value: {} if value is None else value)
# One item stands for a list of one.
OneOrMore = BeforeValidator(_listed)
# A list, or comma-separated text.
CommaSeparated = BeforeValidator(_split)
# pydantic turns "4" into 4 for an int, but not for a Literal.
Numeric = BeforeValidator(lambda v: int(v) if isinstance(v, str) and v.isdecimal() else v)
AnyCase = BeforeValidator(_lower)
LabelValues = BeforeValidator(_label_values)
# YAML reads an unquoted 8.10 or true as a number or a boolean; editors must not refuse them.
Unquoted = WithJsonSchema({"type": ["string", "number", "boolean"]})

Text = Annotated[str, matching(r"[^\x00-\x1f\x7f\u0085\u2028\u2029]+", "one line of text")]
Labels = Annotated[dict[str, Annotated[str, Unquoted]], LabelValues]
Word = Annotated[str, matching(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,126}", "letters, digits and `_.+-`")]
ObjectName = Annotated[
    str,
    matching(
        r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?",
        "a Kubernetes name: lower-case letters, digits, inner hyphens and dots",
    ),
]
HostName = Annotated[
    str, matching(r"[A-Za-z0-9._-]{1,255}", "a host name: letters, digits and `._-`")
]
SECRET_NAME = r"[A-Za-z][A-Za-z0-9_-]{0,99}"
SecretName = Annotated[str, matching(SECRET_NAME, "the name of a secret: letters, digits and `_-`")]
Uuid = Annotated[
    str,
    matching(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", "a UUID"),
    AfterValidator(str.lower),
]
AFTER_SCHEME = r"://[^\s\x00/@]+(/[^\s\x00]*)?"
Url = Annotated[str, matching(f"https?{AFTER_SCHEME}", "an http or https URL without credentials")]
Endpoint = Annotated[
    str,
    matching(
        r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?",
        "HOST or HOST:PORT, with an IPv6 address in brackets",
    ),
]
NodePath = Annotated[str, matching(r"(/[A-Za-z0-9_.@+-]+)+/?", "an absolute path")]
Image = Annotated[
    str, matching(r"[A-Za-z0-9][A-Za-z0-9._:/@-]{0,511}", "a container image reference")
]
