"""Presents a checkpoint at any URI to a Trainable as a local directory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pyarrow.fs import LocalFileSystem, copy_files

from search_spaces.filesystem import open_filesystem


@contextmanager
def download_checkpoint(uri: str) -> Iterator[str]:
    """Yield a local directory with the checkpoint's files. It lacks them if the checkpoint is missing."""
    filesystem, path = open_filesystem(uri)
    if isinstance(filesystem, LocalFileSystem):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="sweep-checkpoint-") as directory:
        with suppress(FileNotFoundError):
            copy_files(path, directory, source_filesystem=filesystem, use_threads=False)
        yield directory


@contextmanager
def upload_checkpoint(uri: str) -> Iterator[str]:
    """Yield an empty local directory, whose files are at `uri` after the block."""
    filesystem, path = open_filesystem(uri)
    if isinstance(filesystem, LocalFileSystem):
        filesystem.create_dir(path)
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="sweep-checkpoint-") as directory:
        yield directory
        # Copying the directory as a whole would also create objects that mark directories.
        for file in Path(directory).rglob("*"):
            if file.is_file():
                destination = f"{path}/{file.relative_to(directory).as_posix()}"
                copy_files(str(file), destination, destination_filesystem=filesystem)
