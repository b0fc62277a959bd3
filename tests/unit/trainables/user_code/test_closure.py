"""Which modules and definitions the digest of an import path covers."""

import pytest

from trainables.registry import METHODS
from trainables.user_code import CodeClosure, extend_import_path

TRAINER = "trainables.training.trainer"


def compute_closure(directory, *paths):
    with extend_import_path(directory):
        return CodeClosure(*paths)


@pytest.mark.parametrize(
    "source",
    [
        "from . import inner\nclass A: x = inner.X",
        "from .inner import *\nclass A: x = X",
        "import package.inner\nclass A: pass",
        "class A:\n    def f(self):\n        from package.inner import X",
        "import importlib\nclass A: x = importlib.import_module('package.inner').X",
        "from package.inner import X\ndef f(): return X\nY = [f]\nclass A: x = Y",
        "from package.inner import X\ndef f(): return X\nclass A: x = globals()['f' + '']",
        "from package.inner import X\nclass A: pass\nA.x = X",
        "try:\n    from package.inner import X\nexcept ImportError:\n    X = 0\nclass A: x = X",
    ],
)
def test_every_form_of_import_is_followed(tmp_path, source):
    package = tmp_path / "package"
    package.mkdir()
    (package / "outer.py").write_text(source)
    digests = set()
    for value in (1, 2):
        (package / "inner.py").write_text(f"X = {value}")
        closure = compute_closure(tmp_path, "package.outer:A")
        digests.add(closure.digest)
    assert len(digests) == 2
    assert closure.user_roots == {package}


def test_two_definitions_of_one_module_are_both_covered_and_a_third_is_not(tmp_path):
    def compute_digest(a=0, b=0, c=0):
        (tmp_path / "custom.py").write_text(f"class A: x = {a}\nclass B: x = {b}\nclass C: x = {c}")
        return compute_closure(tmp_path, "custom:A", "custom:B").digest

    assert compute_digest(c=1) == compute_digest()
    assert len({compute_digest(), compute_digest(a=1), compute_digest(b=1)}) == 3


def test_user_module_digest_equals_the_one_in_released_models(tmp_path):
    (tmp_path / "custom.py").write_text(
        "import math, os\n"
        "def unused(): return os.sep\n"
        "class A:\n"
        "    def f(self, x: float) -> float:\n"
        "        '''A docstring.'''\n"
        "        y = math.sqrt(x)\n"
        "        assert y, 'a message'\n"
        "        return y\n"
    )
    assert compute_closure(tmp_path, "custom:A").digests == {"custom": "2afd34e6748f71ae"}


def test_builtin_closure_excludes_unrelated_methods_the_registry_and_libraries():
    modules = set(CodeClosure(TRAINER, "trainables.methods.adda_coral:AddaCoral").modules)
    assert {name.rpartition(".")[2] for name in modules if ".methods." in name} == {"adda", "adda_coral"}
    assert modules >= {
        "trainables.losses",
        "trainables.task_types.classification",
        "trainables.task_types.augmentations",
    }
    assert all(name.startswith("trainables") for name in modules)
    assert "trainables.registry" not in modules


def test_no_builtin_closure_includes_datasets_deployment_or_infrastructure():
    method_modules = {path.partition(":")[0] for paths in METHODS.values() for path in paths.values()}
    modules = CodeClosure(TRAINER, *method_modules).digests
    subpackages = {name.split(".")[1] for name in modules if "." in name}
    assert subpackages >= {"methods", "networks", "task_types", "training"}
    assert not subpackages & {"data", "datasets", "deployment", "execution", "user_code"}


def test_installed_package_is_hashed_only_if_a_path_is_in_it(tmp_path):
    library = tmp_path / "site-packages/library"
    library.mkdir(parents=True)
    (tmp_path / "custom.py").write_text("import library.networks, torch\nclass A: pass")
    importer_digests, library_digests = set(), set()
    for value in (1, 2):
        (library / "networks.py").write_text(f"A = {value}")
        with extend_import_path(tmp_path, library.parent):
            importer_digests.add(CodeClosure("custom:A").digest)
            library_digests.add(CodeClosure("library.networks:A").digest)
            assert not CodeClosure("library.networks:A", "torch.nn:Flatten").modules
    assert (len(importer_digests), len(library_digests)) == (1, 2)
