"""Free-form tables in each file format, dialect and encoding."""

import json
import time
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from search_spaces.errors import BadInput
from tests.support.dataset_files import (
    HEADER,
    draw_seeded_noise,
    encode_png,
    get_labels_by_name,
    get_suggested_specs,
    read_domain,
    save_table,
    write_labelled_images,
)
from tests.support.helpers import write_class_directories


def format_csv(rows, delimiter=",", line_ending="\n"):
    return line_ending.join(delimiter.join(row) for row in rows)


CSV_DIALECTS = {
    "plain": lambda rows: format_csv(rows).encode(),
    "no header": lambda rows: format_csv(rows[1:]).encode(),
    "excel": lambda rows: format_csv(rows, ";", "\r\n").replace("0.5", "0,5").encode("utf-8-sig"),
    "unicode text": lambda rows: format_csv(rows, "\t", "\r\n").encode("utf-16"),
    "title and empty rows": lambda rows: ("My data,\n\n" + format_csv(rows, line_ending="\n,\n")).encode(),
    "quoted and swapped": lambda rows: "\n".join(f'"{label}", "{path}"' for path, label in rows).encode(),
    "windows paths": lambda rows: format_csv(
        ("C:\\Me\\" + path.upper().replace("/", "\\"), label) for path, label in rows[1:]
    ).encode(),
    "pandas index": lambda rows: format_csv(
        [("", *rows[0]), *((str(index), *row) for index, row in enumerate(rows[1:]))]
    ).encode(),
}


@pytest.mark.parametrize("dialect", CSV_DIALECTS)
@pytest.mark.parametrize("is_regression", [False, True])
def test_csv_dialects_are_equivalent(tmp_path, dialect, is_regression):
    labels = write_labelled_images(tmp_path, "{c}/{i}.png", 9)
    if is_regression:
        labels = {path: 10 * index + 0.5 for index, path in enumerate(labels)}
    rows = [("Path", "Label"), *((path, str(label)) for path, label in labels.items())]
    (tmp_path / "labels.csv").write_bytes(CSV_DIALECTS[dialect](rows))
    assert get_labels_by_name(read_domain(tmp_path / "labels.csv")) == labels
    assert get_labels_by_name(read_domain(tmp_path)) == labels


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("👩‍🔧 ✅", "utf-8"), ("猫", "utf-8"), ("café", "utf-8"), ("café", "cp1252"), ("кот", "utf-16")],
)
def test_non_ascii_class_names_are_preserved(tmp_path, name, encoding):
    write_class_directories(tmp_path, 2, flat=True)
    (tmp_path / "labels.csv").write_text(f"path,label\n0.png,{name}\n1.png,dog", encoding)
    assert list(read_domain(tmp_path).labels) == [name, "dog"]


@pytest.mark.parametrize(
    ("classes", "encoding"),
    [(("蚂蚁", "蜜蜂"), "gbk"), (("アリ", "ハチ"), "cp932"), (("оса", "жук"), "cp1251")],  # noqa: RUF001
)
def test_non_western_legacy_encoding_requires_option(tmp_path, classes, encoding):
    labels = write_labelled_images(tmp_path, classes=classes)
    rows = [HEADER, *labels.items()]
    assert get_labels_by_name(read_domain(save_table(tmp_path / "labels.csv", rows))) == labels
    save_table(tmp_path / "labels.csv", rows, encoding)
    suggestions = get_suggested_specs("not in UTF-8", read_domain, tmp_path)
    assert get_labels_by_name(read_domain(suggestions[f"encoding={encoding}"])) == labels


@pytest.mark.parametrize(
    "build_rows",
    [
        lambda rows: [("#Image", "CLASS"), *rows],
        lambda rows: [(number, f"{name}.png") for name, number in rows],
        lambda rows: [("patient_id,scan_id,target",), *((f"p,{name},{number}",) for name, number in rows)],
    ],
)
def test_list_may_have_comment_header_label_first_or_custom_id_header(tmp_path, build_rows):
    labels = write_labelled_images(tmp_path, "scans/s{i}.png", classes="012")
    save_table(
        tmp_path / "meta/list.txt", build_rows([(Path(name).stem, label) for name, label in labels.items()])
    )
    assert get_labels_by_name(read_domain(tmp_path)) == labels


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_list_may_have_labels_on_its_last_lines_only(tmp_path, separator, monkeypatch):
    monkeypatch.setattr("trainables.datasets.readers.formats.text_parsing.SAMPLE_LINE_COUNT", 5)
    labels = write_labelled_images(tmp_path, "images/{i}.png", 15)
    labels = {name: label if index >= 12 else "" for index, (name, label) in enumerate(labels.items())}
    save_table(tmp_path / "list.txt", [filter(None, row) for row in labels.items()], separator=separator)
    assert get_labels_by_name(read_domain(tmp_path / "list.txt")) == labels


def test_workbook_sheets_are_splits(tmp_path):
    labels = write_labelled_images(tmp_path)
    rows = list(labels.items())
    workbook = openpyxl.Workbook()
    workbook.active.append(["About these images"])
    for title, sheet_rows in (("train", rows[:4]), ("test", rows[4:])):
        sheet = workbook.create_sheet(title)
        for row in (HEADER, *sheet_rows):
            sheet.append(row)
    workbook.save(tmp_path / "labels.xlsx")
    domain = read_domain(tmp_path)
    assert get_labels_by_name(domain) == labels
    assert domain.predefined_splits.tolist() == ["train"] * 4 + ["test"] * 2
    assert get_labels_by_name(read_domain(tmp_path, "table=labels.xlsx:test")) == dict(rows[4:])


def test_merged_cell_labels_every_row_it_covers(tmp_path):
    labels = write_labelled_images(tmp_path)
    workbook = openpyxl.Workbook()
    for row in [("Insects",), ("label", "file"), *sorted((label, name) for name, label in labels.items())]:
        workbook.active.append(row)
    for cell_range in ("A1:B1", "A3:A4", "A5:A6", "A7:A8"):
        workbook.active.merge_cells(cell_range)
    workbook.save(tmp_path / "labels.xlsx")
    assert get_labels_by_name(read_domain(tmp_path)) == labels


def test_parquet_shards_provide_image_bytes_and_class_names(tmp_path):
    features = json.dumps({"info": {"features": {"label": {"names": ["crane", "ant", "crane"]}}}})
    for shard, name in enumerate(("test-00000-of-00001", "train-00000-of-00002", "train-00001-of-00002")):
        images = [
            {"bytes": encode_png(draw_seeded_noise(3 * shard + index)), "path": None} for index in range(3)
        ]
        table = pa.table({"image": images, "label": [0, 1, 2] if shard else [-1] * 3})
        pq.write_table(table.replace_schema_metadata({"huggingface": features}), tmp_path / f"{name}.parquet")
    domain = read_domain(tmp_path)
    assert list(domain.labels) == [""] * 3 + ["crane (0)", "ant", "crane (2)"] * 2
    assert list(domain.predefined_splits) == ["test"] * 3 + ["train"] * 6
    assert all(np.array_equal(domain.images.open(index), draw_seeded_noise(index)) for index in range(9))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "path,value\n0.png,1\n1.png,inf", "line 3: 'inf' is not a number"),
        ("a.csv", 'path,label,note\n0.png,a,"odd\n1.png,b,', "line 2: unclosed quotation mark"),
        ("a.csv", "path,ant,bee\n0.png,1,0\n1.png,1,1", "line 3 has several"),
        ("a.csv", "path,label\n0.png,a\n,b", "line 3: the row has no image path"),
        ("a.csv", "path,label,split\n0.png,a,train\n1.png,b,id_val", "line 3.*rows=split:train"),
        ("a.csv", "path,label" + "," * 30_000, "limits for a table"),
        ("a.jsonl", '{"path": "0.png", "label": ["a", "b"]}', "takes one class"),
        ("a.jsonl", '{"path": "0.png"}\n{"path": ', "line 2: invalid JSON"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.xlsx", "no zip", "as a workbook"),
        ("a.parquet", "PAR1", "as Parquet"),
    ],
    ids=range(11),
)
def test_malformed_table_error_names_cause(tmp_path, name, text, message):
    write_labelled_images(tmp_path, count=2)
    (tmp_path / name).write_text(text)
    with pytest.raises(BadInput, match=message):
        read_domain(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,age\n0.png,31\n1.png,57", "`class` or `value`"),
        ("path,color,size\n0.png,red,big", "color, size"),
        ("path,value\n0.png,1\n1.png,oops", "line 3.*oops"),
        ("path,label\n0.png,a\n0.png,b", "line 3.*line 2"),
        ("path,label\n0.png,a\ngone.png,b", r"gone\.png"),
        ("path,label\n0.png,1,5", "line 2.*more cells"),
        ('path,value\n0.png,"1,234"\n1.png,0.5', "line 2.*decimals or thousands"),
        ("just,some\nother,table", "neither"),
    ],
)
def test_ambiguous_table_error_names_cause(tmp_path, text, message):
    write_class_directories(tmp_path, 3, flat=True)
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(BadInput, match=message):
        read_domain(tmp_path / "labels.csv")


@pytest.mark.parametrize(("name", "row"), [("a.csv", "1," * 9 + "1\n"), ("a.json", "1," * 10)])
def test_table_beyond_cell_limit_is_rejected_before_parsing(tmp_path, name, row):
    (tmp_path / name).write_text(row * 3_000_010)
    start = time.process_time()
    with pytest.raises(BadInput, match="30,000,000 cells"):
        read_domain(tmp_path / name)
    assert time.process_time() - start < 5
