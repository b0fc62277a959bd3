"""A property test: any labelled dataset, in any layout, is read correctly or rejected."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from search_spaces.errors import BadInput
from tests.support.dataset_files import (
    HEADER,
    get_labels_by_name,
    read_domain,
    save_table,
    write_noise_images,
)

RANDOM_NAMES = st.text("abAB é猫_-+'&01", min_size=1, max_size=6).map(str.strip)
RESERVED_NAMES = ["train", "test", "val", "images", "label", "y", "path", "None", "0", "1", "1.0", "-1"]
CLASS_NAMES = RANDOM_NAMES.filter(lambda name: name and name[0] != "'") | st.sampled_from(RESERVED_NAMES)
PATH_PATTERNS = ["{c}/{i}.png", "{s}/{c}/{i}.png", "all/{c}/my {i}.png", "img {i}.png", "{s}/x{i}.png"]
PATH_STYLES = {
    "relative": str,
    "id": lambda name: name.removesuffix(".png"),
    "absolute": lambda name: f"/home/some one/{name}",
    "windows": lambda name: "D:\\" + name.replace("/", "\\"),
}


def vary_columns(rows, classes, suffix, random):
    """Return `rows` with a header, without one, with reversed columns, or as a one-hot table."""
    if suffix != ".txt" and random.random() < 0.2:
        body = [(path, *(int(label == name) for name in classes)) for path, label in rows]
        return [("file", *classes), *body]
    if suffix in (".csv", ".tsv", ".txt") and random.random() < 0.5:
        return rows
    if suffix != ".txt" and random.random() < 0.5:
        return [row[::-1] for row in [HEADER, *rows]]
    return [HEADER, *rows]


@settings(max_examples=80)
@given(
    classes=st.lists(CLASS_NAMES, min_size=2, max_size=4, unique=True),
    pattern=st.sampled_from(PATH_PATTERNS),
    suffix=st.sampled_from([None, None, ".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".json", ".parquet"]),
    path_style=st.sampled_from(list(PATH_STYLES)),
    random=st.randoms(use_true_random=False),
)
def test_any_dataset_is_read_correctly_or_rejected(classes, pattern, suffix, path_style, random):
    expected_labels = {
        pattern.format(i=index, c=label, s=random.choice(["train", "test"])): label
        for index, label in enumerate([*classes, *random.choices(classes, k=5)])
    }
    rows = [(PATH_STYLES[path_style](name), label) for name, label in expected_labels.items()]
    rows = vary_columns(rows, classes, suffix, random)
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        write_noise_images(root, expected_labels)
        table = save_table(root / f"labels{suffix}", rows) if suffix else root
        try:
            domain = read_domain(random.choice([root, table]))
        except BadInput:
            has_plain_classes = all(name.isalpha() and len(name) < 3 for name in classes)
            is_one_hot = len(rows[0]) > 2
            assert not has_plain_classes or path_style == "id" or is_one_hot
            return

    labels = dict.fromkeys(expected_labels, "") if domain.labels is None else get_labels_by_name(domain)
    assert labels.keys() == expected_labels.keys()
    # A label may be missing, which is an error in a source. A number may be formatted differently.
    for name, label in labels.items():
        assert label in ("", expected_labels[name]) or float(label) == float(expected_labels[name])
    # No two classes are merged.
    pairs = {(expected_labels[name].removesuffix(".0"), label) for name, label in labels.items() if label}
    assert len(pairs) == len({label for _, label in pairs})
