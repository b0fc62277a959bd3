"""Loads a user's method, backbone or score from its import path."""

import importlib
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput
from trainables.user_code.closure import CodeClosure
from trainables.user_code.errors import describe_error
from trainables.user_code.pinning import pin_modules, unpin_modules


@contextmanager
def extend_import_path(*directories: Path) -> Iterator[None]:
    """Append `directories` to `sys.path`. On exit, remove them and unpin all modules."""
    added = [entry for entry in dict.fromkeys(map(str, directories)) if entry not in sys.path]
    sys.path += added
    try:
        yield
    finally:
        sys.path[:] = [entry for entry in sys.path if entry not in added]
        unpin_modules()


def load_object(path: str, category: str) -> Any:
    """Import an object from the current text of its files, even if this process has an earlier import.

    Args:
        path: An import path of the form `package.module:name`.
        category: What the object is, such as "method", for error messages.

    Raises:
        BadInput: If `path` is in `__main__` or cannot be imported.
    """
    if path.startswith(("__main__:", "__main__.")):
        raise BadInput(f"a {category} must be in a module that workers can import, not in the running script")
    importlib.invalidate_caches()
    module = path.partition(":")[0]
    pin_modules(CodeClosure(module).modules)
    return resolve_object(path, category)


def resolve_object(path: str, category: str) -> Any:
    """Like `load_object`, but use the modules that are already imported or pinned."""
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:
        raise BadInput(f"cannot import the {category} {path}: {describe_error(error)}") from error
