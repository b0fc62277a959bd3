"""The JSON and CSV exports of the VGG Image Annotator (VIA)."""

from collections import defaultdict
from typing import Any

from pydantic import BaseModel, ConfigDict, Json, TypeAdapter

from trainables.datasets.readers.formats.annotation_file import AnnotationFile
from trainables.datasets.readers.formats.base import ExportAdapter, align_attributes, merge_labels
from trainables.datasets.readers.headers import normalize_header
from trainables.datasets.readers.schema import AnnotationRecord
from trainables.datasets.readers.table import HEADER_SEARCH_ROWS

REQUIRED_FIELDS = {"filename", "file_attributes"}
FIELDS_BY_HEADER_KEY = {normalize_header(name): name for name in (*REQUIRED_FIELDS, "region_attributes")}
_Attributes = dict[str, str | dict[str, bool]]
"""The value of a checkbox attribute maps each option to whether it is checked."""


class _Region(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    region_attributes: _Attributes | Json[_Attributes] = {}


class _Entry(_Region):
    """An image in a JSON export, or a CSV row, which is one region with its attributes as JSON text."""

    filename: str
    file_attributes: _Attributes | Json[_Attributes] = {}
    regions: list[_Region] | dict[str, _Region] = []


class ViaJsonAdapter(ExportAdapter):
    """Reads a project file or an annotation export: the file attributes, or else the region attributes."""

    tool = "VIA"
    label_headers = ("label",)

    def detect(self, file: AnnotationFile) -> bool:
        entries = _list_entries(file.first_json_object)
        return any(isinstance(entry, dict) and entry.keys() >= REQUIRED_FIELDS for entry in entries)

    def read_records(self, file: AnnotationFile) -> list[AnnotationRecord]:
        return _convert_entries([entry for item in file.json_items for entry in _list_entries(item)])


class ViaCsvAdapter(ExportAdapter):
    """Reads a CSV export: the file attributes, or else the region attributes."""

    tool = "VIA"
    label_headers = ("label",)

    def detect(self, file: AnnotationFile) -> bool:
        return _find_csv_header(file) is not None

    def read_records(self, file: AnnotationFile) -> list[AnnotationRecord]:
        header = _find_csv_header(file)
        assert header is not None
        header_index, fields = header
        entries = [
            {field: cell for field, cell in zip(fields, row, strict=True) if field and cell}
            for row in file.text_cells.iloc[header_index + 1 :].to_numpy()
        ]
        # A row that has none of the fields, such as a comment, is not an entry.
        return _convert_entries([entry for entry in entries if entry])


def _list_entries(item: Any) -> list[Any]:
    """Return the entries of a project, of a mapping from file ids to entries, or of one entry."""
    content = item.get("_via_img_metadata", item) if isinstance(item, dict) else item
    if isinstance(content, dict) and "filename" not in content:
        return list(content.values())
    return [content]


def _find_csv_header(file: AnnotationFile) -> tuple[int, list[str]] | None:
    """Return the header's row index, and each column's field name or ""."""
    for index, cells in enumerate(file.text_cells.head(HEADER_SEARCH_ROWS).fillna("").to_numpy()):
        fields = [FIELDS_BY_HEADER_KEY.get(normalize_header(cell), "") for cell in cells]
        if REQUIRED_FIELDS.issubset(fields):
            return index, fields
    return None


def _convert_entries(raw_entries: list[Any]) -> list[AnnotationRecord]:
    entries = TypeAdapter(list[_Entry]).validate_python(raw_entries)
    has_file_attributes = any(entry.file_attributes for entry in entries)
    labels_by_path: dict[str, dict[str, list[str]]] = {entry.filename: defaultdict(list) for entry in entries}
    for entry in entries:
        for attributes in [entry.file_attributes] if has_file_attributes else _list_region_attributes(entry):
            for name, value in attributes.items():
                labels_by_path[entry.filename][name] += _list_labels(value)
    records = [
        AnnotationRecord(path, attributes={name: merge_labels(values) for name, values in labels.items()})
        for path, labels in labels_by_path.items()
    ]
    return align_attributes(records, "file_attributes" if has_file_attributes else "region_attributes")


def _list_region_attributes(entry: _Entry) -> list[_Attributes]:
    regions = entry.regions.values() if isinstance(entry.regions, dict) else entry.regions
    return [region.region_attributes for region in (entry, *regions)]


def _list_labels(value: str | dict[str, bool]) -> list[str]:
    if isinstance(value, str):
        return [value]
    return [option for option, is_checked in value.items() if is_checked]
