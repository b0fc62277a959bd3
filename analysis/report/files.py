"""Writing a run's tables, figures and report into its directory."""

from collections.abc import Mapping
from typing import NamedTuple

from analysis.report.formatted_tables import OPTIONAL_TABLES
from analysis.report.page import FIGURE_FILES, render_report
from analysis.report.typesetting import TABLE_SUFFIXES, Table
from analysis.results import Results
from analysis.run_store.output_directory import OutputDirectory
from analysis.run_store.run_directory import REPORT_FILE, RunDirectory

TABLE_DIRECTORY = "tables"
FALLBACK_PREFIX = "regenerated/"
"""The subdirectory that gets a complete set of files whenever one of the default files must not be replaced."""
OPTIONAL_FILES = (
    *FIGURE_FILES.values(),
    *(f"{TABLE_DIRECTORY}/{name}.{suffix}" for name in OPTIONAL_TABLES for suffix in TABLE_SUFFIXES),
)


class WrittenFiles(NamedTuple):
    prefix: str
    """The location of the complete, current set of files in the run directory: "" or FALLBACK_PREFIX."""
    kept_names: list[str]
    """The files that were not replaced, because they were edited or not written by sweep."""


def write_report_files(results: Results, tables: Mapping[str, Table]) -> WrittenFiles:
    """Write the report, the figures and the tables. No file that a user created or edited is replaced.

    Args:
        results: The results to report.
        tables: Their formatted tables, by name.

    Returns:
        Where the files are, and which existing files were kept.
    """
    directory = results.run.report_files
    files = render_report(results, tables)
    for table in tables.values():
        files |= {f"{TABLE_DIRECTORY}/{name}": text for name, text in table.render_files().items()}
    for name in OPTIONAL_FILES:
        if name not in files:  # A previous version of the study may have left it behind.
            directory.remove(name)
            directory.remove(FALLBACK_PREFIX + name)
    kept_names = _write_writable_files(directory, files)
    if kept_names:
        copies = {FALLBACK_PREFIX + name: content for name, content in files.items()}
        return WrittenFiles(FALLBACK_PREFIX, kept_names + _write_writable_files(directory, copies))
    for name in directory.store.list_files(FALLBACK_PREFIX):
        directory.remove(name)
    return WrittenFiles("", [])


def remove_report_pages(run: RunDirectory) -> list[str]:
    """Delete the run's report pages, and return the names of those that were kept because they were edited."""
    names = (REPORT_FILE, FALLBACK_PREFIX + REPORT_FILE)
    for name in names:
        run.report_files.remove(name)
    return [name for name in names if run.store.exists(name)]


def _write_writable_files(directory: OutputDirectory, files: Mapping[str, str | bytes]) -> list[str]:
    """Return the names of the files that were skipped, because writing them would replace a user's."""
    kept_names = [name for name in files if not directory.is_writable(name)]
    directory.write({name: content for name, content in files.items() if name not in kept_names})
    return kept_names
