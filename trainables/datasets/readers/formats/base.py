"""The interface of the format adapters."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import ClassVar

from pydantic import ValidationError

from search_spaces.errors import BadInput
from search_spaces.loader import format_validation_error
from trainables.datasets.readers.formats.annotation_file import AnnotationFile
from trainables.datasets.readers.headers import LABEL_HEADERS
from trainables.datasets.readers.schema import AnnotationRecord
from trainables.datasets.readers.table import Table, convert_records_to_cells


class FormatAdapter(ABC):
    """Reads one annotation file format.

    Subclass this for a container of free-form tables, such as CSV, and `ExportAdapter` for a format that
    defines the meaning of its fields.
    """

    @abstractmethod
    def detect(self, file: AnnotationFile) -> bool:
        """Return whether `file` is in this format, given that no earlier adapter detected it."""

    @abstractmethod
    def read(self, file: AnnotationFile) -> list[Table]:
        """Return the tables in `file`. Raise BadInput if it is malformed or exceeds a limit."""


class ExportAdapter(FormatAdapter):
    """Reads an annotation tool's export. A subclass implements `detect` and `read_records`.

    The records become a table with one column per field, so that `label=`, `rows=` and the other column
    options apply to an export as they do to a CSV file.

    Attributes:
        tool: The tool's name in messages.
        label_headers: The headers under which `AnnotationRecord.label` appears. "class" marks a format
            whose labels are always classes; under "label" their type is inferred.
    """

    tool: ClassVar[str]
    label_headers: ClassVar[tuple[str, ...]] = ("class",)

    @abstractmethod
    def read_records(self, file: AnnotationFile) -> list[AnnotationRecord]:
        """Return one record per image. Raise ValidationError or BadInput if `file` is malformed."""

    def read(self, file: AnnotationFile) -> list[Table]:
        guessed_encoding = file.guessed_encoding
        try:
            records = self.read_records(file)
        except (ValidationError, BadInput) as error:
            cause = format_validation_error(error) if isinstance(error, ValidationError) else error
            raise BadInput(f"cannot read {file.path} as an export of {self.tool}: {cause}") from error
        rows = [self._flatten_record(record) for record in records]
        cells = convert_records_to_cells(file.path, enumerate(rows, start=1))
        return [Table(file.path, cells, has_header=True, guessed_encoding=guessed_encoding, tool=self.tool)]

    def _flatten_record(self, record: AnnotationRecord) -> dict[str, object]:
        row = dict(record.metadata)
        if record.split is not None:
            row["split"] = record.split
        if record.group is not None:
            row["group_id"] = record.group
        row["path"] = record.path
        row.update(record.attributes)
        if record.label is not None:
            row.update(dict.fromkeys(self.label_headers, record.label))
        return row


def merge_labels(labels: Iterable[str]) -> str:
    """Merge the labels of one image's tags or shapes into one cell.

    Returns:
        The only distinct label, or "" if there is none. Several become a JSON list, which is rejected if
        that column is read as classes.
    """
    distinct_labels = sorted(set(labels) - {""})
    if len(distinct_labels) > 1:
        return json.dumps(distinct_labels, ensure_ascii=False)
    return distinct_labels[0] if distinct_labels else ""


def align_attributes(records: Sequence[AnnotationRecord], *aliases: str) -> list[AnnotationRecord]:
    """Give all `records` the same attributes. If there is only one attribute, make it the label.

    Args:
        records: Records with `attributes` and no `label`.
        *aliases: Further headers by which `label=` can select the only attribute.
    """
    names = list(dict.fromkeys(name for record in records for name in record.attributes))
    aligned_records = []
    for record in records:
        attributes = {name: record.attributes.get(name, "") for name in names}
        label = None
        if len(names) <= 1:
            value = attributes[names[0]] if names else ""
            attributes |= dict.fromkeys(aliases, value)
            # An attribute such as `class` or `value` is recognized as the label by its own name.
            if set(names).isdisjoint(LABEL_HEADERS):
                label = value
        aligned_records.append(replace(record, label=label, attributes=attributes))
    return aligned_records
