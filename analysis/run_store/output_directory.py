"""Writing output files into a directory that may also contain the user's files."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from analysis.run_store.filesystem import FileStore, encode_text
from search_spaces.errors import BadInput


class OutputDirectory:
    """A directory in which only the files that sweep wrote are ever replaced or deleted.

    The checksum of each written file is recorded. A file that matches none of its recorded checksums was created
    or edited by someone else.

    Args:
        store: The directory.
        checksum_directory: The subdirectory that holds the checksums.
    """

    def __init__(self, store: FileStore, checksum_directory: str = ".sweep") -> None:
        self.store = store
        self.checksum_directory = checksum_directory

    @classmethod
    def for_file(cls, path: Path) -> Self:
        """Return the parent directory of `path`. Raises BadInput if writing `path` would replace a user's file."""
        directory = cls(FileStore(path.parent))
        directory.check_writable(path.name)
        return directory

    def is_writable(self, name: str) -> bool:
        """Return whether file `name` is absent, or unchanged since sweep wrote it."""
        return not self.store.exists(name) or self._matches_checksum(name)

    def check_writable(self, *names: str) -> None:
        """Raise BadInput if writing any of `names` would replace a user's file."""
        for name in names:
            if not self.is_writable(name):
                raise BadInput(
                    f"{self.store.format_path(name)} exists, and was edited or not written by sweep; move it, "
                    "or give another --out"
                )

    def write(self, files: Mapping[str, bytes | str]) -> None:
        """Write all of `files`, a mapping from name to content, or none.

        Raises:
            BadInput: If that would replace a user's file.
        """
        self.check_writable(*files)
        # The checksums are written first and include the previous ones, so that both versions of a file are
        # recognized if the second write fails.
        checksum_files = {}
        for name, content in files.items():
            checksums = {*self._read_checksums(name), _compute_checksum(encode_text(content))}
            checksum_files[self._get_checksum_file(name)] = "\n".join(sorted(checksums))
        self.store.write_all(checksum_files)
        self.store.write_all(files)

    def remove(self, name: str) -> None:
        """Delete file `name` if it is unchanged since sweep wrote it."""
        if self._matches_checksum(name):
            self.store.delete(name)
            self.store.delete(self._get_checksum_file(name))

    def _matches_checksum(self, name: str) -> bool:
        checksums = self._read_checksums(name)
        if not checksums or not self.store.is_file(name):
            return False
        return self.store.read(name, _compute_checksum) in checksums

    def _read_checksums(self, name: str) -> list[str]:
        checksum_file = self._get_checksum_file(name)
        if not self.store.exists(checksum_file):
            return []
        return self.store.read(checksum_file, bytes.decode).split()

    def _get_checksum_file(self, name: str) -> str:
        return f"{self.checksum_directory}/{name}.sha256"


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
