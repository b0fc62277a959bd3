"""Captures what a job prints, so that the driver can store it in the run directory."""

import io
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout

MAX_BYTES = 1 << 20
"""Of longer output between two evaluations, only the end is kept."""


@contextmanager
def capture_output() -> Iterator[io.StringIO]:
    """Redirect file descriptors 1 and 2, and yield a buffer that holds their text after the block.

    This captures Python's streams, loggers and compiled code alike.
    """
    buffer = io.StringIO()
    with tempfile.TemporaryFile() as file:
        with ExitStack() as stack:
            streams = ((sys.stdout, 1, redirect_stdout), (sys.stderr, 2, redirect_stderr))
            for stream, descriptor, redirect in streams:
                stream.flush()
                original = os.dup(descriptor)
                stack.callback(os.close, original)
                stack.callback(os.dup2, original, descriptor)
                os.dup2(file.fileno(), descriptor)
                # It is never closed, since a logging handler that is created in the block keeps it.
                raw = io.FileIO(descriptor, "w", closefd=False)
                unbuffered = io.TextIOWrapper(raw, encoding="utf-8", errors="replace", write_through=True)
                stack.enter_context(redirect(unbuffered))
            yield buffer
        skipped_bytes = max(0, file.seek(0, os.SEEK_END) - MAX_BYTES)
        if skipped_bytes:
            buffer.write(f"[{skipped_bytes:,} bytes omitted]\n")
        file.seek(skipped_bytes)
        buffer.write(file.read().decode(errors="replace"))
