"""The declared dependencies suffice for a user, who has none of the development packages."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.support.helpers import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]


def collect_imported_packages():
    module_names = set()
    for package in PACKAGES:
        for path in (ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    module_names.update(alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    module_names.add(node.module)
    return {name.partition(".")[0] for name in module_names}


def test_every_imported_package_is_a_declared_dependency():
    requirements = PROJECT["project"]["dependencies"] + PROJECT["project"]["optional-dependencies"]["heif"]
    declared_names = {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}
    distributions_by_package = packages_distributions()
    for package in collect_imported_packages() - {*sys.stdlib_module_names, *PACKAGES}:
        distribution_names = {name.lower().replace("_", "-") for name in distributions_by_package[package]}
        assert distribution_names & declared_names, f"no dependency provides {package}"
