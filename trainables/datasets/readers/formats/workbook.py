"""Excel workbooks."""

import re
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from trainables.datasets.readers.formats.annotation_file import AnnotationFile
from trainables.datasets.readers.formats.base import FormatAdapter
from trainables.datasets.readers.table import (
    Table,
    check_byte_count,
    convert_read_errors,
    convert_rows_to_cells,
)

MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


class WorkbookAdapter(FormatAdapter):
    """Reads each sheet as a table."""

    def detect(self, file: AnnotationFile) -> bool:
        return file.suffix == ".xlsx"

    def read(self, file: AnnotationFile) -> list[Table]:
        import openpyxl  # Slow to import, and rarely needed.

        path = file.path
        check_byte_count(path, path.stat().st_size)
        with convert_read_errors(path, "a workbook"), zipfile.ZipFile(path) as archive:
            uncompressed_bytes = sum(member.file_size for member in archive.infolist())
        check_byte_count(path, uncompressed_bytes)
        with (
            convert_read_errors(path, "a workbook"),
            warnings.catch_warnings(action="ignore"),  # openpyxl warns about unsupported styles.
            path.open("rb") as stream,
            closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as workbook,
        ):
            has_several_sheets = len(workbook.worksheets) > 1
            return [
                Table(path, _read_sheet(path, sheet), sheet=sheet.title if has_several_sheets else "")
                for sheet in workbook.worksheets
            ]


def _read_sheet(path: Path, sheet: Any) -> pd.DataFrame:
    sheet.reset_dimensions()  # Many programs store wrong dimensions.
    # Unlike a line of text, a sheet's row has no length, so trailing cells are empty and not absent.
    cells = convert_rows_to_cells(path, enumerate(sheet.iter_rows(values_only=True), start=1)).fillna("")
    # openpyxl lists merged ranges only in read-write mode, where it allocates every cell that they cover.
    with sheet._get_source() as source:
        _fill_merged_cells(cells, source.read())
    return cells


def _fill_merged_cells(cells: pd.DataFrame, sheet_xml: bytes) -> None:
    """Copy a merged range's value down its first column only, since a range across columns is a title."""
    from openpyxl.utils import range_boundaries

    for reference in MERGED_RANGE.findall(sheet_xml):
        first_column, first_line, _, last_line = range_boundaries(reference.decode())
        if first_line in cells.index and first_column <= cells.shape[1]:
            cells.loc[first_line:last_line, first_column - 1] = cells.at[first_line, first_column - 1]
