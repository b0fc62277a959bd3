"""Atomic writes and directory listings."""

import pytest

from analysis.run_store.filesystem import FileStore


def test_write_all_replaces_no_file_if_one_write_fails(tmp_path):
    (tmp_path / "weights").write_text("old")
    (tmp_path / "blocked").write_text("a file where a directory is needed")
    with pytest.raises(OSError, match="blocked/config"):
        FileStore(tmp_path).write_all({"weights": "new", "blocked/config": "new"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["blocked", "weights"]
    assert (tmp_path / "weights").read_text() == "old"


def test_list_files_is_recursive_and_relative_to_the_store(tmp_path):
    store = FileStore(tmp_path)
    store.write_all({"a/b/c": "", "a/d": "", "e": ""})
    assert store.list_files("a") == ["a/b/c", "a/d"]
    assert store.list_names("a") == ["b", "d"]
    assert store.list_files("missing") == []
