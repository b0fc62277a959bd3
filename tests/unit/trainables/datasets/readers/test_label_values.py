"""Which column holds the labels, and how its values are parsed."""

import pytest

from search_spaces.errors import BadInput
from tests.support.dataset_files import (
    ANIMALS,
    HEADER,
    get_labels_by_name,
    get_suggested_specs,
    number_labels,
    read_domain,
    save_quoted_csv,
    save_table,
    write_labelled_images,
)
from trainables.datasets import validation


def test_two_label_columns_must_agree(tmp_path):
    labels = write_labelled_images(tmp_path)
    rows = [(name, ANIMALS.index(label), label) for name, label in labels.items()]
    assert (
        get_labels_by_name(
            read_domain(save_table(tmp_path / "m.csv", [("image_path", "y", "category"), *rows]))
        )
        == labels
    )
    save_table(tmp_path / "m.csv", [("image_path", "y", "category"), ("0.png", 1, "ant"), *rows[1:]])
    suggestions = get_suggested_specs("could be y, category", read_domain, tmp_path)
    assert get_labels_by_name(read_domain(suggestions["label=category"])) == labels


@pytest.mark.parametrize(("header", "values"), [("weather", ["sun", "rain"]), ("year", [2019, 2024])])
def test_column_that_competes_with_class_directories_is_ambiguous(tmp_path, header, values):
    labels = write_labelled_images(tmp_path, "{c}/{i}.png")
    save_table(tmp_path / "info.csv", [("file", header), *zip(labels, values * 3, strict=True)])
    suggestions = get_suggested_specs("could be the directories", read_domain, tmp_path)
    assert get_labels_by_name(read_domain(suggestions["table=none"])) == labels
    assert (
        read_domain(f"{suggestions[f'label={header}']},type=classes").labels.tolist()
        == list(map(str, values)) * 3
    )


@pytest.mark.parametrize("is_numbered", [False, True])
def test_table_that_contradicts_class_directories_is_ambiguous(tmp_path, is_numbered):
    labels = write_labelled_images(tmp_path, "{c}/{i}.png", 12)
    edited_labels = labels | {"ant/0.png": "bee"}
    rows = number_labels(edited_labels) if is_numbered else edited_labels.items()
    save_table(tmp_path / "labels.csv", [HEADER, *rows])
    suggestions = get_suggested_specs(r"disagree: ant/0\.png is labelled", read_domain, tmp_path)
    assert get_labels_by_name(read_domain(suggestions["label=folders"])) == labels
    table_labels = get_labels_by_name(read_domain(suggestions["label=label"]))
    assert table_labels == {name: str(label) for name, label in rows}


def test_table_of_patients_takes_classes_from_directories(tmp_path):
    labels = write_labelled_images(tmp_path, "{c}/{i}.png")
    save_table(tmp_path / "info.csv", [("file", "patient_id"), *zip(labels, "aabbcc", strict=True)])
    assert get_labels_by_name(read_domain(tmp_path)) == labels
    assert read_domain(tmp_path).groups.tolist() == list("aabbcc")


def test_placeholders_are_not_labels(tmp_path):
    names = list(write_labelled_images(tmp_path))
    submission = save_table(tmp_path / "sample_submission.csv", [HEADER, *((name, 0) for name in names)])
    domain = read_domain(tmp_path)
    assert domain.labels is None
    assert domain.notes == ("not read: sample_submission.csv",)

    table = submission.rename(tmp_path / "labels.csv")
    suggestions = get_suggested_specs("every label .* is 0", read_domain, tmp_path)
    assert read_domain(suggestions["label=none"]).labels is None
    assert set(read_domain(suggestions["label=label"]).labels) == {"0"}

    save_table(table, [HEADER, *((name, -1) for name in names)])
    assert read_domain(table).labels is None

    save_table(table, [HEADER, *zip(names, (0, 1, -1, 0, 1, -1), strict=True)])
    suggestions = get_suggested_specs("may mark unlabelled", read_domain, table)
    assert read_domain(suggestions["blank=-1"]).labels.tolist() == ["0", "1", ""] * 2


def test_constant_split_is_ambiguous_only_if_its_class_is_rare_elsewhere(tmp_path):
    names = list(write_labelled_images(tmp_path, count=60))

    def write_table(bee_count):
        rows = (
            (name, "bee" if index < bee_count else "ant", "train" if index < 40 else "test")
            for index, name in enumerate(names)
        )
        return save_table(tmp_path / "labels.csv", [[*HEADER, "split"], *rows])

    assert read_domain(write_table(2)).is_labelled.all()
    assert get_suggested_specs("every test label .* is ant", read_domain, write_table(20))


@pytest.mark.parametrize("separator", ["|", " ", ";", ",", ", ", "+"])
@pytest.mark.parametrize("classes", [ANIMALS, "012"])
def test_cell_with_several_classes_is_rejected(tmp_path, separator, classes):
    labels = write_labelled_images(tmp_path, classes=classes) | {"5.png": separator.join(classes[1:])}
    save_quoted_csv(tmp_path / "labels.csv", [("image", "labels"), *labels.items()])
    suggestions = get_suggested_specs(
        "several classes", validation.check_classes_distinct, read_domain(tmp_path)
    )
    domain = read_domain(suggestions["combinations=keep"])
    validation.check_classes_distinct(domain)
    assert get_labels_by_name(domain) == labels


@pytest.mark.parametrize(
    "texts",
    [
        ("1,000.5", "2,000", "1,234,567", "-12.25"),
        ("1.000,5", "2.000", "1.234.567", "-12,25"),
        ("1\u202f000,5", "2 000", "1\xa0234\xa0567", "-12,25"),
        ("1,000.5", "2,000", "1,234,567", "\uff0d\uff11\uff12\uff0e25"),
        ("1'000.5", "2'000", "1'234'567", "-12.25"),
        ("1,000.5", "2,000", "12,34,567", "-12.25"),
    ],
)
def test_thousands_separators_are_removed(tmp_path, texts):
    save_quoted_csv(
        tmp_path / "a.csv",
        [("path", "price"), *zip(write_labelled_images(tmp_path, count=4), texts, strict=True)],
    )
    assert read_domain(tmp_path).labels.tolist() == [1000.5, 2000, 1234567, -12.25]


def test_point_that_may_separate_thousands_is_rejected(tmp_path):
    save_quoted_csv(
        tmp_path / "a.csv",
        [("path", "value"), *zip(write_labelled_images(tmp_path, count=2), ("2.000", "1,5"), strict=True)],
    )
    with pytest.raises(BadInput, match=r"line 2.*decimals or thousands"):
        read_domain(tmp_path)
