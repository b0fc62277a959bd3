"""`sweep report`: rebuilding a run's tables and report, and comparing several runs."""

import logging

import analysis
from analysis.report.comparison import build_comparison_table
from analysis.report.redaction import redact_run
from analysis.results import Results
from analysis.run_store.filesystem import FileStore
from analysis.run_store.output_directory import OutputDirectory
from sweep.driver.summary import publish_results
from sweep.formatting import TextTable

logger = logging.getLogger(__name__)

DEFAULT_COMPARISON_DIRECTORY = "comparison"


def report_runs(locations: list[str], out: str | None, no_images: bool = False) -> None:
    """Rebuild the tables and report of one run, or write a table that compares several.

    Args:
        locations: The paths or URIs of the run directories.
        out: The directory for the comparison table. If it is given, that table is written for one run too.
        no_images: Whether to first remove every image of the data from the runs.

    Raises:
        BadInput: If a location is not a run directory, or the comparison would replace a user's file.
    """
    if no_images:
        # Imported here, because TensorBoard's writer imports torch.
        from sweep.driver.stored_images import disable_images

        for location in locations:
            disable_images(location)
    runs = [analysis.load(location) for location in locations]
    if len(runs) == 1:
        publish_results(runs[0])
    if len(runs) > 1 or out:
        _publish_comparison(runs, FileStore(out or DEFAULT_COMPARISON_DIRECTORY))


def _publish_comparison(runs: list[Results], store: FileStore) -> None:
    table = build_comparison_table([Results(redact_run(results.run)) for results in runs])
    OutputDirectory(store).write(table.render_files())
    logger.info(TextTable(table.header, table.rows))
    logger.info("%s. %s", table.title, table.caption)
    logger.info(table.protocol)
    logger.info("Table: %s.csv, .md and .tex", store.format_path(table.name))
