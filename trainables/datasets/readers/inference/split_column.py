"""Stage 7: find each row's predefined split, in a column of split names or in flags such as `is_valid`."""

import re

import pandas as pd

from trainables.datasets.readers.headers import LABEL_HEADERS
from trainables.datasets.readers.inference.image_table import ImageTable
from trainables.datasets.spec import AmbiguousDatasetError, DatasetSpec
from trainables.datasets.split_names import SPLIT_NAMES, parse_split_name

SPLIT_HEADERS = ("split", "set", "subset", "partition")
NUMBERED_SPLITS = {"0": "train", "1": "validate", "2": "test"}
"""The convention of WILDS and CelebA."""
ABBREVIATIONS = {"tr": "train", "trn": "train", "va": "validate", "te": "test", "ts": "test", "tst": "test"}
FLAG_HEADER_KEY = re.compile(
    f"(?P<prefix>is|in|for)?(?P<split>{'|'.join(SPLIT_NAMES)})(img|image|set|split|data)?"
)
TRUE_VALUES = {"true", "1", "1.0", "yes", "y", "t", "x"}
BOOLEAN_VALUES = TRUE_VALUES | {"false", "0", "0.0", "no", "n", "f", ""}
MAX_DISTINCT_SPLIT_VALUES = 10


def infer_splits(table: ImageTable, spec: DatasetSpec) -> pd.Series | None:
    """Return each row's split ("train", "validate" or "test"), or None if the table has no splits.

    Raises:
        AmbiguousDatasetError: If several columns could hold the splits, or a value is not a known split.
    """
    if spec["split"] == "none" or table.rows.empty:  # All records of a tub's catalog may be deleted.
        return None
    columns = find_split_columns(table, spec)
    if not columns:
        return None
    if all(_is_boolean(table.rows[column]) and table.keys[column] not in SPLIT_HEADERS for column in columns):
        return _read_flag_columns(table, columns, spec)
    if len(columns) > 1:
        raise table.create_ambiguity_error("the splits could be in", "split", columns, effects={"none": ""})
    return _read_name_column(table, columns[0], spec)


def find_split_columns(table: ImageTable, spec: DatasetSpec) -> list[int]:
    """Return the column that `split=` selects, or else those whose header or values denote splits."""
    if spec["split"] not in ("", "none"):
        return [table.resolve_title(spec["split"])]
    excluded = {table.path_column, *table.find_columns(LABEL_HEADERS)}
    if spec["label"] not in ("", "none", "folders", "one-hot"):
        excluded.add(table.resolve_title(spec["label"]))
    candidates = [column for column in range(len(table.keys)) if column not in excluded]
    return (
        [column for column in table.find_columns(SPLIT_HEADERS) if table.rows[column].ne("").any()]
        or [column for column in candidates if _has_split_names(table, column)]
        or _find_flag_columns(table, candidates)
    )


def _is_boolean(cells: pd.Series) -> bool:
    if cells.iloc[0].casefold() not in BOOLEAN_VALUES:  # This avoids scanning most columns.
        return False
    return all(cell.casefold() in BOOLEAN_VALUES for cell in cells.unique())


def _has_split_names(table: ImageTable, column: int) -> bool:
    values = table.rows[column].unique()
    if not 1 < len(values) <= MAX_DISTINCT_SPLIT_VALUES:
        return False
    names = [parse_split_name(value) for value in values if value]
    splits = {name.split for name in names if name.split and not name.remainder}
    if len(splits) > 1 or (splits and all(name.split for name in names)):
        return True
    # Without a separate label column, `train` among other values is more likely a class.
    has_label_column = bool(table.find_columns(LABEL_HEADERS))
    return len(values) <= 3 and bool(splits - {"validate"}) and has_label_column


def _find_flag_columns(table: ImageTable, candidates: list[int]) -> list[int]:
    boolean_columns = [column for column in candidates if _is_boolean(table.rows[column])]
    matches = {column: FLAG_HEADER_KEY.fullmatch(table.keys[column]) for column in boolean_columns}
    # Among other boolean columns, a `train` without a prefix is one class of a one-hot table.
    are_all_split_flags = all(matches.values())
    return [column for column, match in matches.items() if match and (match["prefix"] or are_all_split_flags)]


def _read_name_column(table: ImageTable, column: int, spec: DatasetSpec) -> pd.Series:
    cells = table.rows[column]
    values = cells.unique().tolist()
    if set(values) == NUMBERED_SPLITS.keys():
        return cells.map(NUMBERED_SPLITS)
    names = {value: parse_split_name(value) for value in values}
    splits = {value: name.split for value, name in names.items() if name.split and not name.remainder}
    unknown_values = [value for value in values if value not in splits]
    if not unknown_values:
        return cells.map(splits)
    guessed_splits = _guess_splits(values)
    if spec["split"] and guessed_splits:
        return cells.map(guessed_splits)

    title = table.get_title(column)
    unknown_value = unknown_values[0]
    choices = {}
    if splits:
        choices[",".join(f"rows={title}:{value}" for value in splits)] = "to skip such rows"
    if guessed_splits:
        choices[f"split={title}"] = f"to read it as {guessed_splits[unknown_value]}"
    choices["split=none"] = "to ignore the column"
    line = cells.eq(unknown_value).idxmax()
    raise AmbiguousDatasetError(
        f"{table.source}, line {line}: the split {unknown_value!r} is not train, val or test", choices
    )


def _guess_splits(values: list[str]) -> dict[str, str]:
    """Return the likely split of every value, such as `PublicTest`, or `unseen` beside `train`; else {}."""
    splits = {value: ABBREVIATIONS.get(value.casefold()) or parse_split_name(value).split for value in values}
    if len(values) == 2 and any(splits.values()):
        other_split = "test" if "train" in splits.values() else "train"
        return {value: split or other_split for value, split in splits.items()}
    return splits if all(splits.values()) else {}


def _read_flag_columns(table: ImageTable, columns: list[int], spec: DatasetSpec) -> pd.Series | None:
    """A true flag selects the split in its header, or else "test". Other rows get a split without a flag."""
    masks = {}
    for column in columns:
        match = FLAG_HEADER_KEY.fullmatch(table.keys[column])
        split = SPLIT_NAMES[match["split"]] if match else "test"
        masks[split] = table.rows[column].str.casefold().isin(TRUE_VALUES)
    if all(mask.nunique() == 1 for mask in masks.values()):
        return None
    if not spec["split"] and list(masks) == ["validate"] and masks["validate"].mean() > 0.5:
        problem = "either usable or held-out images are marked by"
        raise table.create_ambiguity_error(problem, "split", columns, effects={"none": ""})
    default_split = next((split for split in ("train", "test", "validate") if split not in masks), "train")
    splits = pd.Series(default_split, table.rows.index, dtype=object)
    for split, mask in masks.items():
        splits[mask.to_numpy()] = split
    return splits
