"""The annotation schema: what any table or export says about one image.

| field   | meaning                                                                  |
| ------- | ------------------------------------------------------------------------ |
| `path`  | the image's path, URL or id, as the file spells it                       |
| `label` | a class name, a class number or a regression target; "" if unlabelled    |
| `split` | the image's predefined split; "" if it has none                          |
| `group` | an identifier, such as a patient, whose images stay in one split; or ""  |

All four are text. An export adapter returns one `AnnotationRecord` per image, with the fields that its
format defines. `inference.pipeline` fills all four, for exports and free-form tables alike, and returns
them column by column as `Annotations`. Later code does not know which format they came from.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from search_spaces.errors import BadInput
from trainables.datasets.readers.table import Table
from trainables.datasets.steering_units import DriveLogFormat, parse_angle_scale


@dataclass(frozen=True)
class AnnotationRecord:
    """One image in an annotation tool's export.

    `label`, `split` and `group` are None if the format does not define them. They are then inferred from
    `attributes` and `metadata`, which are also the columns that options such as `label=` can select.

    Attributes:
        path: The image's path, URL or id.
        label: Its label, or "" if it is unlabelled.
        split: Its split, such as "train" or "validation".
        group: Its group, or "".
        attributes: Annotated values by attribute name, in a tool whose users define the attributes.
        metadata: Any other fields that the export has for the image.
    """

    path: str
    label: str | None = None
    split: str | None = None
    group: str | None = None
    attributes: Mapping[str, str] = field(default_factory=dict)
    metadata: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Annotations:
    """The annotation records of one or more tables.

    Attributes:
        records: One row per record, with the columns `path`, `label`, `split` and `group`, and three that
            describe its origin: `table`, `line` and `missing_label`, the text of a cell such as `NA` that
            was read as no label.
        label_key: The normalized header of the label column, which may imply the label type or the unit.
        label_title: The value of `label=` that selects the label column, or "" if there is none.
        group_title: The value of `group=` that selects the group column, or "" if there is none.
        class_numbers: Each class's number by its name, if the table has both.
        drive_log: The format of the driving log, if the table is one.
        notes: Messages for the user on how the tables were read.
    """

    records: pd.DataFrame
    label_key: str = ""
    label_title: str = ""
    group_title: str = ""
    class_numbers: dict[str, str] = field(default_factory=dict)
    drive_log: DriveLogFormat | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the annotations of several tables. The first labelled table describes the labels.

        Raises:
            BadInput: If the labelled tables differ in their driving log format or angle unit.
        """
        labelled_parts = [part for part in parts if part.has_labels] or parts
        if len({(part.drive_log, parse_angle_scale(part.label_key)) for part in labelled_parts}) > 1:
            raise BadInput(
                f"{parts[0].first_table} and the other tables differ in log format or angle unit, and "
                "cannot be joined"
            )
        return replace(
            labelled_parts[0],
            records=pd.concat([part.records for part in parts], ignore_index=True),
            group_title=max(part.group_title for part in parts),
            class_numbers={name: number for part in parts for name, number in part.class_numbers.items()},
            notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        )

    @property
    def labels(self) -> pd.Series:
        """The column `label`."""
        return self.records["label"]

    @property
    def has_labels(self) -> bool:
        """Whether any record has a label."""
        return bool(self.labels.ne("").any())

    @property
    def first_table(self) -> Table:
        """The table that the first record came from."""
        return self.records["table"].iloc[0]

    def select(self, mask: ArrayLike) -> Self:
        """Return the records for which `mask` is true."""
        return replace(self, records=self.records[np.asarray(mask, bool)].reset_index(drop=True))

    def with_columns(self, **columns: Any) -> Self:
        """Return the records with `columns` replaced, each by a sequence or by one value."""
        # The string dtype of pandas cannot hold a file name that is not valid UTF-8.
        series = {
            name: pd.Series(values, self.records.index, dtype=object) for name, values in columns.items()
        }
        return replace(self, records=self.records.assign(**series))

    def restore_missing_labels(self, classes: Iterable[str]) -> Self:
        """Return the records with a cell such as `NA` kept as a label if it is one of `classes`."""
        cells = self.records["missing_label"]
        is_class = cells.isin((set(cells) & set(classes)) - {""})
        return self.with_columns(
            label=self.labels.mask(is_class, cells), missing_label=cells.mask(is_class, "")
        )

    def create_error(self, index: int, problem: str) -> BadInput:
        """Return an error that locates `problem` at the file and line of the record at `index`."""
        record = self.records.iloc[index]
        return record["table"].create_error(record["line"], problem)
