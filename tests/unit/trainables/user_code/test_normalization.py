"""The digest of built-in code ignores wording, and nothing that can change a number."""

import ast
import builtins
import re

import pytest

from trainables.registry import METHODS
from trainables.user_code import CodeClosure
from trainables.user_code.normalization import normalize_builtin_module
from trainables.user_code.syntax import summarize_module

PROSE = re.compile(r"[A-Za-z]{2}.* | .*[A-Za-z]{2}")
"""Identifies messages by their content, independently of the positions that normalization uses."""


@pytest.fixture(scope="module")
def sources():
    """The text of each module that a built-in job's key covers."""
    method_modules = {path.partition(":")[0] for paths in METHODS.values() for path in paths.values()}
    modules = CodeClosure("trainables.training.trainer", *method_modules).modules
    assert len(modules) > 40
    return {name: source.decode() for name, source in modules.items()}


def compute_digest(source):
    return summarize_module(source.encode(), "trainables", None, is_builtin=True).digest


def compute_template_digest(template, text):
    source = template.replace("$", text)
    ast.parse(source)  # A source with a syntax error would be hashed byte for byte.
    return compute_digest(source)


def find_nodes(tree, node_type):
    return [node for node in ast.walk(tree) if isinstance(node, node_type)]


def collect_descendants(roots):
    return {node for root in roots if root for node in ast.walk(root)}


def is_prose(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and bool(PROSE.search(node.value))


def reword_messages(tree):
    # `__str__` may form a key, as that of `Distortion` does.
    formatters = collect_descendants(
        node for node in find_nodes(tree, ast.FunctionDef) if node.name == "__str__"
    )
    for node in ast.walk(tree):
        if is_prose(node) and node not in formatters:
            node.value = f"Reworded: {node.value.upper()}"


def rename_locals(tree):
    global_names = set(vars(builtins)) | {alias.asname or alias.name for alias in find_nodes(tree, ast.alias)}
    methods = [node for cls in find_nodes(tree, ast.ClassDef) for node in cls.body]
    for function in (node for node in tree.body + methods if isinstance(node, ast.FunctionDef)):
        names = find_nodes(function, ast.Name)
        variables = {name.id for name in names if isinstance(name.ctx, ast.Store)} - global_names
        variables -= {parameter.arg for parameter in find_nodes(function, ast.arg)}
        for name in names:
            if name.id in variables:
                name.id = f"renamed_{name.id[::-1]}"


def change_annotations(tree):
    for function in find_nodes(tree, ast.FunctionDef):
        if function.returns:
            function.returns = ast.BinOp(function.returns, ast.BitOr(), ast.Constant(None))
        for parameter in function.args.args:
            parameter.annotation = parameter.annotation or ast.Name("object")


@pytest.mark.parametrize("edit", [reword_messages, rename_locals, change_annotations])
def test_rewording_changes_no_builtin_digest(sources, edit):
    edited_count = 0
    for module, source in sources.items():
        tree = ast.parse(source)
        original = ast.unparse(tree)
        edit(tree)
        edited = ast.unparse(tree)
        edited_count += edited != original
        assert compute_digest(edited) == compute_digest(source), module
    assert edited_count > len(sources) / 2


def list_computing_nodes(tree):
    """Return the nodes outside prose, annotations, `raise`, warnings and exception classes."""
    roots = find_nodes(tree, ast.Raise)
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef():
                roots.append(node.returns)
                roots += [variable.annotation for variable in find_nodes(node, ast.arg | ast.AnnAssign)]
            case (
                ast.Call(ast.Attribute(ast.Name("warnings"), "warn"))
                | ast.ClassDef(bases=[ast.Name("BadInput")])
            ):
                roots.append(node)
            case ast.Assign([ast.Name()], ast.JoinedStr() | ast.IfExp() as value):
                if any(is_prose(part) for part in ast.walk(value)):
                    roots.append(value)
            case ast.If(ast.UnaryOp(ast.Not(), ast.Name("TYPE_CHECKING"))):
                roots.append(node.test)
    excluded = collect_descendants(roots)
    return [node for node in ast.walk(tree) if node not in excluded and not is_prose(node)]


def test_normalization_keeps_every_constant_operator_and_call_outside_messages(sources):
    for module, source in sources.items():
        tree = ast.parse(source)
        expected = [node for node in list_computing_nodes(tree) if isinstance(node, ast.expr)]
        normalize_builtin_module(tree)
        remaining = set(ast.walk(tree))
        # A conditional result of `why_unsuited` is rebuilt around the same condition.
        lost = [
            node for node in expected if node not in remaining and not isinstance(node, ast.IfExp | ast.Name)
        ]
        assert not [ast.unparse(node) for node in lost], module


def change_number(node):
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        node.value += 1
        return True
    return False


def change_operator(node):
    if isinstance(node, ast.BinOp):
        node.op = ast.Sub() if isinstance(node.op, ast.Add) else ast.Add()
        return True
    return False


def change_called_function(node):
    if isinstance(node, ast.Call):
        node.func = ast.Name("other_function")
        return True
    return False


@pytest.mark.parametrize("mutate", [change_number, change_operator, change_called_function])
def test_numeric_edit_changes_each_builtin_digest(sources, mutate):
    mutated_count = 0
    for module, source in sources.items():
        tree = ast.parse(source)
        if any(mutate(node) for node in reversed(list_computing_nodes(tree))):
            mutated_count += 1
            assert compute_digest(ast.unparse(tree)) != compute_digest(source), module
    assert mutated_count > len(sources) / 2


@pytest.mark.parametrize(
    ("template", "first", "second"),
    [
        ("def f(x): raise ValueError($)", "'bad'", "f'bad {x}: ' + ', '.join(x)"),
        ("def f(x): assert x$", "", ", 'x is empty'"),
        ("def f(x): logger.info($)", "'step'", "'at step %d', x"),
        ("def f(x): warnings.warn($)", "'old'", "f'{x} is old', stacklevel=2"),
        ("def f(x):\n    hint = $\n    text = f'{hint}.'\n    raise ValueError(text)", "'a'", "'b'"),
        ("class E(ValueError):\n    def __str__(self): return $", "'a'", "'b'"),
        ("lr = setting(0.1, $, gt=0)", "'rate'", "description='learning rate'"),
        ("def why_unsuited(self): return None if self.ok else $", "'no'", "f'{self.name} cannot'"),
        ("$\n    return x", "def f(x):", "from torch import Tensor\ndef f(x: Tensor) -> Tensor:"),
        ("def f():\n    y$ = 1", "", ": int"),
        ("def f(x):\n    y = 1\n    return $, y", "[y for y in x]", "[z for z in x]"),
        ("def f():\n    try: g()\n    except OSError as $", "e: return e", "error: return error"),
    ],
)
def test_equivalent_sources_have_one_digest(template, first, second):
    assert compute_template_digest(template, first) == compute_template_digest(template, second)


@pytest.mark.parametrize(
    ("template", "first", "second"),
    [
        ("def f(x): return einsum($, x)", "'i j -> j i'", "'i j -> i j'"),
        ("def f(x): return {$: x}", "'mean teacher'", "'student'"),
        ("def f(x):\n    key = $\n    return x[key]", "f'{x} train'", "f'{x} test'"),
        ("def f(x):\n    key = $\n    logger.info(key)\n    return lambda: x[key]", "'a'", "'b'"),
        ("def f(x):\n    self.mode = $", "'a'", "'b'"),
        ("def f(x):\n    global mode\n    mode = $", "'a'", "'b'"),
        ("def f(x): logger.info(f'noise {$}')", "x", "torch.rand(1)"),
        ("def f(x): metrics.error($)", "'mse'", "'mae'"),
        ("def f(x): raise $('text')", "KeyError", "StopIteration"),
        ("def f(x): raise StopIteration($)", "x", "2 * x"),
        ("def f(x): assert $, 'text'", "x.pop()", "x"),
        ("class Weighted(SquaredError):\n    weight = $", "1", "2"),
        ("mode = setting($, 'help')", "'rising'", "'falling'"),
        ("mode = setting('a', 'help', $)", "['a']", "['a', 'b']"),
        ("class Settings:\n    steps: $ = 1", "int", "float"),
        ("@validate_call\ndef f(x: $): return x", "int", "float"),
        ("def why_unsuited(self): return 'no' if self.kind == $ else None", "'a'", "'b'"),
        ("def why_unsuited(self): return $", "'no'", "''"),
        ("def f($): return a - b", "a, b", "b, a"),
        ("def f():\n    a, b = g()\n    return $", "a - b", "b - a"),
        ("def f():\n    $ = g()\n    return lambda a=a: a", "a, b", "b, a"),
        ("def f(x): return $", "[a for a in x], a", "[b for b in x], b"),
        ("def f(): return $", "[a for a in a]", "[b for b in b]"),
        ("def f():\n    $ = 1\n    return locals()", "a", "b"),
        ("from $ import Exported", "a", "b"),
    ],
)
def test_sources_that_compute_differently_have_different_digests(template, first, second):
    assert compute_template_digest(template, first) != compute_template_digest(template, second)
