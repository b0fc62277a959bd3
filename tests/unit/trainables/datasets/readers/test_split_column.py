"""Columns that assign each row to a split or a domain."""

import pytest

from tests.support.dataset_files import (
    HEADER,
    get_labels_by_name,
    get_splits_by_name,
    get_suggested_specs,
    read_domain,
    save_table,
    write_labelled_images,
)


@pytest.mark.parametrize(
    ("headers", "train_cells", "other_cells", "other_split"),
    [
        (["phase"], ["train"], ["test"], "test"),
        (["Usage"], ["Training"], ["Validation"], "validate"),
        (["is_valid"], [False], [True], "validate"),
        (["is_training_img"], [1], [0], "test"),
        (["test"], ["no"], ["yes"], "test"),
        (["train", "val", "test"], [1, 0, 0], [0, 1, 0], "validate"),
    ],
)
def test_split_column_is_found_by_its_values(tmp_path, headers, train_cells, other_cells, other_split):
    labels = write_labelled_images(tmp_path)
    rows = [(*row, *(train_cells if index < 3 else other_cells)) for index, row in enumerate(labels.items())]
    domain = read_domain(save_table(tmp_path / "a.csv", [("path", "species", *headers), *rows]))
    assert get_labels_by_name(domain) == labels
    assert domain.predefined_splits.tolist() == ["train"] * 3 + [other_split] * 3


@pytest.mark.parametrize(
    ("header", "values"), [("phase", ["train", "unseen"]), ("fold", ["", "test"]), ("set", ["TR", "TE"])]
)
def test_unknown_split_names_require_option(tmp_path, header, values):
    labels = write_labelled_images(tmp_path)
    save_table(
        tmp_path / "a.csv", [(*HEADER, header), *zip(labels, labels.values(), values * 3, strict=True)]
    )
    suggestions = get_suggested_specs("is not train, val or test", read_domain, tmp_path)
    assert read_domain(suggestions[f"split={header}"]).predefined_splits.tolist() == ["train", "test"] * 3


def test_mostly_true_valid_flag_is_ambiguous(tmp_path):
    labels = write_labelled_images(tmp_path)
    save_table(
        tmp_path / "a.csv",
        [(*HEADER, "is_valid"), *((*row, index > 0) for index, row in enumerate(labels.items()))],
    )
    suggestions = get_suggested_specs("usable or held-out", read_domain, tmp_path)
    assert read_domain(suggestions["split=none"]).predefined_splits is None
    assert get_splits_by_name(read_domain(suggestions["split=is_valid"]))["1.png"] == "validate"


def test_wilds_table_has_domain_column_and_numbered_splits(tmp_path):
    rows = [
        (index, name, int(label == "ant"), index % 3, domain, f"/backgrounds/{index}.jpg")
        for domain in ("land", "water")
        for index, (name, label) in enumerate(write_labelled_images(tmp_path, domain + "/{i}.png").items())
    ]
    save_table(
        tmp_path / "metadata.csv",
        [("img_id", "img_filename", "y", "split", "domain", "place_filename"), *rows],
    )
    suggestions = get_suggested_specs("2 domains: land, water", read_domain, tmp_path)
    water = read_domain(suggestions["rows=domain:water"])
    assert get_labels_by_name(water) == {row[1]: str(row[2]) for row in rows[6:]}
    assert water.name.endswith("-water")
    assert list(water.predefined_splits) == ["train", "validate", "test"] * 2
    assert len(read_domain(suggestions["rows=all"])) == 12
