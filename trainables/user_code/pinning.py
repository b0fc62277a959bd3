"""An import hook that compiles modules from given source text, so that a job runs the code in its key.

An ordinary import may run other code: a file can be edited during a run, a notebook can hold an earlier
import, and cached bytecode misses an edit that changes neither the file's size nor its mtime in seconds.
A pinned module keeps its real `__file__`, so tracebacks and paths relative to it are unaffected.
"""

import sys
import time
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

import psutil

from search_spaces.errors import BadInput
from search_spaces.text import format_list
from trainables.user_code.libraries import is_builtin_module

ModuleSources = dict[str, bytes]
"""Source text, by module name."""

_IMPORT_TIME = time.time()


class _PinnedLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self.source = source

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.source, self.path, "exec", dont_inherit=True)


class _PinnedFinder:
    def __init__(self) -> None:
        self.sources: ModuleSources = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # `importlib.reload` passes `target`, and must read the file's current text.
        if name not in self.sources or target:
            return None
        spec = find_module_spec(name, path)
        if spec:
            spec.loader = _PinnedLoader(name, str(spec.origin), self.sources[name])
        return spec


_finder = _PinnedFinder()


def find_module_spec(name: str, search_path: Sequence[str] | None = None) -> ModuleSpec | None:
    """Locate a module as an import would, but without running its parent packages or reading `sys.modules`.

    Args:
        name: The module's dotted name.
        search_path: The directories of its parent package, or None for a top-level module.
    """
    for finder in sys.meta_path:
        if finder is not _finder and (spec := finder.find_spec(name, search_path)):
            return spec
    return None


def pin_modules(sources: ModuleSources) -> None:
    """Make later imports of these modules use `sources`, and evict user modules that ran other text."""
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _finder.sources |= sources
    imported = [name for name in _finder.sources if name in sys.modules and not is_builtin_module(name)]
    if any(_get_imported_source(sys.modules[name]) != sources[name] for name in imported if name in sources):
        # An unedited module may hold objects of the stale one, so all of them are evicted.
        for name in imported:
            del sys.modules[name]


def check_builtin_modules_unedited(names: Iterable[str]) -> None:
    """Check that this process can run the current text of the built-in modules among `names`.

    Built-in modules cannot be evicted, so a job in this process would run old code under the new code's key.

    Raises:
        BadInput: If one of them is imported, and its file was written after `trainables` was loaded.
    """
    edited = []
    for name in sorted(set(names)):
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and is_builtin_module(name) and Path(file).stat().st_ctime > _IMPORT_TIME:
            edited.append(name)
    if edited:
        raise BadInput(
            f"{format_list(edited)} changed after this process imported it; "
            "restart Python, or train with the Ray executor"
        )


def is_pinned(module: str) -> bool:
    """Return whether an import of `module` uses text that was passed to `pin_modules`."""
    return module in _finder.sources


def unpin_modules() -> None:
    """Make later imports read the modules' files again."""
    _finder.sources.clear()


def _get_imported_source(module: ModuleType) -> bytes | None:
    """Return the text that `module` ran if it was pinned or its file predates this process, else None."""
    loader = getattr(module, "__loader__", None)
    if isinstance(loader, _PinnedLoader):
        return loader.source
    file = Path(getattr(module, "__file__", None) or "")
    if file.is_file() and file.stat().st_ctime < psutil.Process().create_time():
        return file.read_bytes()
    return None
