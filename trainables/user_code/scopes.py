"""Python's scoping rules on a syntax tree, and canonical names for local variables."""

import ast
from collections.abc import Iterable, Iterator

Function = ast.FunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def rename_locals(tree: ast.Module) -> None:
    """Name each local variable in `tree` by its scope's depth and the order of its first assignment."""
    _rename_variables(tree, aliases={}, depth=0)


def _rename_variables(node: ast.AST, aliases: dict[str, str], depth: int) -> None:
    if isinstance(node, ast.Name):
        node.id = aliases.get(node.id, node.id)
    elif isinstance(node, ast.ExceptHandler) and node.name:
        node.name = aliases.get(node.name, node.name)
    if not isinstance(node, Function | Comprehension):
        for child in ast.iter_child_nodes(node):
            _rename_variables(child, aliases, depth)
        return
    if depth == 0 and has_dynamic_scope(node):
        return

    outer_nodes, inner_nodes = _split_scope(node)
    variables, fixed_names = _list_bindings(node, inner_nodes)
    inner_aliases = aliases | {name: f"<{depth}.{index}>" for index, name in enumerate(variables)}
    inner_aliases |= {name: name for name in fixed_names}
    for child in outer_nodes:
        _rename_variables(child, aliases, depth)
    for child in inner_nodes:
        _rename_variables(child, inner_aliases, depth + 1)


def has_dynamic_scope(scope: ast.AST) -> bool:
    """Return whether `scope` binds or reads variables in a way that this module does not analyze."""
    for node in ast.walk(scope):
        match node:
            case ast.Global() | ast.Nonlocal() | ast.ClassDef() | ast.AsyncFunctionDef():
                return True
            case ast.Name("locals" | "eval" | "exec") | ast.Call(ast.Name("vars"), []):
                return True
    return False


def _split_scope(scope: Function | Comprehension) -> tuple[list[ast.AST], list[ast.AST]]:
    """Return the parts of `scope` that are evaluated in the enclosing scope, and its other parts."""
    if isinstance(scope, Function):
        parts = list(ast.iter_child_nodes(scope))
        body: list[ast.AST] = [scope.body] if isinstance(scope, ast.Lambda) else [*scope.body]
        return [part for part in parts if part not in body], body
    first = scope.generators[0]
    other_parts = [part for part in ast.iter_child_nodes(scope) if part is not first]
    return [first.iter], [first.target, *first.ifs, *other_parts]


def _list_bindings(scope: Function | Comprehension, body: list[ast.AST]) -> tuple[list[str], set[str]]:
    """Return the variables of `scope` in order, and the names that it binds and that cannot be renamed."""
    if isinstance(scope, Function):
        nodes = iterate_scope([scope.args, *body])
    else:
        nodes = iterate_scope(generator.target for generator in scope.generators)
    variables, fixed_names = [], set()
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store()) | ast.ExceptHandler(name=str(name)):
                variables.append(name)
            case ast.arg(name) | ast.FunctionDef(name=name) | ast.MatchMapping(rest=str(name)):
                fixed_names.add(name)
            case ast.MatchAs(name=str(name)) | ast.MatchStar(str(name)):
                fixed_names.add(name)
            case ast.alias():
                fixed_names.add(node.asname or node.name.partition(".")[0])
    return list(dict.fromkeys(variables)), fixed_names


def iterate_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield `nodes` and their descendants in order, without entering nested functions or comprehensions."""
    for node in nodes:
        yield node
        if not isinstance(node, Function | Comprehension):
            yield from iterate_scope(ast.iter_child_nodes(node))
