"""Parquet tables, including the embedded images and class names of Hugging Face `datasets`."""

import io
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from search_spaces.errors import BadInput
from trainables.datasets.images import EncodedImages, stamp_files
from trainables.datasets.readers.formats.annotation_file import AnnotationFile
from trainables.datasets.readers.formats.base import FormatAdapter
from trainables.datasets.readers.table import (
    Table,
    check_byte_count,
    check_cell_count,
    convert_read_errors,
    convert_records_to_cells,
)

MAX_PARQUET_BYTES = 8 << 30
MIN_BYTES_PER_ROW = 256
"""An estimate of a row's memory as Python objects, however well the file compresses it."""


@dataclass(frozen=True)
class EmbeddedImages(EncodedImages):
    """Images stored in the rows of tables. Each attribute has one element per image.

    Attributes:
        tables: The table that contains the image.
        lines: The image's line number in that table, from 1.
        names: The image's name.
    """

    tables: Sequence[Table]
    lines: Sequence[int]
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.names)

    def compute_fingerprint(self) -> str:
        files = list(dict.fromkeys(table.file for table in self.tables))
        return f"{stamp_files(files)} {self.lines} {self.explicit_range} {self.band_options}"

    def get_name(self, index: int) -> str:
        return self.names[index]

    def get_content(self, index: int) -> io.BytesIO:
        return io.BytesIO(self.tables[index].embedded_images[self.lines[index] - 1].as_py() or b"")


class ParquetAdapter(FormatAdapter):
    """Reads a whole Parquet file into memory. A binary column holds the encoded images."""

    def detect(self, file: AnnotationFile) -> bool:
        return file.suffix == ".parquet"

    def read(self, file: AnnotationFile) -> list[Table]:
        import pyarrow.parquet as pq

        path = file.path
        with convert_read_errors(path, "Parquet"):
            metadata = pq.read_metadata(path)
            row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
            uncompressed_bytes = sum(row_group.total_byte_size for row_group in row_groups)
        estimated_bytes = max(uncompressed_bytes, MIN_BYTES_PER_ROW * metadata.num_rows)
        check_byte_count(path, estimated_bytes, MAX_PARQUET_BYTES)
        check_cell_count(path, metadata.num_rows * metadata.num_columns)

        with convert_read_errors(path, "Parquet"):
            arrow_table = pq.ParquetFile(path).read()
            arrow_table.validate(full=True)
            columns, images = _separate_images(arrow_table)
            records = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
            cells = convert_records_to_cells(path, enumerate(records, start=1))
        class_names = _read_class_names(arrow_table.schema)
        return [Table(path, cells, has_header=True, embedded_images=images, class_names=class_names)]


def _separate_images(arrow_table: pa.Table) -> tuple[dict[str, list[Any]], Any]:
    """Return the non-binary columns by name, and the column of encoded images or None."""
    # Hugging Face stores an image as a struct, which becomes the columns `image.bytes` and `image.path`.
    flat_table = arrow_table.flatten()
    arrays = dict(zip(flat_table.column_names, flat_table.columns, strict=True))
    binary_names = [name for name, array in arrays.items() if array.type in (pa.binary(), pa.large_binary())]
    binary_arrays = [arrays.pop(name) for name in binary_names]
    image_arrays = [array for array in binary_arrays if array.null_count < len(array)]
    if len(image_arrays) > 1:
        raise BadInput(f"it has several image columns, {' and '.join(binary_names)}; keep one")

    columns = {name: array.to_pylist() for name, array in arrays.items()}
    if binary_names:
        path_name = binary_names[0].removesuffix("bytes") + "path"
        paths = columns.pop(path_name, None) or columns.pop("path", None) or [None] * len(flat_table)
        columns = {"path": paths} | columns
    if not image_arrays:
        return columns, None
    columns["path"] = [path or str(index) for index, path in enumerate(columns["path"])]
    return columns, image_arrays[0]


def _read_class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Return the names of each `ClassLabel` column, if the schema has Hugging Face metadata."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            column: [str(name) for name in feature["names"]]
            for column, feature in features.items()
            if "names" in feature
        }
    return {}
