"""The stages that map a table's columns to the annotation schema.

| stage | module          | determines                                     | overridden by |
| ----- | --------------- | ---------------------------------------------- | ------------- |
| 1     | `structure`     | the header, the data rows and the path column  | `path=`       |
| 2     | `row_selection` | the rows to read                               | `rows=`       |
| 3     | `drive_logs`    | whether it is a driving log, and its format    | `type=`       |
| 4     | `frame_order`   | the chronological order of a drive's rows      |               |
| 5     | `label_column`  | the labels                                     | `label=`      |
| 6     | `group_column`  | the groups                                     | `group=`      |
| 7     | `split_column`  | the predefined splits                          | `split=`      |

Stage 1 runs on every candidate file, to select a dataset's tables. A stage with several plausible results
raises `AmbiguousDatasetError` with its option.

These heuristics are frozen, since each new one can change how an existing table is read. Support another
format with an adapter in `formats`; an unusual table needs only an option.
"""

import numpy as np
import pandas as pd

from trainables.datasets.readers.inference.drive_logs import detect_drive_log
from trainables.datasets.readers.inference.frame_order import sort_frames
from trainables.datasets.readers.inference.group_column import find_group_column, read_groups
from trainables.datasets.readers.inference.image_table import ImageTable
from trainables.datasets.readers.inference.label_column import infer_label_column, read_label_column
from trainables.datasets.readers.inference.row_selection import check_single_domain, select_rows
from trainables.datasets.readers.inference.split_column import infer_splits
from trainables.datasets.readers.schema import Annotations
from trainables.datasets.spec import DatasetSpec


def infer_annotations(table: ImageTable, spec: DatasetSpec) -> tuple[Annotations, ImageTable]:
    """Run stages 2 to 6.

    Returns:
        The annotations, without splits, and the rows of `table` that they came from, in the same order.

    Raises:
        BadInput: If a column is ambiguous, an option names no column, or a row has no path.
    """
    table = select_rows(table, spec)

    drive = detect_drive_log(table, spec)
    if drive:
        table = drive.table

    notes: tuple[str, ...] = ()
    sorted_table = sort_frames(table) if drive or spec["unit"] else None
    if sorted_table:
        table = sorted_table
        notes = ("its rows were out of order, and are sorted by frame number",)

    if drive and spec["label"] != "none":
        label_column = read_label_column(table, drive.angle_columns[0])
    else:
        label_column = infer_label_column(table, spec)
    labels = label_column.labels.mask(label_column.labels.isin(spec.get_all("blank")), "")

    # A drive is split into contiguous blocks, so its session numbers are not groups by default.
    group_column = None
    if spec["group"] or not drive:
        group_column = find_group_column(table, spec, label_column.title)

    columns = {
        "path": table.paths,
        "label": labels,
        "group": read_groups(table, group_column),
        "missing_label": label_column.missing_labels,
    }
    records = pd.DataFrame({name: cells.to_numpy() for name, cells in columns.items()}, dtype=object)
    annotations = Annotations(
        records.assign(split="", table=table.source, line=table.rows.index),
        label_key=label_column.key,
        label_title=label_column.title,
        group_title="" if group_column is None else table.get_title(group_column),
        class_numbers=label_column.class_numbers,
        drive_log=drive.log_format if drive else None,
        notes=notes,
    )
    pathless_indices = np.flatnonzero(records["path"] == "")
    if pathless_indices.size:
        raise annotations.create_error(pathless_indices[0], "the row has no image path")
    return annotations, table


def infer_annotations_with_splits(table: ImageTable, spec: DatasetSpec, default_split: str) -> Annotations:
    """Run stages 2 to 7, for a table that defines a domain.

    Args:
        table: The result of stage 1.
        spec: The options that override the stages.
        default_split: The split of every row if no column gives one; may be "".

    Raises:
        BadInput: As `infer_annotations` does, and if the rows belong to several domains or unknown splits.
    """
    annotations, table = infer_annotations(table, spec)
    check_single_domain(table, spec, annotations.label_title)
    splits = infer_splits(table, spec)
    return annotations.with_columns(split=default_split if splits is None else splits.to_numpy())
