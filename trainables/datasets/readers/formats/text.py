"""CSV, TSV and other delimited text, and the path lists of Office, VisDA and DomainNet."""

from trainables.datasets.readers.formats.annotation_file import AnnotationFile
from trainables.datasets.readers.formats.base import FormatAdapter
from trainables.datasets.readers.table import Table


class TextAdapter(FormatAdapter):
    """Reads any file that no other adapter detects."""

    def detect(self, file: AnnotationFile) -> bool:
        return True

    def read(self, file: AnnotationFile) -> list[Table]:
        return [Table(file.path, file.text_cells, guessed_encoding=file.guessed_encoding)]
