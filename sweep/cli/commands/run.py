"""`sweep run`: `sweep.run` with an exit status."""

import logging
from typing import Any

import typer

import sweep
from search_spaces.progress import set_progress_display

logger = logging.getLogger(__name__)

INTERRUPTED_STATUS = 130


def run_study(study: str, **options: Any) -> None:
    """Call `sweep.run`. Exit with status 1 if a planned job has no result, or 130 after an interrupt."""
    if options["executor"] == "in-process":
        set_progress_display(None)  # A live display would redraw over a debugger's prompt.
    try:
        results = sweep.run(study, **options)
    except KeyboardInterrupt:
        logger.info("Interrupted. Finished jobs are kept. To resume, run the same command again.")
        raise typer.Exit(INTERRUPTED_STATUS) from None
    if results is not None and not results.is_complete:
        raise typer.Exit(1)
