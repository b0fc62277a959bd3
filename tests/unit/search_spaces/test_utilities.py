"""The utilities that all packages share, and the study schema's documentation."""

import pickle
import re
from pathlib import Path

import pytest
from pyarrow.fs import LocalFileSystem

from search_spaces.errors import UnknownNameError
from search_spaces.filesystem import PARTIAL_SUFFIX_PATTERN, atomic_paths
from search_spaces.schema import Study
from search_spaces.text import format_list, pluralize


@pytest.mark.parametrize(
    ("name", "hint"), [("CORL", "did you mean coral?"), ("x", "choose from coral, adda")]
)
def test_unknown_name_error_has_hint_and_survives_pickling(name, hint):
    error = UnknownNameError("method", name, iter(["coral", "adda", "coral"]))
    assert str(error) == f"unknown method {name}; {hint}"
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_pluralize():
    assert [pluralize(count, "label") for count in (0, 1, 1200)] == ["0 labels", "1 label", "1,200 labels"]
    assert pluralize(2, "class", "classes") == "2 classes"


def test_format_list_counts_items_beyond_limit():
    assert format_list("abc", limit=3) == "a, b, c"
    assert format_list("abcde", limit=3) == "a, b, c and 2 more"


def test_atomic_paths_replaces_file_on_exit(tmp_path):
    file = tmp_path / "file"
    file.write_text("old")
    with atomic_paths(LocalFileSystem(), [str(file)]) as (temporary_path,):
        assert re.fullmatch(f"file{PARTIAL_SUFFIX_PATTERN}", Path(temporary_path).name)
        Path(temporary_path).write_text("new")
        assert file.read_text() == "old"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "new"}


def test_atomic_paths_changes_nothing_if_interrupted(tmp_path):
    (tmp_path / "first").write_text("old")
    paths = [str(tmp_path / "first"), str(tmp_path / "second")]
    with pytest.raises(KeyboardInterrupt), atomic_paths(LocalFileSystem(), paths) as temporary_paths:
        Path(temporary_paths[0]).write_text("new")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"first": "old"}


def test_every_field_of_study_schema_has_description():
    schema = Study.model_json_schema()
    for model in (schema, *schema["$defs"].values()):
        undocumented = [name for name, field in model["properties"].items() if "description" not in field]
        assert undocumented == []
