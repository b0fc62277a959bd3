"""The list of dataset layouts."""

from pathlib import Path

from search_spaces.errors import BadInput
from trainables.datasets.discovery import FileInventory, get_workaround
from trainables.datasets.domain import Domain
from trainables.datasets.images import IMAGE_SUFFIXES
from trainables.datasets.readers.layouts.arrays import ArrayDirectoryAdapter, ArrayFileAdapter
from trainables.datasets.readers.layouts.base import DatasetPath, LayoutAdapter
from trainables.datasets.readers.layouts.comma import CommaAdapter
from trainables.datasets.readers.layouts.image_files import ImageDirectoryAdapter, ImageFileAdapter
from trainables.datasets.readers.layouts.tables import TableDirectoryAdapter, TableFileAdapter
from trainables.datasets.spec import DatasetSpec
from trainables.task_types.base import LabelType

FILE_LAYOUTS: list[LayoutAdapter] = [ImageFileAdapter(), ArrayFileAdapter(), TableFileAdapter()]
DIRECTORY_LAYOUTS: list[LayoutAdapter] = [
    CommaAdapter(),
    TableDirectoryAdapter(),
    ImageDirectoryAdapter(),
    ArrayDirectoryAdapter(),
]


def read_path(path: Path, spec: DatasetSpec, label_type: LabelType | None) -> Domain:
    """Read the dataset at `path` with the first adapter that detects its layout.

    Args:
        path: An existing file or directory.
        spec: The reading options. The caller applies those that are common to all layouts.
        label_type: How to read integer labels, or None to infer it.

    Raises:
        BadInput: If `path` contains no dataset, or a malformed or ambiguous one.
    """
    dataset = DatasetPath(path, spec, label_type)
    for adapter in DIRECTORY_LAYOUTS if path.is_dir() else FILE_LAYOUTS:
        if adapter.detect(dataset):
            return adapter.read(dataset)
    raise BadInput(_describe_unknown_layout(dataset.inventory))


def _describe_unknown_layout(inventory: FileInventory) -> str:
    root = inventory.root
    if inventory.arrays:
        names = inventory.format_paths(inventory.arrays)
        return f"{root} contains several datasets ({names}); pass the path of one"
    for path in inventory.others:
        workaround = get_workaround(path)
        if workaround:
            return f"{root} contains no images, and {path.name} is in an unsupported format; {workaround}"
    message = f"{root} contains no images ({' '.join(IMAGE_SUFFIXES)}), table of images, drive or array file"
    other_paths = [*inventory.tables, *inventory.others]
    return f"{message}; it has {inventory.format_paths(other_paths)}" if other_paths else message
