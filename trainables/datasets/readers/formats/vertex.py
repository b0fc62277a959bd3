"""Vertex AI's JSON Lines export of an image dataset."""

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter

from trainables.datasets.readers.formats.annotation_file import AnnotationFile
from trainables.datasets.readers.formats.base import ExportAdapter, merge_labels
from trainables.datasets.readers.schema import AnnotationRecord

SPLIT_KEY = "aiplatform.googleapis.com/ml_use"


class _Label(BaseModel):
    name: str = Field(alias="displayName")


class _DataItem(BaseModel):
    uri: str = Field(alias="imageGcsUri")
    labels: list[_Label] | _Label = Field(
        [],
        validation_alias=AliasChoices(
            "classificationAnnotation", "classificationAnnotations", "boundingBoxAnnotations"
        ),
    )
    resource_labels: dict[str, str] = Field({}, alias="dataItemResourceLabels")


class VertexAdapter(ExportAdapter):
    """Reads each image's label and split."""

    tool = "Vertex AI"
    label_headers = ("class", "classificationAnnotation")

    def detect(self, file: AnnotationFile) -> bool:
        return "imageGcsUri" in file.first_json_object

    def read_records(self, file: AnnotationFile) -> list[AnnotationRecord]:
        records = []
        for item in TypeAdapter(list[_DataItem]).validate_python(file.json_items):
            labels = item.labels if isinstance(item.labels, list) else [item.labels]
            records.append(
                AnnotationRecord(
                    path=item.uri,
                    label=merge_labels(label.name for label in labels),
                    split=item.resource_labels.get(SPLIT_KEY, ""),
                )
            )
        return records
