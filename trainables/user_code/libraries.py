"""Classifies modules and files as built-in code, user code or installed libraries."""

import sysconfig
from importlib.machinery import ModuleSpec
from pathlib import Path

BUILTIN_PACKAGE = "trainables"
DRIVER_PACKAGES = ("sweep", "analysis", "search_spaces")
"""This project's other packages, which compute none of a job's numbers."""
ALWAYS_LIBRARIES = (
    *DRIVER_PACKAGES,
    *("torch", "torchvision", "timm", "ray", "numpy", "scipy", "sklearn", "pandas", "pydantic", "PIL"),
)
"""These count as libraries even in an editable install, because a process cannot import them twice."""

BUILTIN_DIRECTORY = Path(__file__).parents[1]
_PROJECT_DIRECTORIES = [BUILTIN_DIRECTORY.with_name(name) for name in (BUILTIN_PACKAGE, *DRIVER_PACKAGES)]
_STDLIB_DIRECTORY = sysconfig.get_path("stdlib")


def is_builtin_module(name: str) -> bool:
    """Return whether the dotted module `name` is `trainables` or one of its submodules."""
    return name.partition(".")[0] == BUILTIN_PACKAGE


def is_installed(path: str | Path) -> bool:
    """Return whether `path` is in the standard library or in a directory of installed packages."""
    path = Path(path)
    if "site-packages" in path.parts or "dist-packages" in path.parts:
        return True
    return path.is_relative_to(_STDLIB_DIRECTORY)


def is_user_file(path: str) -> bool:
    """Return whether `path` is a Python file outside this project and the installed libraries."""
    if not path.endswith(".py") or is_installed(path):
        return False
    return not any(Path(path).is_relative_to(directory) for directory in _PROJECT_DIRECTORIES)


def is_library(package: ModuleSpec) -> bool:
    """Return whether a top-level package or module is a library. `trainables` never is."""
    if package.name == BUILTIN_PACKAGE:
        return False
    return package.name in ALWAYS_LIBRARIES or all(is_installed(root) for root in list_package_roots(package))


def list_package_roots(package: ModuleSpec) -> list[Path]:
    """Return a package's directories or a module's file. A module compiled into Python has neither."""
    if package.submodule_search_locations:
        return [Path(directory) for directory in package.submodule_search_locations]
    return [Path(str(package.origin))] if package.has_location else []
