"""Which tables annotate a directory, and which images their rows refer to."""

import json
from pathlib import Path

import pytest

from tests.support.dataset_files import (
    ANIMALS,
    HEADER,
    get_labels_by_name,
    get_splits_by_name,
    get_suggested_specs,
    number_labels,
    read_domain,
    save_table,
    write_labelled_images,
    write_noise_images,
)


def encode_one_hot(rows, classes):
    """Convert rows of path and label to a one-hot table with a header."""
    body = [(path, *(int(label == name) for name in classes)) for path, label in rows]
    return [("filename", *classes), *body]


@pytest.mark.parametrize("file_name", ["metadata.csv", "metadata.jsonl", "_classes.csv"])
def test_each_split_directory_may_have_its_own_table(tmp_path, file_name):
    expected_labels, expected_splits = {}, {}
    for directory, split in (("train", "train"), ("valid", "validate"), ("test", "test")):
        labels = write_labelled_images(tmp_path / directory)
        rows = [("file_name", "label"), *labels.items()]
        if file_name == "_classes.csv":
            rows = encode_one_hot(rows[1:], ANIMALS)
        save_table(tmp_path / directory / file_name, rows, separator=", ")
        expected_labels |= {f"{directory}/{name}": label for name, label in labels.items()}
        expected_splits |= {f"{directory}/{name}": split for name in labels}
    domain = read_domain(tmp_path)
    assert get_labels_by_name(domain) == expected_labels
    assert get_splits_by_name(domain) == expected_splits
    assert get_labels_by_name(read_domain(tmp_path / "test")) == labels


def test_lists_of_several_domains_are_selected_by_pattern(tmp_path):
    for name in ("clipart", "sketch"):
        labels = write_labelled_images(tmp_path, name + "/{c}/{i}.png", 12)
        rows = number_labels(labels)
        save_table(tmp_path / f"{name}_train.txt", rows[:9])
        save_table(tmp_path / f"{name}_test.txt", rows[9:])
    suggestions = get_suggested_specs("several tables", read_domain, tmp_path)
    domain = read_domain(suggestions["table=sketch_*.txt"])
    assert get_labels_by_name(domain) == labels
    test_names = {name for name, split in get_splits_by_name(domain).items() if split == "test"}
    assert test_names == {path for path, _ in rows[9:]}


def test_tiny_imagenet_layout_combines_class_directories_and_box_table(tmp_path):
    train_labels = write_labelled_images(tmp_path, "train/{c}/images/{i}.JPEG")
    validation_labels = write_labelled_images(tmp_path, "val/images/v{i}.JPEG")
    rows = [(Path(name).name, label, 0, 2, 5, 7) for name, label in validation_labels.items()]
    save_table(tmp_path / "val/val_annotations.txt", rows, separator="\t")
    domain = read_domain(tmp_path)
    assert get_labels_by_name(domain) == train_labels | validation_labels
    assert set(domain.predefined_splits) == {"train", "validate"}


def test_unusable_table_is_rejected_unless_skipped(tmp_path):
    labels = write_labelled_images(tmp_path, count=12)
    save_table(
        tmp_path / "labels.csv",
        [("patient", "label"), *((f"p{name}"[:3], label) for name, label in labels.items())],
    )
    suggestions = get_suggested_specs("may contain labels", read_domain, tmp_path)
    assert read_domain(suggestions["skip=labels.csv"]).labels is None
    (tmp_path / "labels.csv").unlink()
    (tmp_path / "coco.json").write_text(json.dumps({"images": [{"file_name": name} for name in labels]}))
    get_suggested_specs(r"coco\.json", read_domain, tmp_path)


@pytest.mark.parametrize(
    "headers", [("licence",), ("License", "Author", "Source"), ("url",), ("width", "height"), ("md5", "date")]
)
@pytest.mark.parametrize("row_count", [5, 12])
def test_credits_are_not_labels(tmp_path, headers, row_count):
    labels = write_labelled_images(tmp_path, "{c}/{i}.png", 12)
    rows = [(name, *[f"CC{index % 2}"] * len(headers)) for index, name in enumerate(labels)]
    save_table(tmp_path / "credits.csv", [("file", *headers), *rows[:row_count]])
    domain = read_domain(tmp_path)
    assert get_labels_by_name(domain) == labels
    assert domain.notes == ("not read: credits.csv",)


def test_table_of_few_images_requires_unlisted_option(tmp_path):
    expected_labels = write_labelled_images(tmp_path, count=9)
    save_table(tmp_path / "few.csv", [HEADER, ("7.png", "bee"), ("2.png", "moth")])
    suggestions = get_suggested_specs("only 2 of the 9", read_domain, tmp_path)
    labels = get_labels_by_name(read_domain(suggestions["unlisted=keep"]))
    assert list(labels) == list(expected_labels)
    assert {name for name in labels if labels[name]} == {"7.png", "2.png"}
    assert len(read_domain(suggestions["unlisted=skip"])) == 2


def test_id_in_two_directories_is_resolved_by_split_or_ambiguous(tmp_path):
    labels = write_labelled_images(tmp_path, "train/{i}.png")
    write_noise_images(tmp_path, ["test/0.png", "test/1.png"])
    rows = [("id", "label"), *enumerate(labels.values())]
    assert get_labels_by_name(read_domain(save_table(tmp_path / "trainLabels.csv", rows))) == labels
    assert "2 other images are excluded: test/0.png" in read_domain(tmp_path).notes[0]
    suggestions = get_suggested_specs(
        "2 images are named 0", read_domain, save_table(tmp_path / "labels.csv", rows)
    )
    assert get_labels_by_name(read_domain(suggestions["images=train"])) == labels


@pytest.mark.parametrize("header", ["RelativePath", "folder", "station"])
def test_directory_column_completes_path(tmp_path, header):
    labels = write_labelled_images(tmp_path, "site/a/IMG_{i}.JPG")
    labels |= write_labelled_images(tmp_path, "site/b/IMG_{i}.JPG", 6, ANIMALS[::-1])
    rows = [(name[7:], name[:6].replace("/", "\\"), label) for name, label in labels.items()]
    save_table(tmp_path / "export.csv", [("File", header, "Species"), *rows])
    assert get_labels_by_name(read_domain(tmp_path, "label=Species")) == labels


def test_duplicate_rows_are_read_once_unless_they_conflict(tmp_path):
    labels = write_labelled_images(tmp_path)
    rows = [(*row, "train") for row in labels.items()]
    domain = read_domain(
        save_table(tmp_path / "a.csv", [(*HEADER, "split"), ("2.png", "", "train"), *rows, *rows[:2]])
    )
    assert len(domain) == 6
    assert get_labels_by_name(domain) == labels
    assert domain.notes == ("3 duplicate rows are read once",)
    save_table(tmp_path / "a.csv", [(*HEADER, "split"), *rows, ("0.png", "ant", "test")])
    suggestions = get_suggested_specs("line 2 in another split", read_domain, tmp_path)
    assert get_labels_by_name(read_domain(suggestions["split=none"])) == labels
