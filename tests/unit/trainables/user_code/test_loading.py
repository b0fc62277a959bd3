"""Imports from pinned source text."""

import importlib
import sys

import pytest

from search_spaces.errors import BadInput
from tests.support import helpers
from trainables import losses
from trainables.user_code import extend_import_path, load_object
from trainables.user_code.pinning import check_builtin_modules_unedited


@pytest.fixture
def module_file(tmp_path):
    file = tmp_path / "pinned.py"
    file.write_text("VALUE = 1")
    with extend_import_path(tmp_path):
        yield file
    sys.modules.pop("pinned", None)


def test_edit_replaces_an_earlier_import(module_file):
    assert load_object("pinned:VALUE", "score") == 1
    module_file.write_text("VALUE = 2")
    assert load_object("pinned:VALUE", "score") == 2


def test_import_uses_the_pinned_text_and_reload_uses_the_file(module_file):
    load_object("pinned:VALUE", "score")
    module_file.write_text("VALUE = 2")
    del sys.modules["pinned"]
    module = importlib.import_module("pinned")
    assert (module.VALUE, module.__file__) == (1, str(module_file))
    assert importlib.reload(module).VALUE == 2


def test_unedited_module_is_not_imported_again():
    with extend_import_path():
        assert load_object("tests.support.helpers:write_study", "score") is helpers.write_study


def test_builtin_module_edited_after_its_import_is_rejected(module_file, monkeypatch):
    load_object("pinned:VALUE", "score")
    names = ["pinned", "trainables.losses", "trainables.not_imported"]
    check_builtin_modules_unedited(names)
    monkeypatch.setattr(losses, "__file__", str(module_file))
    with pytest.raises(BadInput, match=r"^trainables\.losses changed .* restart Python"):
        check_builtin_modules_unedited(names)
