"""Label Studio's JSON export. Its CSV and JSON-MIN exports are free-form tables with URLs as paths."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter

from trainables.datasets.readers.cells import is_image_path
from trainables.datasets.readers.formats.annotation_file import AnnotationFile
from trainables.datasets.readers.formats.base import ExportAdapter, align_attributes, merge_labels
from trainables.datasets.readers.schema import AnnotationRecord
from trainables.datasets.readers.urls import list_local_paths


class _Value(BaseModel):
    choices: list[str] = Field(
        [],
        validation_alias=AliasChoices(
            "choices", "labels", "rectanglelabels", "polygonlabels", "brushlabels", "ellipselabels"
        ),
    )
    taxonomy: list[list[str]] = []
    number: str = Field("", validation_alias=AliasChoices("number", "rating"))


class _Result(BaseModel):
    from_name: str = "choice"
    value: _Value = _Value()


class _Annotation(BaseModel):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] = Field([], validation_alias=AliasChoices("annotations", "completions"))


class LabelStudioAdapter(ExportAdapter):
    """Reads one record per task. Cancelled annotations and model predictions are ignored."""

    tool = "Label Studio"
    label_headers = ("label",)

    def detect(self, file: AnnotationFile) -> bool:
        data = file.first_json_object.get("data")
        return isinstance(data, dict) and bool(_find_image_key(data))

    def read_records(self, file: AnnotationFile) -> list[AnnotationRecord]:
        records = []
        for task in TypeAdapter(list[_Task]).validate_python(file.json_items):
            metadata = dict(task.data)
            path = metadata.pop(_find_image_key(task.data), "")
            records.append(AnnotationRecord(path, attributes=_collect_attributes(task), metadata=metadata))
        return align_attributes(records)


def _find_image_key(data: dict[str, Any]) -> str:
    for key, value in data.items():
        if isinstance(value, str) and any(map(is_image_path, [value, *list_local_paths(value)])):
            return key
    return ""


def _collect_attributes(task: _Task) -> dict[str, str]:
    """Merge the task's ground-truth annotations, or else all of its submitted annotations."""
    submitted = [annotation for annotation in task.annotations if not annotation.was_cancelled]
    ground_truth = [annotation for annotation in submitted if annotation.ground_truth]
    labels_by_attribute = defaultdict(list)
    for annotation in ground_truth or submitted:
        for attribute, label in _generate_labels(annotation):
            labels_by_attribute[attribute].append(label)
    return {attribute: merge_labels(labels) for attribute, labels in labels_by_attribute.items()}


def _generate_labels(annotation: _Annotation) -> Iterator[tuple[str, str]]:
    for result in annotation.result:
        taxonomy_leaves = [branch[-1] for branch in result.value.taxonomy if branch]
        for label in [*result.value.choices, *taxonomy_leaves]:
            yield result.from_name, label
        if result.value.number:
            yield "value", result.value.number
