"""Selects the top-level statements that a definition needs, so that methods can share a module."""

import ast
from collections.abc import Iterable

DYNAMIC_LOOKUPS = {"globals", "vars", "eval", "exec", "sys.modules", "__subclasses__"}
"""With one of these, code can use a definition without naming it, so the whole module is reachable."""


def select_reachable_statements(body: list[ast.stmt], names: frozenset[str]) -> list[ast.stmt]:
    """Return `body` without the definitions and imports that are unreachable from `names`.

    A statement that may have a side effect is always reachable.
    """
    statements = [part for statement in body for part in _split_import(statement)]
    all_references = _collect_references(statements)
    defined_names = [_get_defined_name(statement, all_references) for statement in statements]
    reachable_names = set(names)
    while True:
        reachable = [
            statement
            for statement, name in zip(statements, defined_names, strict=True)
            if name is None or name in reachable_names
        ]
        references = _collect_references(reachable)
        if references <= reachable_names:
            return statements if reachable_names & DYNAMIC_LOOKUPS else reachable
        reachable_names |= references


def _split_import(statement: ast.stmt) -> list[ast.stmt]:
    """Return one statement for each name that an import binds."""
    match statement:
        case ast.Import(aliases):
            return [ast.Import([alias]) for alias in aliases]
        case ast.ImportFrom(module, aliases, level):
            return [ast.ImportFrom(module, [alias], level) for alias in aliases]
    return [statement]


def _get_defined_name(statement: ast.stmt, references: set[str]) -> str | None:
    """Return the name that `statement` binds, or None if it may have another effect."""
    match statement:
        case ast.ClassDef(name=name, decorator_list=[]) | ast.FunctionDef(name=name, decorator_list=[]):
            return name
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            return None if any(isinstance(node, ast.Call) for node in ast.walk(value)) else name
        case ast.Import([alias]) | ast.ImportFrom(_, [alias]):
            name = alias.asname or alias.name.partition(".")[0]
            return name if name in references else None  # An unused import exists for its side effect.
    return None


def _collect_references(statements: Iterable[ast.stmt]) -> set[str]:
    """Return the names in `statements`, and their strings, since a string may name a definition."""
    references = set()
    for statement in statements:
        for node in ast.walk(statement):
            match node:
                case ast.Name(name) | ast.Constant(str(name)) | ast.Attribute(_, "__subclasses__" as name):
                    references.add(name)
                case ast.Attribute(ast.Name("sys"), name):
                    references.add(f"sys.{name}")
    return references
