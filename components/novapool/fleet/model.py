"""The base model and the kinds of text that the schema is built from."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from types import CodeType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Generic,
    NamedTuple,
    Self,
    TypeVar,
    dataclass_transform,
)

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    WithJsonSchema,
)

from novapool.base.data import as_items, as_list

T = TypeVar("T")
Held = TypeVar("Held", covariant=True)
Given = TypeVar("Given", contravariant=True)

# What each pattern means, for error messages.
PATTERNS: dict[str, str] = {}


def required(description: str, **bounds: Any) -> Any:
    """A key that must be given. Type checkers take every other key for an optional one."""
    return Field(description=description, **bounds)


def optional(default: Any, description: str | None = None, **bounds: Any) -> Any:
    """A key that may be left out. `default` is its value then, or the class that makes one."""
    if isinstance(default, type):
        return Field(default_factory=default, description=description, **bounds)
    return Field(default, description=description, **bounds)


def block(make: Callable[[], Any], description: str | None = None) -> Any:
    """A model or a mapping that may be left out, or be written with nothing below its key."""
    field = Field(default_factory=make, description=description)
    field.metadata.append(OrEmpty)
    return field


class Converted(Generic[Held, Given]):
    """Tells type checkers that a key is given as one type and then holds another.

    At run time `Converted[Held, Given]` is just `Held`, whose validators do the converting.
    """

    if TYPE_CHECKING:

        def __get__(self, model: object, owner: object) -> Held: ...
        def __set__(self, model: object, value: Given) -> None: ...
    else:

        def __class_getitem__(cls, types):
            return types[0]


class CallSite(NamedTuple):
    """The instruction of a program that made a model."""

    code: CodeType
    offset: int


Refusal = tuple["Model", ValidationError]
REFUSED: ContextVar[list[Refusal] | None] = ContextVar("refused", default=None)
"""While this holds a list, the first invalid model goes there and does not raise, and later ones
are made unchecked. So a fleet file runs to its end, and all its problems can be found at once."""

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


# Not `frozen_default`, with which mypy takes an inherited `Converted` key to hold what it is given.
@dataclass_transform(kw_only_default=True, field_specifiers=(required,))
class _Declaring(ModelMetaclass):
    """Acts on calls such as `Pool(...)`. An `__init__` would also run for each host of a file."""

    if not TYPE_CHECKING:

        def __call__(cls, /, *positional, **keys):
            if positional:
                raise TypeError(f"{cls.__name__} takes its settings by name, as `key=value`")
            return _declare(cls, super().__call__, keys)


class Model(BaseModel, metaclass=_Declaring):
    """Frozen, and strict about keys, so that a misspelt one cannot fall back to a default."""

    # Not a private attribute, which would take part in comparisons.
    __slots__ = ("__call_site__",)

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    def call_site(self) -> CallSite | None:
        """None for a model that was read from data."""
        return getattr(self, "__call_site__", None)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A copy's paths stay relative to the file that declared the original."""
        copy = super().model_copy(update=update, deep=deep)
        object.__setattr__(copy, "__call_site__", self.call_site())
        return copy


def _declare(kind: type[Model], make: Callable[..., Model], given: dict[str, Any]) -> Model:
    caller, refused, fields = sys._getframe(2), REFUSED.get(), kind.model_fields
    keys = {
        key: _paths_as_text(value)
        for key, value in given.items()
        # In YAML a key with nothing below it is an empty block. In Python, None is no block.
        if not (value is None and key in fields and OrEmpty in fields[key].metadata)
    }
    try:
        model = _unchecked(kind, keys) if refused else make(**keys)
    except ValidationError as error:
        if refused is None:
            from novapool.fleet.validation import reworded

            raise reworded(error, kind, f"{caller.f_code.co_filename}:{caller.f_lineno}") from None
        model = _unchecked(kind, keys)
        refused.append((model, error))
    object.__setattr__(model, "__call_site__", CallSite(caller.f_code, caller.f_lasti))
    return model


def _unchecked(kind: type[Model], keys: dict[str, Any]) -> Model:
    model = kind.model_construct(set(keys))
    vars(model).update(keys)  # `model_construct` would drop the unknown ones.
    return model


def _paths_as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_paths_as_text(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def given_values(model: Model) -> dict[str, Any]:
    """The model's values, without the defaults."""
    return {key: value for key, value in vars(model).items() if key in model.model_fields_set}


def as_data(value: Any) -> Any:
    """Models as the mappings that a fleet file would have for them."""
    if isinstance(value, Model):
        value = given_values(value)
    if isinstance(value, dict):
        return {key: as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(item) for item in value]
    return _paths_as_text(value)


def is_output(value: object) -> bool:
    """Whether it is a Pulumi Output. Without Pulumi imported there can be none."""
    return isinstance(value, getattr(sys.modules.get("pulumi"), "Output", ()))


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


def _label_values(value: Any) -> Any:
    if isinstance(value, dict) and not all(type(item) is str for item in value.values()):
        if any(v is None and (":" in str(k) or "=" in str(k)) for k, v in value.items()):
            raise ValueError("write each entry as `key: value`, with a space after the colon")
        words = {None: "", True: "true", False: "false"}
        return {k: words[v] if v is None or type(v) is bool else v for k, v in value.items()}
    return {} if value is None else value


def _one_or_more(value: Any) -> list[Any]:
    if value == {}:
        # As one item with all its defaults, it would select every PCI device or tolerate any taint.
        raise ValueError("is an empty mapping where a list belongs; for no items, write `[]`")
    return as_list(value)


def _not_spaces(text: str) -> str:
    if text.isspace():
        raise ValueError("holds only spaces; give a value, or remove the key")
    return text


# A key with nothing below it is an empty mapping.
OrEmpty = BeforeValidator(lambda value: {} if value is None else value)
# One item stands for a list of one.
OneOrMore = BeforeValidator(_one_or_more)
# A list, or comma-separated text.
CommaSeparated = BeforeValidator(as_items)
# pydantic turns "4" into 4 for an int, but not for a Literal.
Numeric = BeforeValidator(lambda v: int(v) if isinstance(v, str) and v.isdecimal() else v)
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
LabelValues = BeforeValidator(_label_values)
# YAML reads an unquoted 8.10 or true as a number or a boolean; editors must not refuse them.
Unquoted = WithJsonSchema({"type": ["string", "number", "boolean"]})

Listed = Converted[Annotated[tuple[T, ...], OneOrMore], T | Sequence[T]]
CommaListed = Converted[Annotated[tuple[T, ...], CommaSeparated], T | Sequence[T]]
FilePath = str | os.PathLike[str]

Text = Annotated[
    str,
    matching(r"[^\x00-\x1f\x7f\u0085\u2028\u2029]+", "one line of text"),
    AfterValidator(_not_spaces),
]
FilePaths = Converted[Annotated[tuple[Text, ...], OneOrMore], FilePath | Sequence[FilePath]]
Labels = Annotated[dict[str, Annotated[str, Unquoted]], LabelValues]
Word = Annotated[str, matching(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,126}", "letters, digits and `_.+-`")]
ObjectName = Annotated[
    str,
    matching(
        r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?",
        "a Kubernetes name: lower-case letters, digits, inner hyphens and dots",
    ),
]
DnsLabel = Annotated[str, dns_label(63)]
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
