"""Images with annotation tables, given by the path of a table or of their directory."""

import re
from pathlib import Path

from search_spaces.errors import BadInput
from trainables.datasets.domain import Domain
from trainables.datasets.readers.assembly.builder import build_domain
from trainables.datasets.readers.assembly.image_locator import ImageLocator
from trainables.datasets.readers.assembly.table_selection import select_tables_in_file
from trainables.datasets.readers.formats.annotation_file import JSON_SUFFIXES
from trainables.datasets.readers.formats.registry import list_supported_tools
from trainables.datasets.readers.layouts.base import DatasetPath, LayoutAdapter
from trainables.datasets.spec import AmbiguousDatasetError
from trainables.datasets.split_names import GENERIC_WORDS


class TableFileAdapter(LayoutAdapter):
    """Reads any file that no other adapter detects as a table, and only the images that it lists."""

    def detect(self, dataset: DatasetPath) -> bool:
        return True

    def read(self, dataset: DatasetPath) -> Domain:
        path, spec = dataset.path, dataset.spec
        if spec["unlisted"]:
            raise BadInput(f"unlisted= requires the path of the directory, with table={path.name}")
        locator = ImageLocator(path.parent, spec)
        tables = select_tables_in_file(
            path, spec, image_exists=lambda name: locator.choose_finder(path, name).contains(name)
        )
        if not tables:
            raise _create_no_path_column_error(path)
        return build_domain(tables, locator, _derive_domain_name(path), dataset.label_type)


class TableDirectoryAdapter(LayoutAdapter):
    """Reads a directory with one table, or with one per split or shard."""

    def detect(self, dataset: DatasetPath) -> bool:
        return bool(dataset.table_selection.tables)

    def read(self, dataset: DatasetPath) -> Domain:
        tables = dataset.table_selection.tables
        domain = build_domain(tables, dataset.locator, dataset.directory_name, dataset.label_type)
        return dataset.report_unread_files(domain)


def _derive_domain_name(path: Path) -> str:
    """Use the directory's name, except for lists such as `amazon_list.txt`, which often share a directory."""
    name = ""
    if path.suffix.lower() == ".txt":
        name = "_".join(word for word in re.split("[_ ]", path.stem) if word.casefold() not in GENERIC_WORDS)
    return name or path.resolve().parent.name


def _create_no_path_column_error(path: Path) -> AmbiguousDatasetError:
    if path.suffix.lower() in JSON_SUFFIXES:
        path_option = "path=KEY"
        problem = (
            f"{path} is neither a list of records that identify images in {path.parent}, nor an export of "
            f"{', '.join(list_supported_tools())} that does; if its records are nested, write a CSV with the "
            "columns path and label"
        )
    else:
        path_option = "path=COLUMN"
        problem = (
            f"{path} is neither a driving log nor a table with a column of image paths, or of the names of "
            f"images in {path.parent}; if it contains the pixels themselves, save them with numpy.savez"
        )
    return AmbiguousDatasetError(
        problem, {"images=DIR": "to specify the images' directory", path_option: "to specify their paths"}
    )
