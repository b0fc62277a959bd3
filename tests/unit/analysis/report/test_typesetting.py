"""Escaping of a user's text in CSV files, and selection of a table's rows and columns."""

import csv
import io
import os
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.report.formatting import MISSING
from analysis.report.typesetting import Table, to_csv
from analysis.run_store.filesystem import encode_text


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=1))
def test_csv_cell_round_trips_and_is_no_formula(text):
    _, (cell, _) = csv.reader(io.StringIO(to_csv(pd.DataFrame({"a": [text], "b": [1]}))))
    assert cell in (text, f"'{text}")
    assert not cell.lstrip().startswith(("=", "@"))


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("name", ["a\r=1+1", "a\n=1+1", "a\t=1+1", "a;=1+1", "\r=1+1", "\x01=1+1"])
def test_control_character_in_name_starts_no_formula(name, delimiter):
    text = to_csv(pd.DataFrame({"path": [name], "confidence": [0.5]}))
    _, row = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    assert row[0].removeprefix("'").startswith(name)
    assert not any(re.match(r"[\x00-\x20]*=", cell) for cell in row)


def test_non_utf8_name_keeps_its_bytes_in_csv():
    names = pd.Series([os.fsdecode(b"caf\xe9.png"), None], dtype=object)
    text = to_csv(pd.DataFrame({"path": names, "accepted": [True, False]}))
    assert encode_text(text) == b"path,accepted\ncaf\xe9.png,true\n,false\n"


def test_drop_missing_removes_rows_and_then_empty_columns():
    rows = [["a", "0.5", ""], ["b", MISSING, "supported"]]
    table = Table("name", "Title", "Caption.", pd.DataFrame(), ["method", "mean", "verdict"], rows)
    filtered = table.drop_missing("mean")
    assert (filtered.header, filtered.rows) == (["method", "mean"], [["a", "0.5"]])
