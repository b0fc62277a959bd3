"""Parse and compare table cells, which are always text."""

import math
import re
import unicodedata

import pandas as pd

from trainables.datasets.images import IMAGE_SUFFIXES

IMAGE_SUFFIX_PATTERN = rf"(?i:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})"
UNAMBIGUOUS_THOUSANDS_SEPARATOR = r"(?<=\d)[ \u00a0\u2009\u202f'\u2019](?=\d{3}(?!\d))"
GROUPED_NUMBER_PATTERNS = {
    ",": r"[-−+]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?",  # Includes Indian groups of two digits.
    ".": r"[-−+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?",
}
"""A number with thousands separators, by separator."""


def is_image_path(cell: str) -> bool:
    """Return whether `cell` ends in the suffix of a supported image format."""
    return cell.lower().endswith(IMAGE_SUFFIXES)


def parse_number(cell: str) -> float:
    """Parse a number with a decimal point or a decimal comma. Return NaN unless it is a finite number."""
    try:
        value = float(unicodedata.normalize("NFKC", cell).replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan
    return value if math.isfinite(value) and "_" not in cell else math.nan


def is_number(cell: str) -> bool:
    """Return whether `cell` is a finite number."""
    return not math.isnan(parse_number(cell))


def are_numbers(cells: pd.Series) -> bool:
    """Return whether all non-empty `cells` are finite numbers."""
    return all(is_number(cell) for cell in cells.unique() if cell)


def remove_thousands_separators(cells: pd.Series) -> pd.Series:
    """Remove thousands separators. A comma or point counts only if a cell such as 1,000.5 proves it."""
    cells = cells.str.replace(UNAMBIGUOUS_THOUSANDS_SEPARATOR, "", regex=True)
    for separator, pattern in GROUPED_NUMBER_PATTERNS.items():
        is_grouped = cells.str.fullmatch(pattern)
        if cells[is_grouped].str.count("[.,]").gt(1).any():
            return cells.where(~is_grouped, cells.str.replace(separator, "", regex=False))
    return cells


def find_ambiguous_numbers(cells: pd.Series) -> pd.Series:
    """Return a mask of the cells such as 1,234, whose separator may mark decimals or thousands."""
    cells = remove_thousands_separators(cells)
    has_comma = cells.str.contains(",", regex=False)
    if cells[has_comma].str.fullmatch(GROUPED_NUMBER_PATTERNS[","]).all():
        return has_comma
    # In a column with decimal commas, a point before three digits may separate thousands.
    has_point = cells.str.contains(".", regex=False)
    return has_point & cells[has_point].str.fullmatch(GROUPED_NUMBER_PATTERNS["."]).all()


def find_bijection(keys: pd.Series, values: pd.Series) -> dict[str, str]:
    """Return the one-to-one mapping between two columns that partition the rows in the same way.

    Returns:
        The cell of `values` for each non-empty cell of `keys`. Empty if the partitions differ, or if they
        match trivially because there is only one key or every key is unique.
    """
    pairs = set(zip(keys, values, strict=True))
    if not len(pairs) == keys.nunique() == values.nunique():
        return {}
    non_empty_pairs = sorted((key, value) for key, value in pairs if key or value)
    if not all(key and value for key, value in non_empty_pairs):
        return {}
    return dict(non_empty_pairs) if 1 < len(non_empty_pairs) < keys.ne("").sum() else {}
