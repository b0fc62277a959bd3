"""Free-form JSON and JSON Lines."""

from trainables.datasets.readers.cells import is_image_path
from trainables.datasets.readers.formats.annotation_file import JSON_SUFFIXES, AnnotationFile
from trainables.datasets.readers.formats.base import FormatAdapter
from trainables.datasets.readers.table import NumberedRecord, Table, convert_records_to_cells


class JsonRecordsAdapter(FormatAdapter):
    """Reads one flat object per image, a list of paths, or an object that maps each path to its label."""

    def detect(self, file: AnnotationFile) -> bool:
        return file.suffix in JSON_SUFFIXES

    def read(self, file: AnnotationFile) -> list[Table]:
        records: list[NumberedRecord] = []
        for line, item in file.numbered_json_items:
            if not isinstance(item, dict):
                records.append((line, {"path": item}))
            elif item and all(map(is_image_path, item)):
                entries = [{"path": path, "label": label} for path, label in item.items()]
                records += enumerate(entries, start=line)
            else:
                records.append((line, item))
        cells = convert_records_to_cells(file.path, records)
        return [Table(file.path, cells, has_header=True, guessed_encoding=file.guessed_encoding)]
