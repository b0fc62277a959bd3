"""Control of the messages that `sweep.run` shows.

The library logs through the standard `logging` module, under the names of its four packages. Importing
`sweep` installs a default handler, which writes messages of level INFO and above to standard output.

Example:
    ```python
    import logging
    import sweep

    sweep.logging.set_verbosity(logging.WARNING)  # Only warnings and errors.

    sweep.logging.disable_default_handler()  # Or send the messages to your own handlers.
    sweep.logging.enable_propagation()
    ```
"""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sweep.formatting import sanitize_text

__all__ = [
    "disable_default_handler",
    "disable_propagation",
    "enable_default_handler",
    "enable_propagation",
    "set_verbosity",
]

_LOGGERS = [logging.getLogger(name) for name in ("sweep", "search_spaces", "trainables", "analysis")]


class RedactingFormatter(logging.Formatter):
    """Removes credentials from each record, including its traceback, and escapes control characters."""

    def format(self, record: logging.LogRecord) -> str:
        return sanitize_text(super().format(record))


class _StdoutHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """Writes to the current `sys.stdout`, which notebooks and test runners replace."""

    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stdout
        super().emit(record)

    def flush(self) -> None:
        if self.stream is sys.stdout:  # A replaced stream may be closed when `logging` flushes at exit.
            super().flush()


_default_handler = _StdoutHandler()
_default_handler.setFormatter(RedactingFormatter())


def set_verbosity(level: int | str) -> None:
    """Set the minimum level of the library's messages.

    Args:
        level: A level of the `logging` module, such as `logging.WARNING` or `"DEBUG"`. The default is INFO.
    """
    for logger in _LOGGERS:
        logger.setLevel(level)


def enable_default_handler() -> None:
    """Write the library's messages to standard output. This is the default."""
    for logger in _LOGGERS:
        logger.addHandler(_default_handler)


def disable_default_handler() -> None:
    """Stop writing the library's messages, including warnings and errors, to standard output."""
    for logger in _LOGGERS:
        logger.removeHandler(_default_handler)


def enable_propagation() -> None:
    """Pass the library's records to the root logger's handlers too.

    Those handlers do not remove credentials, such as the keys in an S3 URI.
    """
    for logger in _LOGGERS:
        logger.propagate = True


def disable_propagation() -> None:
    """Keep the library's records from the root logger's handlers. This is the default."""
    for logger in _LOGGERS:
        logger.propagate = False


@contextmanager
def replace_default_handler(handlers: Sequence[logging.Handler], level: int) -> Iterator[None]:
    """Within this context, send records of at least `level` to `handlers` instead of the default handler."""
    previous_level = _LOGGERS[0].level
    had_default_handler = _default_handler in _LOGGERS[0].handlers
    disable_default_handler()
    set_verbosity(level)
    for logger in _LOGGERS:
        for handler in handlers:
            logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in _LOGGERS:
            for handler in handlers:
                logger.removeHandler(handler)
        set_verbosity(previous_level)
        if had_default_handler:
            enable_default_handler()


for _logger in _LOGGERS:
    _logger.addHandler(logging.NullHandler())  # With no handler at all, `logging` writes warnings to stderr.
set_verbosity(logging.INFO)
enable_default_handler()
disable_propagation()
