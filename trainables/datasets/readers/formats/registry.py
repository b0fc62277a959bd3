"""The list of annotation file formats."""

from trainables.datasets.readers.formats.annotation_file import AnnotationFile
from trainables.datasets.readers.formats.base import ExportAdapter, FormatAdapter
from trainables.datasets.readers.formats.coco import CocoAdapter
from trainables.datasets.readers.formats.cvat import CvatAdapter
from trainables.datasets.readers.formats.fiftyone import FiftyOneAdapter
from trainables.datasets.readers.formats.json_records import JsonRecordsAdapter
from trainables.datasets.readers.formats.label_studio import LabelStudioAdapter
from trainables.datasets.readers.formats.parquet import ParquetAdapter
from trainables.datasets.readers.formats.text import TextAdapter
from trainables.datasets.readers.formats.unsupported import UnsupportedExportAdapter
from trainables.datasets.readers.formats.vertex import VertexAdapter
from trainables.datasets.readers.formats.via import ViaCsvAdapter, ViaJsonAdapter
from trainables.datasets.readers.formats.workbook import WorkbookAdapter
from trainables.datasets.readers.table import Table

FORMATS: list[FormatAdapter] = [
    # Binary
    ParquetAdapter(),
    WorkbookAdapter(),
    # JSON
    LabelStudioAdapter(),
    CocoAdapter(),
    FiftyOneAdapter(),
    ViaJsonAdapter(),
    VertexAdapter(),
    UnsupportedExportAdapter(),
    JsonRecordsAdapter(),
    # XML
    CvatAdapter(),
    # Other text
    ViaCsvAdapter(),
    TextAdapter(),
]
"""The first adapter that detects a file reads it, so a specific format precedes its generic container."""


def read_tables(file: AnnotationFile) -> list[Table]:
    """Return the tables in `file`: one per sheet of a workbook, and one for any other format.

    Raises:
        BadInput: If `file` is malformed, exceeds a limit, or is the export of an unsupported tool.
    """
    adapter = next(adapter for adapter in FORMATS if adapter.detect(file))
    return adapter.read(file)


def list_supported_tools() -> list[str]:
    """Return the names of the annotation tools whose exports can be read."""
    return list(dict.fromkeys(adapter.tool for adapter in FORMATS if isinstance(adapter, ExportAdapter)))
