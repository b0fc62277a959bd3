"""Terminal output: the log handlers, the live progress display and the error line."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, Task, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Column
from rich.text import Text

from search_spaces.errors import BadInput
from search_spaces.progress import ProgressCallback, set_progress_display
from sweep.formatting import NON_TERMINAL_WIDTH, TextTable, sanitize_text
from sweep.logging import RedactingFormatter, replace_default_handler

LEVEL_STYLES = {logging.WARNING: "yellow", logging.ERROR: "red", logging.CRITICAL: "red"}
DEBUG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"


@contextmanager
def open_console() -> Iterator[None]:
    """Within this context, show the library's messages and progress on standard output.

    If the verbosity is then set to DEBUG, debug records go to standard error, with timestamps and tracebacks.
    """
    console = Console(markup=False, highlight=False, emoji=False)
    if console.is_terminal:
        set_progress_display(_LiveDisplay(console).open_row)
    else:
        console.width = NON_TERMINAL_WIDTH
    handlers = [_ConsoleHandler(console), _build_debug_handler()]
    try:
        with replace_default_handler(handlers, logging.INFO):
            yield
    finally:
        set_progress_display(None)


def format_error(error: Exception) -> str:
    """Describe an exception that ended a command.

    Args:
        error: BadInput is the user's mistake, OSError is a system error, and any other type is a bug.

    Returns:
        One printable line with no credential.
    """
    message = sanitize_text(str(error).replace("\n", " "))
    if isinstance(error, BadInput):
        return message
    if isinstance(error, OSError):
        return f"{message} (a system error; `sweep --verbose ...` shows the traceback)"
    description = f"{type(error).__name__}: {message}".removesuffix(": ")
    cause = "out of memory" if isinstance(error, MemoryError) else "a bug, not a mistake in your input"
    return f"{description} ({cause}; `sweep --verbose ...` shows the traceback)"


def _build_debug_handler() -> logging.Handler:
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: record.levelno < logging.INFO)
    handler.setFormatter(RedactingFormatter(DEBUG_FORMAT))
    return handler


class _ConsoleHandler(logging.Handler):
    """Prints each message as a plain line, in its level's style unless the record has a `style` attribute."""

    def __init__(self, console: Console) -> None:
        super().__init__(logging.INFO)
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(record.msg, TextTable):
            self._console.print(record.msg)
            self._console.print()
        else:
            style = getattr(record, "style", None) or LEVEL_STYLES.get(record.levelno, "")
            self._console.print(Text(sanitize_text(record.getMessage()), style), soft_wrap=True)


class _TimeColumn(TimeRemainingColumn):
    """The remaining time of a row that has `show_eta`, and the elapsed time of any other."""

    def render(self, task: Task) -> Text:
        return super().render(task) if task.fields["show_eta"] else TimeElapsedColumn().render(task)


class _LiveDisplay:
    """A progress bar for each operation. It controls the terminal only while it has a row."""

    def __init__(self, console: Console) -> None:
        description = TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold"))
        self._progress = Progress(BarColumn(), description, _TimeColumn(), console=console, transient=True)

    @contextmanager
    def open_row(self, *, show_eta: bool) -> Iterator[ProgressCallback]:
        row_id = self._progress.add_task("", show_eta=show_eta)

        def update_row(description: str, completed: int, total: int) -> None:
            self._progress.update(
                row_id, description=sanitize_text(description), completed=completed, total=total
            )

        self._progress.start()
        try:
            yield update_row
        finally:
            if len(self._progress.tasks) == 1:
                self._progress.stop()
            self._progress.remove_task(row_id)
