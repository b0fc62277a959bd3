"""Recognize the exports of annotation tools that have no adapter, in order to name them in a message."""

from collections import Counter

from search_spaces.errors import BadInput
from trainables.datasets.discovery import FileInventory
from trainables.datasets.readers.formats.annotation_file import AnnotationFile
from trainables.datasets.readers.formats.base import FormatAdapter
from trainables.datasets.readers.table import Table

KEYS_BY_TOOL = {
    "Labelbox": {"data_row", "projects"},
    "Labelbox (version 1)": {"Labeled Data", "External ID"},
    "Datumaro": {"categories", "items"},
    "LabelMe": {"shapes", "imagePath"},
    "Supervisely": {"tags", "objects", "size"},
    "V7 Darwin": {"item", "annotations"},
    "Create ML": {"image", "annotations"},
    "SageMaker Ground Truth": {"source-ref"},
    "FiftyOne database": {"samples"},
}
"""The keys that identify the first JSON object of each tool's export."""
TOOLS_BY_SIDECAR_SUFFIX = {".xml": "Pascal VOC", ".json": "LabelMe", ".txt": "YOLO"}


class UnsupportedExportAdapter(FormatAdapter):
    """Rejects the JSON exports of `KEYS_BY_TOOL`, which would be misread as free-form records."""

    def detect(self, file: AnnotationFile) -> bool:
        return _identify_tool(file) is not None

    def read(self, file: AnnotationFile) -> list[Table]:
        raise BadInput(
            f"{file.path} is a {_identify_tool(file)} export, which is not supported; export it as COCO, or "
            "write a CSV with the columns path and label"
        )


def describe_sidecars(inventory: FileInventory) -> tuple[str, ...]:
    """Return a note for each type of per-image annotation file that most images have."""
    image_stems = {path.stem for path in inventory.images}
    suffix_counts = Counter(path.suffix.lower() for path in inventory.others if path.stem in image_stems)
    return tuple(
        f"each image has a {suffix} file, as in the {tool} format; to use its labels, export them as COCO "
        "or write a CSV"
        for suffix, tool in TOOLS_BY_SIDECAR_SUFFIX.items()
        if 2 * suffix_counts[suffix] > len(image_stems)
    )


def _identify_tool(file: AnnotationFile) -> str | None:
    item = file.first_json_object
    # A flat record with the same keys is a free-form table.
    if not any(isinstance(value, dict | list) for value in item.values()):
        return None
    return next((tool for tool, keys in KEYS_BY_TOOL.items() if keys <= item.keys()), None)
