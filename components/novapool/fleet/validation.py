"""Validates a document against a model, and words what is wrong for a person."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar, cast, get_args

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from novapool.fleet.document import KeyPath, Locate
from novapool.fleet.errors import FleetError, Location, Problem, quotable
from novapool.fleet.model import PATTERNS, Model, is_output

T = TypeVar("T")

MAX_PROBLEMS = 200
MAX_ALIKE = 10

_SECRET_KEY = re.compile(r"password|^key$|token|transport_url")
_NO_OUTPUT = (
    "cannot be a Pulumi Output, since the plan needs it before anything is deployed; give a plain "
    "value. Only the endpoints in `control_plane` and the component's `secrets` may be Outputs"
)
_EXPECTED = {
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "tuple_type": "a list",
    "string_type": "text",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "date_type": "a date such as 2027-03-31",
    "date_parsing": "a date such as 2027-03-31",
    "date_from_datetime_parsing": "a date such as 2027-03-31",
    "date_from_datetime_inexact": "a date such as 2027-03-31",
}


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def validate(kind: type[T], data: Any, locate: Locate) -> T:
    """`data` as a `kind`, or a FleetError with every problem at its line."""
    try:
        return cast(T, _adapter(kind).validate_python(data))
    except ValidationError as error:
        problems = problems_in(error, kind, locate)
    raise FleetError(problems)


def problems_in(error: ValidationError, kind: Any, locate: Locate) -> list[Problem]:
    problems: list[Problem] = []
    alike: Counter[tuple[str | int, ...]] = Counter()
    seen: set[tuple[Location, tuple[str | int, ...]]] = set()
    for detail in _causes(error):
        path = [key for key in detail["loc"] if key != "[key]"]
        # One slip in a generated file or an anchor repeats for every host, and would hide the rest.
        cause = (detail["type"], *(path[2:] if path[:1] == ["hosts"] else path))
        alike[cause] += 1
        if alike[cause] > MAX_ALIKE or len(problems) >= MAX_PROBLEMS:
            continue
        if (at := locate(path), cause) not in seen:
            seen.add((at, cause))
            dotted, message = ".".join(map(quotable, path)), _explain(detail, kind)
            problems.append(Problem(at, f"{dotted}: {message}" if dotted else message))
    problems.sort(key=lambda problem: (problem.location.file, problem.location.line or 0))
    if more := alike.total() - len(problems):
        last_file = Location(problems[-1].location.file)
        problems.append(Problem(last_file, f"and {more} more like these"))
    return problems


def reworded(error: ValidationError, kind: type[Model], place: str) -> ValidationError:
    """pydantic's error for a call in a program, in the words that a fleet file would get."""
    details = [
        InitErrorDetails(
            type=PydanticCustomError(detail["type"], "{why}", {"why": _explain(detail, kind)}),
            loc=detail["loc"],
            input=detail["input"],
        )
        for detail in _causes(error)
    ]
    title = f"{kind.__name__} at {place}"
    return ValidationError.from_exception_data(title, details, hide_input=True)


def _causes(error: ValidationError) -> Iterator[ErrorDetails]:
    for detail in error.errors(include_url=False):
        # A list is also too short once its items were refused, and those have their own errors.
        if not (detail["type"] == "too_short" and detail["input"]):
            yield detail


def suggestion(word: str, choices: list[str]) -> str:
    """`; did you mean X?` where one of the choices is near, else nothing."""
    spellings = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word.lower(), spellings, n=1)
    return f"; did you mean {spellings[near[0]]!r}?" if near else ""


def _explain(detail: ErrorDetails, root: Any) -> str:
    kind, given, context = detail["type"], detail["input"], detail.get("ctx", {})
    if kind == "extra_forbidden":
        key = str(detail["loc"][-1])
        keys = _keys_at(root, detail["loc"][:-1])
        if key.partition(":")[0] in keys:
            return "needs a space after its colon"
        if _SECRET_KEY.search(key) and not difflib.get_close_matches(key, keys, cutoff=0.85):
            return "unknown key; a fleet file holds no secrets, only their names (`*_secret`)"
        return "unknown key" + (suggestion(key, keys) or f"; known here: {', '.join(keys)}")
    if kind == "missing":
        return "is required"
    if is_output(given):
        return _NO_OUTPUT
    if isinstance(given, str) and "Calling __str__ on an Output" in given:
        return "holds a Pulumi Output that was formatted as text; use `pulumi.Output.format`"
    if kind == "model_type" and isinstance(given, Model):
        return f"must be {context['class_name']}, not {type(given).__name__}"
    if kind == "string_pattern_mismatch":
        return f"must be {PATTERNS[context['pattern']]}"
    if kind == "literal_error" and detail["loc"] == ("version",):
        return "must be 1; a later format needs a later novapool"
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        word = given[:100] if isinstance(given, str) else ""
        return f"must be {context['expected']}{suggestion(word, choices)}"
    if kind == "too_short":
        return "must not be empty"
    if kind in _EXPECTED:
        return f"must be {_EXPECTED[kind]}"
    return str(context["error"]) if kind == "value_error" else detail["msg"].lower()


def _keys_at(root: Any, path: KeyPath) -> list[str]:
    model = next(models_in(root))
    skip = not (isinstance(root, type) and issubclass(root, Model))
    for key in path:
        if skip or not isinstance(key, str):
            skip = False
            continue
        annotation = model.model_fields[key].annotation
        model = next(models_in(annotation))
        skip = getattr(annotation, "__origin__", None) is dict
    return list(model.model_fields)


def models_in(annotation: Any) -> Iterator[type[Model]]:
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def models_below(root: type[Model]) -> list[type[Model]]:
    """`root` and every model that it can hold, each once."""
    found = [root]
    for model in found:
        for field in model.model_fields.values():
            found += [inner for inner in models_in(field.annotation) if inner not in found]
    return found
