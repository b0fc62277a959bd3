"""The XML format "CVAT for images"."""

from xml.etree import ElementTree

from search_spaces.errors import BadInput
from trainables.datasets.readers.formats.annotation_file import AnnotationFile
from trainables.datasets.readers.formats.base import ExportAdapter, merge_labels
from trainables.datasets.readers.schema import AnnotationRecord

FORMATS_BY_ROOT_TAG = {"annotations": "a CVAT export without images", "annotation": "a Pascal VOC annotation"}


class CvatAdapter(ExportAdapter):
    """Labels each image with its tags, or else with its shapes. Any other XML is rejected."""

    tool = "CVAT"

    def detect(self, file: AnnotationFile) -> bool:
        return file.suffix == ".xml"

    def read_records(self, file: AnnotationFile) -> list[AnnotationRecord]:
        try:
            root = ElementTree.fromstring(file.text.lstrip())
        except ElementTree.ParseError as error:
            raise BadInput(f"invalid XML ({error})") from error
        images = root.findall("image") if root.tag == "annotations" else []
        if not images:
            actual_format = FORMATS_BY_ROOT_TAG.get(root.tag, "XML in an unknown format")
            raise BadInput(
                f'it is {actual_format}; export as "CVAT for images", or write a CSV with the columns path '
                "and label"
            )
        records = []
        for image in images:
            elements = image.findall("tag") or list(image)
            label = merge_labels(element.get("label", "") for element in elements)
            # A subset has an arbitrary name, such as "default", so it is not necessarily a split.
            metadata = {"cvat_subset": image.get("subset")}
            records.append(AnnotationRecord(image.get("name", ""), label, metadata=metadata))
        return records
