"""Stage 6: find the column that identifies each image's group, such as its patient or video."""

import re

import pandas as pd

from trainables.datasets.readers.inference.image_table import ImageTable
from trainables.datasets.spec import DatasetSpec

MIN_GROUP_COUNT = 5
"""With fewer distinct values, a column such as `group` or `session` may hold conditions, not identifiers."""
MISSING_GROUPS = ("nan", "na", "n/a", "#n/a", "null", "none", "unknown", "?", "-", "-1")

_GROUP_NOUNS = "patient|participant|lesion|burst|donor|specimen"
_AMBIGUOUS_NOUNS = (
    "group|subject|subj|scene|video|clip|session|sequence|seq|series|study|exam|case|slide|wsi|volume|"
    "recording|episode|event|track|person|individual|identity|animal|writer|speaker|signer|user"
)
_ID_SUFFIX = "(?:instance)?(?:id|uid|uuid|number|num|no|nr|code|key|index|idx)"
IDENTIFIER_HEADER_KEY = re.compile(
    f"(?:{_GROUP_NOUNS})(?:name)?|(?:{_GROUP_NOUNS}|{_AMBIGUOUS_NOUNS}){_ID_SUFFIX}|"
    f"id(?:{_GROUP_NOUNS}|{_AMBIGUOUS_NOUNS})|mrn"
)
"""A header such as `patient_id`, whose column is the label only if `label=` selects it."""
AMBIGUOUS_HEADER_KEY = re.compile(f"(?:{_AMBIGUOUS_NOUNS})(?:name)?")
"""A header such as `scene`, whose column may hold either labels or groups."""


def find_identifier_columns(table: ImageTable, spec: DatasetSpec) -> list[int]:
    """Return the columns that `group=` selects or whose header denotes an identifier."""
    columns = [column for column, key in enumerate(table.keys) if IDENTIFIER_HEADER_KEY.fullmatch(key)]
    if spec["group"] not in ("", "none"):
        columns.append(table.resolve_title(spec["group"]))
    return columns


def find_group_column(table: ImageTable, spec: DatasetSpec, label_title: str) -> int | None:
    """Return the column of groups, or None if there is none. Of nested groups, the outermost is used.

    Args:
        table: The rows.
        spec: Its option `group=` overrides the inference.
        label_title: The title of the label column, which is never inferred to be the group column.

    Raises:
        AmbiguousDatasetError: If several columns group the rows differently, or the only candidates may
            not hold identifiers.
    """
    if spec["group"]:
        return None if spec["group"] == "none" else table.resolve_title(spec["group"])
    groups = {
        column: read_groups(table, column)
        for column, key in enumerate(table.keys)
        if (IDENTIFIER_HEADER_KEY.fullmatch(key) or AMBIGUOUS_HEADER_KEY.fullmatch(key))
        and column != table.path_column
        and table.get_title(column) != label_title
    }
    group_counts = {column: values[values != ""].nunique() for column, values in groups.items()}
    varying = [column for column in groups if group_counts[column] > 1]
    identifiers = [column for column in varying if IDENTIFIER_HEADER_KEY.fullmatch(table.keys[column])]
    repeating = [column for column in varying if group_counts[column] < groups[column].ne("").sum()]
    if not repeating:
        # Another table of the same dataset may repeat these identifiers.
        return identifiers[0] if identifiers else None

    candidates = [column for column in repeating if group_counts[column] >= MIN_GROUP_COUNT]
    candidates = candidates or [column for column in repeating if column in identifiers]
    for column in candidates:
        if all(_contains_groups(groups[column], groups[other]) for other in candidates):
            return column
    raise table.create_ambiguity_error(
        "the images that must stay in one split could be grouped by",
        "group",
        candidates or repeating,
        effects={"none": "if the images are independent"},
    )


def read_groups(table: ImageTable, column: int | None) -> pd.Series:
    """Return each row's normalized group, with "" for a missing value or if `column` is None."""
    if column is None:
        return pd.Series("", table.rows.index, dtype=object)
    # pandas writes the identifier 3 as 3.0 in a column that has a missing value.
    groups = table.rows[column].str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    groups = groups.str.normalize("NFKC").str.casefold()  # P01 and p01 are one patient.
    return groups.mask(groups.isin(MISSING_GROUPS), "")


def _contains_groups(outer: pd.Series, inner: pd.Series) -> bool:
    """Return whether each inner group is within one outer group, as a lesion belongs to one patient."""
    is_repeated = (inner != "") & inner.duplicated(keep=False)
    outer, inner = outer[is_repeated], inner[is_repeated]
    return bool(outer.ne("").all() and outer.groupby(inner).nunique().le(1).all())
