"""Image files without a table: a single image, a flat directory, or one directory per class."""

from dataclasses import replace

from search_spaces.errors import BadInput
from trainables.datasets.domain import Domain
from trainables.datasets.images import IMAGE_SUFFIXES, ImageFiles
from trainables.datasets.readers.cells import is_number
from trainables.datasets.readers.directory_labels import UNLABELLED_DIRECTORY_FORMAT, read_class_directories
from trainables.datasets.readers.formats.unsupported import describe_sidecars
from trainables.datasets.readers.layouts.base import DatasetPath, LayoutAdapter
from trainables.datasets.readers.layouts.masks import drop_masks


class ImageFileAdapter(LayoutAdapter):
    """Reads one image file as an unlabelled domain."""

    def detect(self, dataset: DatasetPath) -> bool:
        return dataset.path.suffix.lower() in IMAGE_SUFFIXES

    def read(self, dataset: DatasetPath) -> Domain:
        dataset.spec.check_options("one image")
        images = ImageFiles(dataset.path.parent, [dataset.path])
        return Domain(dataset.path.stem, format="one image", label_type=None, images=images, labels=None)


class ImageDirectoryAdapter(LayoutAdapter):
    """Reads a directory of images, with the classes and splits that its subdirectories define."""

    def detect(self, dataset: DatasetPath) -> bool:
        return bool(dataset.inventory.images)

    def read(self, dataset: DatasetPath) -> Domain:
        spec, inventory = dataset.spec, dataset.inventory
        spec.check_options("directories of images", "table", "level", "encoding", "masks", "class")
        if spec["label"] not in ("", "none", "folders"):
            raise BadInput(f"{inventory.root} has no table of images, so label= takes folders or none")
        images, mask_notes = drop_masks(ImageFiles(inventory.root, inventory.images), spec)
        domain = read_class_directories(images, dataset.directory_name, spec)
        domain = replace(domain, notes=mask_notes + describe_sidecars(inventory))
        if dataset.label_type == "numbers" and _has_single_text_label(domain):
            # The one directory that contains a drive's frames is not a class.
            domain = replace(domain, format=UNLABELLED_DIRECTORY_FORMAT, label_type=None, labels=None)
        return dataset.report_unread_files(domain)


def _has_single_text_label(domain: Domain) -> bool:
    labels = set() if domain.labels is None else set(domain.labels.tolist())
    return len(labels) == 1 and not is_number(labels.pop())
