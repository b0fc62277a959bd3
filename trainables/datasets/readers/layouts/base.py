"""The interface of the layout adapters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from trainables.datasets.discovery import FileInventory, check_image_formats, scan_directory
from trainables.datasets.domain import Domain
from trainables.datasets.readers.assembly.image_locator import ImageLocator
from trainables.datasets.readers.assembly.table_selection import TableSelection, select_tables_in_directory
from trainables.datasets.spec import DatasetSpec
from trainables.task_types.base import LabelType


@dataclass(frozen=True)
class DatasetPath:
    """The input of the layout adapters. Its properties apply to a directory, which is scanned only once.

    Attributes:
        path: An existing file or directory.
        spec: The reading options.
        label_type: How to read integer labels, or None to infer it.
    """

    path: Path
    spec: DatasetSpec
    label_type: LabelType | None

    @property
    def directory_name(self) -> str:
        """The directory's real name, also if `path` is `.` or a symbolic link."""
        return self.path.resolve().name

    @cached_property
    def inventory(self) -> FileInventory:
        """The files under the directory."""
        return scan_directory(self.path, self.spec)

    @cached_property
    def locator(self) -> ImageLocator:
        """The locator for the images that the directory's tables list."""
        return ImageLocator(self.path, self.spec, self.inventory)

    @cached_property
    def table_selection(self) -> TableSelection:
        """The tables that annotate the directory."""
        # A table of images in an unsupported format would otherwise be reported as listing no images.
        check_image_formats(self.inventory, self.spec)
        return select_tables_in_directory(
            self.inventory, self.spec, lambda table_path: self.locator.choose_finder(table_path).contains
        )

    def report_unread_files(self, domain: Domain, used_array: Path | None = None) -> Domain:
        """Return `domain` with a note on the files that are not images, selected tables or `used_array`."""
        arrays = [path for path in self.inventory.arrays if path != used_array]
        unread_paths = [*self.table_selection.unread_paths, *arrays, *self.inventory.others]
        return replace(domain, notes=(*domain.notes, *self.inventory.describe_unread(unread_paths)))


class LayoutAdapter(ABC):
    """Reads datasets that are stored in one layout."""

    @abstractmethod
    def detect(self, dataset: DatasetPath) -> bool:
        """Return whether `dataset` has this layout, given that no earlier adapter detected it."""

    @abstractmethod
    def read(self, dataset: DatasetPath) -> Domain:
        """Return the domain. Raise BadInput if it is malformed or ambiguous, or an option does not apply."""
