"""Reading the label tables that a user supplies."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from analysis.report.typesetting import to_csv
from tests.support.dataset_files import get_suggested_specs, save_table
from trainables.datasets.label_tables import read_label_table
from trainables.datasets.readers.path_matching import NameIndex
from trainables.task_types import TASK_TYPES


def read_labels(table, names, task_type, classes=()):
    return [row.label for row in read_label_table(Path(table), names, TASK_TYPES[task_type], classes).rows]


@pytest.mark.parametrize("suffix", ["csv", "txt", "xlsx", "jsonl", "parquet"])
def test_every_table_format_is_read(tmp_path, suffix):
    rows = [("a/0.png", "Dog"), ("/data/b/0.png", "NONE OF THESE"), ("1.png", ""), ("missing.png", "cat")]
    table = save_table(tmp_path / f"labels.{suffix}", [("path", "label"), *rows])
    labels = read_labels(table, ["b/0.png", "a/0.png", "a/1.png"], "classification", ("cat", "dog", "fox"))
    assert labels == ["dog", "none of these", None, "cat"]


def test_cells_with_escaped_formulas_are_unescaped(tmp_path):
    names, classes, table = ["=1.png", "2.png"], ("+ve", "-ve"), tmp_path / "labels.csv"
    table.write_text(to_csv(pd.DataFrame({"path": names, "label": classes})))
    assert "'+ve" in table.read_text()
    assert read_labels(table, names, "classification", classes) == list(classes)


def test_steering_angles_in_degrees_need_an_explicit_unit(tmp_path):
    def read_angles(table):
        return read_labels(table, ["0.png", "1.png"], "steering")

    table = save_table(tmp_path / "labels.csv", [("path", "label"), ("0.png", 0.1), ("1.png", -0.2)])
    assert read_angles(table) == [0.1, -0.2]
    save_table(table, [("path", "label"), ("0.png", 9), ("1.png", -18)])
    in_degrees = get_suggested_specs("what unit", read_angles, table)["unit=degrees"]
    assert read_angles(in_degrees) == pytest.approx([np.pi / 20, -np.pi / 10])


def test_paths_with_equal_file_names_are_matched_in_linear_time():
    names = [f"case{number}/image.png" for number in range(20_000)]
    name_index, start_time = NameIndex(names), time.process_time()
    assert [name_index.find(f"/data/{name}") for name in names] == [[index] for index in range(len(names))]
    assert time.process_time() - start_time < 10  # Quadratic matching takes minutes.
