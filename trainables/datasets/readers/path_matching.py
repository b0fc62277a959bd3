"""Match the paths in a table to images, whichever machine and operating system wrote them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from trainables.datasets.discovery import scan_directory
from trainables.datasets.images import get_relative_name
from trainables.datasets.readers.urls import list_local_paths
from trainables.datasets.split_names import parse_split_name

MAX_PATH_COMPONENTS = 32


class NameIndex:
    """Looks up image names by their trailing path components, with or without the file extension.

    The time for a lookup does not depend on the number of names.

    Args:
        names: The relative paths to index.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact_indices = {name: index for index, name in enumerate(names)}

    def find(self, query: str) -> list[int]:
        """Return the indices of the names that match the path, id or URL `query` best.

        Letter case is ignored only if no name matches in the given case.
        """
        if query in self._exact_indices:
            return [self._exact_indices[query]]
        for spelling in _generate_spellings(query):
            indices = self._case_sensitive.find(spelling) or self._case_insensitive.find(spelling.casefold())
            if indices:
                return indices
        return []

    @cached_property
    def _case_sensitive(self) -> "_SubpathIndex":
        return _SubpathIndex(self.names)

    @cached_property
    def _case_insensitive(self) -> "_SubpathIndex":
        return _SubpathIndex([name.casefold() for name in self.names])


class ImageFinder:
    """Finds image files under a directory, which is scanned only if a path does not resolve directly.

    Args:
        directory: The directory to search recursively.
        images: All image files under `directory`, if it has been scanned already.
    """

    def __init__(self, directory: Path, images: list[Path] | None = None) -> None:
        self.directory = directory
        self._scanned_images = images

    @cached_property
    def images(self) -> list[Path]:
        """All image files under the directory."""
        if self._scanned_images is None:
            return scan_directory(self.directory).images
        return self._scanned_images

    def contains(self, query: str) -> bool:
        """Return whether the path, id or URL `query` matches any file."""
        return bool(self._resolve_path(query) or self._index.find(query))

    def contains_subpath(self, query: str) -> bool:
        """Return whether a trailing part of `query` with at least one directory is a file. Never scans."""
        return any(self._resolve_path(subpath) for subpath in _list_subpaths(query)[:-1])

    def find(self, query: str, split: str) -> list[Path]:
        """Return the files that match `query` best. Of several, prefer those in a directory of `split`."""
        path = self._resolve_path(query)
        if path:
            return [path]
        indices = self._index.find(query)
        if split and len(indices) > 1:
            indices = [index for index in indices if self._is_in_split(index, split)] or indices
        return [self.images[index] for index in indices]

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex([get_relative_name(self.directory, path) for path in self.images])

    def _resolve_path(self, query: str) -> Path | None:
        path = self.directory / query.replace("\\", "/")
        # Path.is_file raises for a name that is too long.
        return path if os.path.isfile(path) else None  # noqa: PTH113

    def _is_in_split(self, index: int, split: str) -> bool:
        directories = self._index.names[index].split("/")[:-1]
        return any(parse_split_name(directory).split == split for directory in directories)


class _SubpathIndex:
    def __init__(self, names: Sequence[str]) -> None:
        self._by_full_path: dict[str, list[int]] = defaultdict(list)
        self._by_subpath: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(names):
            subpaths = _list_subpaths(name)
            self._add_subpaths(subpaths, index)
            stem, dot, extension = subpaths[-1].rpartition(".")
            if stem:
                self._add_subpaths([subpath.removesuffix(dot + extension) for subpath in subpaths], index)

    def find(self, query: str) -> list[int]:
        """Either the query or the indexed name may have leading directories that the other lacks."""
        full_path, *subpaths = _list_subpaths(query)
        indices = self._by_full_path.get(full_path) or self._by_subpath.get(full_path)
        if indices:
            return indices
        return next(
            (self._by_full_path[subpath] for subpath in subpaths if subpath in self._by_full_path), []
        )

    def _add_subpaths(self, subpaths: list[str], index: int) -> None:
        self._by_full_path[subpaths[0]].append(index)
        for subpath in subpaths:
            self._by_subpath[subpath].append(index)


def _generate_spellings(query: str) -> Iterator[str]:
    yield query
    yield from list_local_paths(query)
    # A table that contains a file name that is not valid UTF-8 was decoded as Windows-1252.
    with suppress(UnicodeError):
        yield os.fsdecode(query.encode("cp1252"))


def _list_subpaths(path: str) -> list[str]:
    """Return `a/b/c`, `b/c` and `c` for the path `a/b/c`, with either kind of slash."""
    parts = [part for part in re.split(r"[\\/]", unicodedata.normalize("NFC", path)) if part.strip(".")]
    parts = parts[-MAX_PATH_COMPONENTS:] or [path]
    return ["/".join(parts[start:]) for start in range(len(parts))]
