"""No finding can come from a rule that the catalogue, and so the manual, lacks."""

import ast

from novapool.rules.catalogue import rules
from tests.fleets import ROOT

PACKAGE = ROOT / "components" / "novapool"
SOURCES = {
    path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
}


def name_of(call):
    return getattr(call.func, "id", None)


def calls(tree, name):
    called = (ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call))
    return any(function.rpartition(".")[2] == name for function in called)


def test_only_a_rule_makes_a_finding():
    assert [file for file, tree in SOURCES.items() if calls(tree, "Finding")] == ["rules/model.py"]


def test_no_function_makes_up_a_rule():
    files = {
        file
        for file, tree in SOURCES.items()
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef | ast.Lambda) and calls(function, "Rule")
    }
    assert files == {"rules/model.py"}


def test_the_catalogue_has_every_rule_that_the_source_declares():
    declared = {
        node.args[0].value
        for tree in SOURCES.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and name_of(node) in ("Rule", "rule", "firm_rule")
        if isinstance(node.args[0], ast.Constant)
    }
    assert {"cpu-startup", "host-down", "api"} <= declared <= {rule.id for rule in rules()}
