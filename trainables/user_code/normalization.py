"""Removes from a built-in module's syntax tree what cannot change a job's numbers, before it is hashed.

Four things are removed:

- Messages: the text in `raise`, `assert`, logging and `warnings.warn`, the body of an exception class, the
  description of a `setting`, the text that `why_unsuited` returns, and a local variable of text that only
  messages read. A string is a message because of its position, never because of its content.
- The annotations of functions and their variables. Those of class attributes stay: pydantic reads them.
- The imports that only messages and annotations use.
- The names of local variables. The names of parameters stay, since callers may pass them as keywords.

The result is only hashed, and need not be valid Python.
"""

import ast
import builtins
from collections.abc import Iterable, Iterator

from trainables.user_code.scopes import has_dynamic_scope, iterate_scope, rename_locals

LOGGERS = ("logger", "logging", "warnings")
LOG_FUNCTIONS = ("debug", "info", "warning", "warn", "error", "exception", "critical")
EXCEPTION_CLASSES = {"BadInput"} | {
    name for name, value in vars(builtins).items() if isinstance(value, type) and issubclass(value, Exception)
}
ANNOTATION_READERS = ("validate_call", "computed_field", "register", "script")
"""Decorators whose behavior depends on the function's annotations."""


def normalize_builtin_module(tree: ast.Module) -> None:
    """Remove messages, function annotations and the names of local variables from `tree`, in place."""
    names_before = _collect_loaded_names(tree)
    for node in ast.walk(tree):
        _remove_message(node)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            _AnnotationRemover().visit(node)
            _remove_message_variables(node)
    _remove_imports(tree, names_before - _collect_loaded_names(tree))
    rename_locals(tree)


def _remove_message(node: ast.AST) -> None:
    match node:
        case ast.Raise(exc=ast.Call() as call):
            call.args = [argument for argument in call.args if not _is_text(argument)]
        case ast.Assert():
            node.msg = None
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(owner), function)) as call):
            if owner in LOGGERS and function in LOG_FUNCTIONS:
                call.args, call.keywords = list(_iterate_side_effects([*call.args, *call.keywords])), []
        case ast.Call(ast.Name("setting")):
            del node.args[1:2]
            node.keywords = [keyword for keyword in node.keywords if keyword.arg != "description"]
        case ast.ClassDef(bases=[ast.Name(base)]) if base in EXCEPTION_CLASSES:
            node.body = []
        case ast.FunctionDef(name="why_unsuited"):
            for statement in iterate_scope(node.body):
                if isinstance(statement, ast.Return) and statement.value:
                    statement.value = _mask_reason(statement.value)


def _is_text(node: ast.expr) -> bool:
    """Return whether `node` is a non-empty string literal, or an expression that formats one."""
    match node:
        case ast.Constant(str(text)):
            return bool(text)
        case ast.JoinedStr() | ast.Call(ast.Attribute(ast.Constant(str()), "format" | "join")):
            return True
        case ast.BinOp(left, ast.Add() | ast.Mod(), right) | ast.IfExp(_, left, right):
            return _is_text(left) or _is_text(right)
    return False


def _mask_reason(node: ast.expr) -> ast.expr:
    """Replace the text in a result of `why_unsuited`, and keep the conditions that select it."""
    if isinstance(node, ast.IfExp):
        return ast.IfExp(node.test, _mask_reason(node.body), _mask_reason(node.orelse))
    return ast.Constant("reason") if _is_text(node) else node


def _iterate_side_effects(nodes: Iterable[ast.AST]) -> Iterator[ast.expr]:
    """Yield a message's calls and assignments. A call may, for example, advance a random generator."""
    for node in nodes:
        if isinstance(node, ast.Call | ast.NamedExpr) and not _is_text(node):
            yield node
        else:
            yield from _iterate_side_effects(ast.iter_child_nodes(node))


def _remove_message_variables(function: ast.FunctionDef) -> None:
    """Reduce to its side effects the text assigned to a variable that is never read, or only raised."""
    if has_dynamic_scope(function):
        return
    while True:
        raised = {
            argument
            for node in ast.walk(function)
            if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call)
            for argument in node.exc.args
        }
        read_names = _collect_loaded_names(function, excluded=raised)
        assignments = [
            node
            for node in iterate_scope(function.body)
            if isinstance(node, ast.Assign | ast.AugAssign)
            and _is_text(node.value)
            and all(isinstance(name, ast.Name) and name.id not in read_names for name in _get_targets(node))
        ]
        if not assignments:
            return
        for assignment in assignments:
            assignment.value = ast.Tuple(list(_iterate_side_effects([assignment.value])), ast.Load())


def _get_targets(assignment: ast.Assign | ast.AugAssign) -> list[ast.expr]:
    return assignment.targets if isinstance(assignment, ast.Assign) else [assignment.target]


class _AnnotationRemover(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        decorators = " ".join(ast.unparse(decorator) for decorator in node.decorator_list)
        if any(reader in decorators for reader in ANNOTATION_READERS):
            return node
        node.returns = None
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return ast.copy_location(ast.Assign([node.target], node.value), node) if node.value else None


def _remove_imports(tree: ast.Module, names: set[str]) -> None:
    """Remove the top-level imports that bind `names`."""
    for statement in list(tree.body):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            statement.names = [
                alias for alias in statement.names if (alias.asname or alias.name) not in names
            ]
            if not statement.names:
                tree.body.remove(statement)


def _collect_loaded_names(tree: ast.AST, excluded: Iterable[ast.AST] = ()) -> set[str]:
    nodes = set(ast.walk(tree)).difference(excluded)
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
