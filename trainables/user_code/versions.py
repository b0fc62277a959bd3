"""The versions of the libraries that determine a job's numbers."""

import sys
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import metadata

from trainables.user_code.libraries import DRIVER_PACKAGES

VERSION_SUFFIX = " version"
"""Distinguishes a library's entry from a module's in a mapping of code digests."""
TRAINING_DISTRIBUTIONS = ("torch", "numpy", "scipy", "scikit-learn")
IGNORED_PACKAGES = (*DRIVER_PACKAGES, "ray", "pydantic")
"""These compute none of a job's numbers."""


def get_library_versions(packages: Iterable[str] = ()) -> dict[str, str]:
    """Return the versions of the training libraries and of the distributions that provide `packages`.

    Args:
        packages: Top-level import names. Those of the standard library are ignored.

    Returns:
        A mapping such as `{"torch version": "2.9.1"}`. A local build tag (`+cpu`, `+cu130`) is dropped, so
        that a run can resume on other hardware.
    """
    distributions = set(TRAINING_DISTRIBUTIONS)
    for package in set(packages) - {*TRAINING_DISTRIBUTIONS, *IGNORED_PACKAGES, *sys.stdlib_module_names}:
        distributions.update(_index_distributions().get(package, ()))
    return {
        f"{name}{VERSION_SUFFIX}": metadata.version(name).partition("+")[0] for name in sorted(distributions)
    }


@cache
def _index_distributions() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()
