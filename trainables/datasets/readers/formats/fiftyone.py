"""The `labels.json` of FiftyOne's image classification and detection exports."""

from pydantic import BaseModel, TypeAdapter

from trainables.datasets.readers.formats.annotation_file import AnnotationFile
from trainables.datasets.readers.formats.base import ExportAdapter, merge_labels
from trainables.datasets.readers.schema import AnnotationRecord


class _Label(BaseModel):
    label: str


class _Dataset(BaseModel):
    classes: list[str] | None = None
    labels: dict[str, str | _Label | list[str | _Label] | None]
    """By file name without its suffix: a class name, or an index into `classes`."""


class FiftyOneAdapter(ExportAdapter):
    """Labels each image with its classification, or with the class of its detections."""

    tool = "FiftyOne"

    def detect(self, file: AnnotationFile) -> bool:
        dataset = file.first_json_object
        return isinstance(dataset.get("labels"), dict) and "classes" in dataset

    def read_records(self, file: AnnotationFile) -> list[AnnotationRecord]:
        records = []
        for dataset in TypeAdapter(list[_Dataset]).validate_python(file.json_items):
            class_names = {str(index): name for index, name in enumerate(dataset.classes or [])}
            for stem, value in dataset.labels.items():
                targets = value if isinstance(value, list) else [value or ""]
                texts = [target.label if isinstance(target, _Label) else target for target in targets]
                label = merge_labels(class_names.get(text.removesuffix(".0"), text) for text in texts)
                records.append(AnnotationRecord(stem, label))
        return records
