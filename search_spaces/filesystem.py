"""File system access through pyarrow, for local paths and URIs, on the driver and on workers."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pyarrow
import pyarrow.fs

from search_spaces.errors import BadInput
from search_spaces.redaction import remove_credentials

S3_MAX_ATTEMPTS = 12
"""The AWS SDK's backoff doubles up to 20 seconds, so these attempts span about two minutes."""
URI_ONLY_TLS_OPTIONS = ("tls_verify_certificates=", "tls_ca_dir_path=")
"""pyarrow's S3FileSystem constructor, the only way to set a retry strategy, has no parameter for these."""
PARTIAL_SUFFIX_PATTERN = r"\.[0-9a-f]{8}\.partial"
"""Matches the suffix of the temporary files of `atomic_paths`, which a killed process leaves behind."""


def open_filesystem(location: str, retry: bool = True) -> tuple[pyarrow.fs.FileSystem, str]:
    """Open the file system that holds `location`.

    Args:
        location: An absolute path or a URI. It may contain credentials; no error message repeats them.
        retry: Whether to retry a failed S3 request for about two minutes. If False, pyarrow's default of
            six seconds applies.

    Returns:
        The file system, and the path of `location` in it.

    Raises:
        BadInput: If `location` is not a valid URI, or is not UTF-8.
        OSError: If the region of an S3 bucket cannot be determined.
    """
    try:
        filesystem, path = pyarrow.fs.FileSystem.from_uri(location)
    except UnicodeError:
        raise BadInput(f"cannot use {remove_credentials(location)}: its path is not valid UTF-8") from None
    except (pyarrow.ArrowInvalid, pyarrow.ArrowNotImplementedError) as error:
        # pyarrow's message quotes the URI, so it is neither repeated in full nor chained.
        raise BadInput(f"cannot use {remove_credentials(location)}: {_describe_uri_error(error)}") from None
    if not retry or not isinstance(filesystem, pyarrow.fs.S3FileSystem):
        return filesystem, path
    if any(option in urlsplit(location).query for option in URI_ONLY_TLS_OPTIONS):
        return filesystem, path
    # A URI cannot name a retry strategy. The pickle protocol returns the options that pyarrow parsed from it.
    _, (options,) = filesystem.__reduce__()
    options["retry_strategy"] = pyarrow.fs.AwsStandardS3RetryStrategy(max_attempts=S3_MAX_ATTEMPTS)
    return pyarrow.fs.S3FileSystem(**options), path


@contextmanager
def atomic_paths(filesystem: pyarrow.fs.FileSystem, paths: Sequence[str]) -> Iterator[list[str]]:
    """Write files atomically: a reader sees either the previous content of a file or the complete new one.

    Args:
        filesystem: The file system that holds `paths`.
        paths: The files to create or replace.

    Yields:
        A temporary path to write to for each of `paths`. On exit they are renamed in order, or deleted if an
        exception was raised. Uploads to an object store are atomic already, so there it yields `paths`.
    """
    if not isinstance(filesystem, pyarrow.fs.LocalFileSystem):
        yield list(paths)
        return
    suffix = f".{uuid.uuid4().hex[:8]}.partial"
    temporary_paths = [path + suffix for path in paths]
    try:
        yield temporary_paths
        for temporary_path, path in zip(temporary_paths, paths, strict=True):
            filesystem.move(temporary_path, path)
    except BaseException:
        for temporary_path in temporary_paths:
            with suppress(OSError):
                filesystem.delete_file(temporary_path)
        raise


def _describe_uri_error(error: Exception) -> str:
    if str(error).startswith("Cannot parse URI"):
        return (
            "it is not a valid URI; percent-encode any space or non-ASCII character, and any / or @ in a key"
        )
    return remove_credentials(str(error))
