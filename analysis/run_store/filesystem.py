"""Whole-file reads and atomic writes in a directory, on a local disk or at a URI that pyarrow supports."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path, PurePosixPath
from typing import TypeVar
from urllib.parse import unquote

import pyarrow.fs
from pydantic import BaseModel

from search_spaces.errors import BadInput
from search_spaces.filesystem import atomic_paths, open_filesystem
from search_spaces.redaction import remove_credentials

T = TypeVar("T")


class CorruptFileError(BadInput):
    """A file exists, but its content cannot be parsed."""


def encode_text(content: bytes | str) -> bytes:
    """Encode text as UTF-8. A file name in it that was not valid UTF-8 gets its original bytes back."""
    return content.encode(errors="surrogateescape") if isinstance(content, str) else content


class FileStore:
    """A directory whose files are addressed by their relative POSIX path, called `name` below.

    Args:
        location: A local path or a URI such as s3://bucket/path. A URI may contain credentials and options. No
            connection is made until the first file operation.

    Attributes:
        is_local: Whether the directory is on a mounted file system, and not in an object store.
    """

    def __init__(self, location: str | PathLike[str]) -> None:
        text = fspath(location)
        self._is_uri = "://" in text
        if self._is_uri:
            base, separator, query = text.partition("?")
            self._uri = self._given_location = f"{base.rstrip('/')}{separator}{query}"
        else:
            self._given_location = text.rstrip("/") or "/"
            self._uri = Path(text).expanduser().resolve().as_uri()
        self.is_local = self._uri.startswith("file://")

    @property
    def location(self) -> str:
        """The location for messages and printed commands: with its options, and without credentials."""
        return remove_credentials(self._given_location)

    @property
    def absolute_location(self) -> str:
        """The canonical location: an absolute path, or a URI without credentials and options."""
        return unquote(remove_credentials(self._uri).partition("?")[0]).removeprefix("file://")

    @property
    def filesystem(self) -> pyarrow.fs.FileSystem:
        """The file system. The first access connects to it, and may raise BadInput or OSError."""
        return self._connection[0]

    @property
    def root(self) -> str:
        """The directory's path in `filesystem`."""
        return self._connection[1]

    def format_path(self, name: str) -> str:
        """Return the path of file `name` for a message: as the user would write it, without credentials."""
        if self._is_uri:
            return f"{unquote(self.location.partition('?')[0])}/{name}"
        return f"{self.location}/{name}".removeprefix("./")

    def get_uri(self, name: str) -> str:
        """Return the URI with which a worker opens file `name`. It includes credentials, so never log it."""
        base, _, query = self._uri.partition("?")
        options = query.split("&") if query else []
        region = self.filesystem.region if isinstance(self.filesystem, pyarrow.fs.S3FileSystem) else None
        if region and "region=" not in query:
            options.append(f"region={region}")  # Avoids a region lookup, which pyarrow does not retry.
        return f"{base}/{name}?{'&'.join(options)}" if options else f"{base}/{name}"

    def exists(self, name: str) -> bool:
        return self.filesystem.get_file_info(self._get_path(name)).type != pyarrow.fs.FileType.NotFound

    def is_file(self, name: str) -> bool:
        return self.filesystem.get_file_info(self._get_path(name)).is_file

    def list_names(self, directory: str = "") -> list[str]:
        """Return the sorted base names of the entries of `directory`, which need not exist."""
        return sorted(entry.base_name for entry in self._list_entries(directory, recursive=False))

    def list_files(self, directory: str) -> list[str]:
        """Return the sorted names of all files under `directory`, at any depth, relative to the store."""
        entries = self._list_entries(directory, recursive=True)
        return sorted(entry.path.removeprefix(f"{self.root}/") for entry in entries if entry.is_file)

    def read(self, name: str, parse: Callable[[bytes], T]) -> T:
        """Return the result of `parse` on the content of file `name`.

        Raises:
            FileNotFoundError: If the file does not exist.
            CorruptFileError: If `parse` raises any exception.
        """
        with self.filesystem.open_input_stream(self._get_path(name), compression=None) as file:
            content = file.read()
        try:
            return parse(content)
        except Exception as error:
            raise CorruptFileError(f"{self.format_path(name)} is corrupt") from error

    def write(self, name: str, content: bytes | str | BaseModel) -> None:
        """Write file `name` atomically. A pydantic model is written as JSON."""
        self.write_all({name: content.model_dump_json() if isinstance(content, BaseModel) else content})

    def write_all(self, files: Mapping[str, bytes | str]) -> None:
        """Write each file atomically. On a local disk, no file is replaced until all have been written."""
        with atomic_paths(self.filesystem, [self._get_path(name) for name in files]) as paths:
            for path, (name, content) in zip(paths, files.items(), strict=True):
                with self.annotate_write_errors(name):
                    self.make_directory(str(PurePosixPath(name).parent))
                    with self.filesystem.open_output_stream(path, compression=None) as file:
                        file.write(encode_text(content))

    @contextmanager
    def annotate_write_errors(self, name: str) -> Iterator[None]:
        """Add the path of file `name` to the message of any OSError."""
        try:
            yield
        except OSError as error:
            raise OSError(f"cannot write {self.format_path(name)}: {error}") from error

    def make_directory(self, name: str) -> None:
        """Create directory `name` and its parents. An object store needs no directories."""
        if self.is_local:
            self.filesystem.create_dir(self._get_path(name))

    def delete(self, name: str) -> None:
        """Delete file `name`, if it exists."""
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self._get_path(name))

    def delete_directory(self, name: str) -> None:
        """Delete directory `name` with its content, if it exists."""
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self._get_path(name))

    @cached_property
    def _connection(self) -> tuple[pyarrow.fs.FileSystem, str]:
        if self._uri.startswith("s3:"):
            self._check_endpoint()
        return open_filesystem(self._uri)

    def _check_endpoint(self) -> None:
        """Fail within seconds on a wrong S3 endpoint, which later requests would retry for minutes."""
        if not re.match(r"s3://[^/?]", self.location):
            raise BadInput(f"{self.location} names no bucket; write s3://BUCKET/PATH")
        filesystem, root = open_filesystem(self._uri, retry=False)
        try:
            filesystem.get_file_info(root)
        except OSError as error:
            if "NETWORK_CONNECTION" in str(error):
                raise OSError(f"cannot reach {self.location}: {error}") from error

    def _get_path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def _list_entries(self, directory: str, recursive: bool) -> list[pyarrow.fs.FileInfo]:
        path = self._get_path(directory).rstrip("/")
        return self.filesystem.get_file_info(
            pyarrow.fs.FileSelector(path, allow_not_found=True, recursive=recursive)
        )
