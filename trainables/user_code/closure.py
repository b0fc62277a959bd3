"""The transitive closure of an import path's imports, within built-in and user code."""

from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from itertools import accumulate
from pathlib import Path

from trainables.user_code.libraries import ALWAYS_LIBRARIES, is_builtin_module, is_library, list_package_roots
from trainables.user_code.pinning import ModuleSources, find_module_spec
from trainables.user_code.syntax import compute_digest, summarize_module

INFRASTRUCTURE_PACKAGES = ("trainables.execution", "trainables.user_code")
"""They load and host a job's code and compute none of its numbers, so no closure includes them."""


class CodeClosure:
    """The built-in and user modules that some import paths run, found without importing them.

    An imported library is listed but not hashed. If a path is itself in an installed package, all of that
    package's Python files are hashed, byte for byte.

    Args:
        *paths: Each is `module`, or `module:name` for one definition and what it uses.

    Attributes:
        modules: The source text of each module.
        digests: The digest of each module's relevant code, and of each installed package that a path is in.
        user_roots: The user's top-level modules and packages, which remote workers must receive.
        libraries: The installed top-level packages that the user's modules import.
    """

    def __init__(self, *paths: str) -> None:
        self.modules: ModuleSources = {}
        self.digests: dict[str, str] = {}
        self.user_roots: set[Path] = set()
        self.libraries: set[str] = set()
        self._included_names: dict[str, frozenset[str] | None] = {}
        self._specs: dict[str, ModuleSpec | None] = {}
        for path in paths:
            module, _, attribute = path.partition(":")
            names = frozenset([attribute.partition(".")[0]]) if attribute else None
            self._add_import(module, names)
            self._add_installed_package(module.partition(".")[0])

    @property
    def digest(self) -> str:
        """One digest of all of `digests`."""
        return compute_digest(repr(sorted(self.digests.items())).encode())

    def _add_import(self, module: str, names: frozenset[str] | None = None) -> None:
        """Add the definitions `names` of `module`, or all if None, and its parent packages."""
        if ".".join(module.split(".")[:2]) in INFRASTRUCTURE_PACKAGES:
            return
        for spec in self._iterate_specs(module):
            if "." not in spec.name and is_library(spec):
                self.libraries.add(spec.name)
                return
            self._add_module(spec, names if spec.name == module else None)

    def _add_module(self, spec: ModuleSpec, names: frozenset[str] | None) -> None:
        if spec.name in self._included_names:
            included = self._included_names[spec.name]
            if included is None or (names is not None and names <= included):
                return
            if names is not None:
                names |= included
        self._included_names[spec.name] = names

        is_builtin = is_builtin_module(spec.name)
        if "." not in spec.name and not is_builtin:
            self.user_roots.update(list_package_roots(spec))
        if not spec.has_location:  # A namespace package has no code.
            return
        file = Path(str(spec.origin))
        source = file.read_bytes()
        if file.suffix == ".py":
            self.modules[spec.name] = source
        summary = summarize_module(source, spec.parent, names, is_builtin=is_builtin)
        self.digests[spec.name] = summary.digest
        for module in summary.imports:
            if not is_builtin or is_builtin_module(module):
                self._add_import(module)

    def _add_installed_package(self, package: str) -> None:
        spec = find_module_spec(package) if package and package not in ALWAYS_LIBRARIES else None
        if spec is None or not is_library(spec):
            return
        roots = list_package_roots(spec)
        files = [file for root in roots for file in sorted(root.rglob("*.py")) or [root]]
        self.digests[package] = compute_digest(b"".join(file.read_bytes() for file in files))
        self.user_roots.update(roots)

    def _iterate_specs(self, module: str) -> Iterator[ModuleSpec]:
        """For `a.b.c`, yield the specs of `a`, `a.b` and `a.b.c`, up to the first that is not a module."""
        search_path = None
        for name in accumulate(module.split("."), "{}.{}".format):
            if name not in self._specs:
                self._specs[name] = find_module_spec(name, search_path) if name else None
            spec = self._specs[name]
            if spec is None:
                return
            yield spec
            if not spec.submodule_search_locations:
                return
            search_path = list(spec.submodule_search_locations)
