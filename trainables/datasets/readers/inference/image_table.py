"""`ImageTable`: a table whose header, data rows and path column are known."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pandas as pd

from search_spaces.errors import BadInput
from search_spaces.text import format_list
from trainables.datasets.readers.headers import normalize_header
from trainables.datasets.readers.table import Table
from trainables.datasets.spec import AmbiguousDatasetError

MAX_SUGGESTED_COLUMNS = 100


@dataclass(frozen=True)
class ImageTable:
    """A table with one row per image. Columns are identified by their index.

    Attributes:
        source: The table as it was read.
        headers: The headers as written; empty if the table has no header.
        rows: The data rows, indexed by line number, with "" for an empty cell.
        path_column: The column of image paths or ids.
    """

    source: Table
    headers: list[str]
    rows: pd.DataFrame
    path_column: int = 0

    @cached_property
    def keys(self) -> list[str]:
        """Each column's normalized header, or "" if it has none."""
        keys = [normalize_header(header) for header in self.headers]
        return keys + [""] * (self.rows.shape[1] - len(keys))

    @property
    def paths(self) -> pd.Series:
        """The cells of the path column."""
        return self.rows[self.path_column]

    def get_title(self, column: int) -> str:
        """Return how an option refers to `column`: by its header if that is unique, else by its number."""
        key = self.keys[column]
        return self.headers[column] if key and self.keys.count(key) == 1 else str(column + 1)

    def resolve_title(self, title: str) -> int:
        """Return the column with the header or the 1-based number `title`. Raise BadInput if none has."""
        columns = self.find_columns({normalize_header(title)} - {""})
        if len(columns) == 1:
            return columns[0]
        if title.isdecimal() and len(title) < 6 and 0 < int(title) <= len(self.keys):
            return int(title) - 1
        titles = [self.get_title(column) for column in range(min(len(self.keys), MAX_SUGGESTED_COLUMNS))]
        raise BadInput(f"{self.source} has no column {title}; its columns are {format_list(titles, 20)}")

    def find_columns(self, keys: Collection[str]) -> list[int]:
        """Return the columns whose normalized header is in `keys`."""
        return [column for column, key in enumerate(self.keys) if key in keys]

    def filter_rows(self, column: int, values: Collection[str]) -> Self:
        """Return the rows with one of `values` in `column`. Raise BadInput for a value that no row has."""
        rows = self.rows[self.rows[column].isin(values)]
        absent_values = set(values) - set(rows[column])
        if absent_values:
            raise BadInput(
                f"no row of {self.source} has the {self.get_title(column)} {min(absent_values)}; "
                f"its values are {format_list(self.rows[column].unique().tolist(), 10)}"
            )
        return replace(self, rows=rows)

    def with_paths(self, paths: pd.Series) -> Self:
        """Return the table with the cells of its path column replaced."""
        rows = self.rows.copy()
        rows[self.path_column] = paths
        return replace(self, rows=rows)

    def create_ambiguity_error(
        self, problem: str, option: str, columns: Sequence[int], effects: Mapping[str, str] | None = None
    ) -> AmbiguousDatasetError:
        """Return an error that asks the user to select one of `columns`.

        Args:
            problem: The start of a sentence, which the columns' titles complete.
            option: The name of the option that selects a column.
            columns: The candidates.
            effects: Further values of the option, or titles of candidates, each with its description.
        """
        titles = [self.get_title(column) for column in columns[:MAX_SUGGESTED_COLUMNS]]
        choices = dict.fromkeys(titles, "") | dict(effects or {})
        candidates = format_list(titles) if self.headers else f"column {format_list(titles)}"
        return AmbiguousDatasetError(
            f"{self.source}: {problem} {candidates}",
            {f"{option}={value}": effect for value, effect in choices.items()},
        )
