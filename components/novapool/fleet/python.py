"""A fleet that is declared in Python, as a document: its data, and the line of each value."""

import ast
import importlib
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from novapool.fleet.document import Document, KeyPath, read_text
from novapool.fleet.errors import FleetError, Location, Problem
from novapool.fleet.model import REFUSED, CallSite, Model, Refusal, as_data, given_values
from novapool.fleet.schema import FleetSpec
from novapool.fleet.validation import problems_in, validate

_MODULE = "__fleet__"
_REMEDY = "write `fleet = FleetSpec(...)` at the top level, with `from novapool import FleetSpec`"

_Keys = tuple[str | int, ...]
_Span = tuple[int | None, ...]


@dataclass(frozen=True)
class Declaration(Document):
    """`file` holds the outermost call. Its parts may come from other files."""

    places: Mapping[_Keys, Location] = field(default_factory=dict)

    def locate(self, path: KeyPath) -> Location:
        starts = (tuple(path[:length]) for length in range(len(path), -1, -1))
        return next(self.places[start] for start in starts if start in self.places)


def declaration_of(model: Model, file: str = "<fleet>") -> Declaration:
    """`file` is the place of a model that no call made, such as one from `model_validate`."""
    places = {(): Location(file), **dict(_Locator().places(model, (), None, file))}
    return Declaration(places[()].file, as_data(model), places=places)


def run_file(path: Path) -> dict[str, Any]:
    """The names that a user's file defines. Raises FleetError if it fails."""
    text, module = read_text(path), ModuleType(_MODULE)
    module.__file__ = str(path.absolute())
    try:
        # Standard output is the command's, and may be JSON.
        with _own_imports(module, path), redirect_stdout(sys.stderr):
            exec(compile(text, str(path), "exec", dont_inherit=True), vars(module))
    except FleetError:
        raise
    except (Exception, SystemExit) as error:
        raise FleetError([failure_in(str(path), error)]) from None
    return vars(module)


def read_python(path: Path) -> Declaration:
    """Run a file for its `fleet`. Raises FleetError if it fails or defines no valid one."""
    file = str(path)
    refused: list[Refusal] = []
    token = REFUSED.set(refused)
    try:
        names = run_file(path)
    except FleetError as error:
        raise FleetError([*_problems(refused), *error.problems]) from None
    finally:
        REFUSED.reset(token)
    if not isinstance(fleet := names.get("fleet"), FleetSpec):
        fault = "defines no `fleet`"
        if "fleet" in names:
            fault = f"`fleet` must be a FleetSpec, not {type(fleet).__name__}"
        raise FleetError([*_problems(refused), Problem(Location(file), f"{fault}; {_REMEDY}")])
    declaration = declaration_of(fleet, file)
    if refused:
        # This finds every problem, under its full key. It passes if the fleet has no use for the
        # model that was refused.
        validate(FleetSpec, declaration.data, declaration.locate)
        raise FleetError(_problems(refused))
    return declaration


def _problems(refused: list[Refusal]) -> Iterator[Problem]:
    for model, error in refused:
        yield from problems_in(error, type(model), declaration_of(model).locate)


def failure_in(file: str, error: BaseException) -> Problem:
    """At the last line of the user's own code. Source lines may hold secrets, so none is shown."""
    if isinstance(error, SyntaxError):
        at = Location(error.filename or file, error.lineno)
        return Problem(at, f"not valid Python: {error.msg}")
    at = Location(file)
    for frame, line in traceback.walk_tb(error.__traceback__):
        name = frame.f_code.co_filename
        if name == file or not (name.startswith("<") or _is_installed(name)):
            at = Location(name, line)
    said = f": {error}" if str(error) else ""
    return Problem(at, f"raised {type(error).__name__}{said}")


@contextmanager
def _own_imports(module: ModuleType, path: Path) -> Iterator[None]:
    """Lets the file import from its folder and from its Pulumi project's, under any command.

    Those modules are then forgotten, since `impact` goes on to another revision of them.
    """
    folder = path.resolve().parent
    projects = [parent for parent in folder.parents if (parent / "Pulumi.yaml").is_file()]
    search, known, no_bytecode = sys.path[:], set(sys.modules), sys.dont_write_bytecode
    sys.path[:0] = map(str, [folder, *projects[:1]])
    sys.modules[_MODULE], sys.dont_write_bytecode = module, True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for name in [name for name in sys.modules.keys() - known if _is_users(sys.modules[name])]:
            del sys.modules[name]
        sys.modules.pop(_MODULE, None)
        sys.path[:], sys.dont_write_bytecode = search, no_bytecode


def _is_users(module: object) -> bool:
    names: dict[str, Any] = getattr(module, "__dict__", {})
    places = [names["__file__"]] if names.get("__file__") else names.get("__path__", ())
    return not all(map(_is_installed, places))


def _is_installed(file: str) -> bool:
    path, folders = Path(file), (Path(__file__).parents[1], Path(sysconfig.get_path("stdlib")))
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or any(map(path.is_relative_to, folders))


class _Locator:
    """Finds the calls that made models in their files, each of which is parsed once."""

    def __init__(self) -> None:
        self._spans: dict[int, list[_Span]] = {}
        self._calls_in = cache(_calls_in)

    def places(
        self, value: Any, path: _Keys, node: ast.AST | None, file: str
    ) -> Iterator[tuple[_Keys, Location]]:
        """Of `value` and all within it. `node` is the expression that `file` has for it."""
        if isinstance(value, Model) and (site := value.call_site()):
            file = site.code.co_filename
            line, node = self._find(site)
            yield path, Location(file, line)
        parts: Mapping[Any, Any] = {}
        if isinstance(value, Model | dict):
            parts = given_values(value) if isinstance(value, Model) else value
        elif isinstance(value, list | tuple):
            parts = dict(enumerate(value))
        written = _written_in(node)
        for key, part in parts.items():
            line, inner = written.get(key, (None, None))
            if line:
                yield (*path, key), Location(file, line)
            yield from self.places(part, (*path, key), inner, file)

    def _find(self, site: CallSite) -> tuple[int | None, ast.Call | None]:
        code = site.code
        if id(code) not in self._spans:
            self._spans[id(code)] = list(code.co_positions())
        span = self._spans[id(code)][site.offset // 2]  # An instruction has two bytes.
        return span[0], self._calls_in(code.co_filename).get(span)


def _calls_in(file: str) -> dict[_Span, ast.Call]:
    # Without the source, each value gets the first line of its call.
    with suppress(FleetError, SyntaxError, ValueError):
        return {
            (node.lineno, node.end_lineno, node.col_offset, node.end_col_offset): node
            for node in ast.walk(ast.parse(read_text(Path(file))))
            if isinstance(node, ast.Call)
        }
    return {}


def _written_in(node: ast.AST | None) -> dict[Any, tuple[int, ast.expr]]:
    """The line and the expression of each keyword, key or item that is spelt out."""
    if isinstance(node, ast.Call):
        return {keyword.arg: (keyword.lineno, keyword.value) for keyword in node.keywords}
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {k.value: (k.lineno, value) for k, value in pairs if isinstance(k, ast.Constant)}
    if isinstance(node, ast.List | ast.Tuple) and ast.Starred not in map(type, node.elts):
        return {index: (item.lineno, item) for index, item in enumerate(node.elts)}
    return {}
