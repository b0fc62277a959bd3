"""The COCO JSON format."""

from collections import defaultdict

from pydantic import BaseModel, ConfigDict, TypeAdapter

from search_spaces.errors import BadInput
from trainables.datasets.readers.formats.annotation_file import AnnotationFile
from trainables.datasets.readers.formats.base import ExportAdapter, merge_labels
from trainables.datasets.readers.schema import AnnotationRecord

STANDARD_IMAGE_FIELDS = {"width", "height", "license", "coco_url", "flickr_url", "date_captured"}
"""These never hold a label, a split or a group. Any other field of an image is kept as metadata."""


class _Image(BaseModel):
    model_config = ConfigDict(extra="allow")

    id: str
    file_name: str


class _Category(BaseModel):
    id: str
    name: str


class _Annotation(BaseModel):
    image_id: str
    category_id: str | None = None


class _Dataset(BaseModel):
    images: list[_Image]
    categories: list[_Category] = []
    annotations: list[_Annotation] = []


class CocoAdapter(ExportAdapter):
    """Labels each image with the category of its annotations."""

    tool = "COCO"

    def detect(self, file: AnnotationFile) -> bool:
        match file.first_json_object:
            case {"images": [{"file_name": _}, *_]} as dataset:
                return "annotations" in dataset or "categories" in dataset
        return False

    def read_records(self, file: AnnotationFile) -> list[AnnotationRecord]:
        records = []
        for dataset in TypeAdapter(list[_Dataset]).validate_python(file.json_items):
            labels = _collect_labels_by_image_id(dataset)
            for image in dataset.images:
                fields = image.model_extra or {}
                metadata = {key: value for key, value in fields.items() if key not in STANDARD_IMAGE_FIELDS}
                label = merge_labels(labels[image.id])
                records.append(AnnotationRecord(image.file_name, label, metadata=metadata))
        return records


def _collect_labels_by_image_id(dataset: _Dataset) -> defaultdict[str, list[str]]:
    class_names = {category.id: category.name for category in dataset.categories}
    labels = defaultdict(list)
    for annotation in dataset.annotations:
        if annotation.category_id is None:
            continue
        if annotation.category_id not in class_names:
            raise BadInput(f"category_id {annotation.category_id} is not declared in `categories`")
        labels[annotation.image_id].append(class_names[annotation.category_id])
    return labels
