"""Static analysis of one module: the digest of the code that can run, and the modules that it imports."""

import ast
import hashlib
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import resolve_name
from typing import NamedTuple

from trainables.user_code.normalization import normalize_builtin_module
from trainables.user_code.tree_shaking import select_reachable_statements

FALSE_ON_IMPORT = ("TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'")
"""Conditions that are false in an imported module."""


class ModuleSummary(NamedTuple):
    """The digest of a module's code, and the dotted names that this code imports."""

    digest: str
    imports: frozenset[str]


def compute_digest(content: bytes) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of `content`."""
    return hashlib.sha256(content).hexdigest()[:16]


@lru_cache(1024)
def summarize_module(
    source: bytes, package: str, names: frozenset[str] | None, *, is_builtin: bool
) -> ModuleSummary:
    """Hash a module, ignoring its comments, docstrings and formatting, and list its imports.

    Exported models store the digests of user modules, so a change to how those are computed makes
    `sweep predict` report an edit that nobody made.

    Args:
        source: The module's text. If it does not parse, its bytes are hashed; importing it reports the error.
        package: The package that its relative imports start from.
        names: Include only these top-level definitions and what they use. None includes the whole module.
        is_builtin: Whether to also ignore what `normalize_builtin_module` removes.
    """
    try:
        tree = _DeadCodeRemover().visit(ast.parse(source))
    except (SyntaxError, ValueError):
        return ModuleSummary(compute_digest(source), frozenset())
    if names is not None:
        tree.body = select_reachable_statements(tree.body, names)
    # Imports are listed first: a class that only an annotation names still has its methods called.
    imports = frozenset(_iterate_imports(tree, package))
    if is_builtin:
        normalize_builtin_module(tree)
    return ModuleSummary(compute_digest(ast.unparse(tree).encode()), imports)


class _DeadCodeRemover(ast.NodeTransformer):
    """Removes docstrings, `pass`, and the branches of `FALSE_ON_IMPORT`."""

    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        return node.orelse if ast.unparse(node.test) in FALSE_ON_IMPORT else node


def _iterate_imports(tree: ast.Module, package: str) -> Iterator[str]:
    """Yield the imports at any depth. `from a import b` yields `a.b`, which need not be a module."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module, aliases, level) if package or not level:
                base = resolve_name("." * level + (module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in aliases)
            case ast.Call(
                ast.Name("import_module") | ast.Attribute(_, "import_module"), [ast.Constant(str(name)), *_]
            ):
                yield resolve_name(name, package) if package else name
