"""The last step of a run: writing its tables and report, and logging its results."""

import logging
from collections import Counter

from analysis.report import captions
from analysis.report.files import TABLE_DIRECTORY, write_report_files
from analysis.report.formatted_tables import format_tables
from analysis.report.redaction import redact_run
from analysis.report.typesetting import Table
from analysis.results import Results
from analysis.run_store.filesystem import FileStore
from analysis.run_store.job_store import LOG_DIRECTORY
from analysis.run_store.run_directory import REPORT_FILE
from search_spaces.text import pluralize
from sweep.formatting import TextTable

logger = logging.getLogger(__name__)

METHODS_COLUMNS = ("task", "method", "metric", "mean", "steps", "label-free score", "recommended")
SECONDARY_METRICS = ("mae", "aare", "validation-mse", "validation-aare")
"""The metrics that are written to the files, but not logged."""
MAX_FAILURE_CAUSES = 5


def publish_results(results: Results) -> None:
    """Write a run's tables and report, and log its verdicts, metrics, recommendations and failures.

    Everything is built from the redacted records, except for the log messages about failures.
    """
    redacted = Results(redact_run(results.run))
    store = results.run.store
    tables = {table.name: table for table in format_tables(redacted)}
    prefix, kept_names = write_report_files(redacted, tables)

    logger.info("")
    _log_verdicts(redacted, tables["verdicts"])
    _log_methods(redacted, tables["methods"])
    if "domains" in tables:
        logger.info(TextTable(tables["domains"].header, tables["domains"].rows))
    if redacted.verdicts["verdict"].ne("unmeasured").any():
        logger.info(captions.describe_effects(redacted))
    logger.info(captions.describe_run(redacted))
    _log_recommendations(redacted)
    for message in results.run.corruption_messages:
        logger.error("%s; run the command again to recreate it.", message)
    _log_kept_files(store, kept_names)
    _log_failures(results)
    if store.exists(LOG_DIRECTORY):
        logger.info("Job logs: %s", store.format_path(LOG_DIRECTORY))
    logger.info(
        "Report: %s. Tables: %s",
        store.format_path(prefix + REPORT_FILE),
        store.format_path(prefix + TABLE_DIRECTORY),
    )


def _log_verdicts(results: Results, table: Table) -> None:
    verdicts = results.verdicts
    columns = ["hypothesis", "task", "arm", "baseline", "metric", "effect", "seeds", "diverged"]
    if not verdicts.groupby("hypothesis")["task"].nunique().gt(1).any():
        columns.remove("task")
    if not verdicts[["diverged", "collapsed"]].any(axis=None):
        columns.remove("diverged")
    _log_table(table.drop_rows("verdict", ["unmeasured"]).select_columns([*columns, "verdict", "paper says"]))


def _log_methods(results: Results, table: Table) -> None:
    hidden_metrics = list(SECONDARY_METRICS)
    # Without a recommendation or without target labels, the source's accuracy is the only evidence.
    if all(
        recommendation.model_name and len(results.evaluators[task].evaluation_set.indices)
        for task, recommendation in results.recommendations.items()
    ):
        hidden_metrics.append("source-accuracy (%)")
    table = table.drop_missing("mean")
    if table.rows:
        _log_table(table.drop_rows("metric", hidden_metrics).select_columns(METHODS_COLUMNS))


def _log_table(table: Table) -> None:
    if table.rows:
        logger.info(TextTable(table.header, table.rows))


def _log_recommendations(results: Results) -> None:
    for task, recommendation in results.recommendations.items():
        if not recommendation.model_name:
            logger.warning("Nothing is recommended for %s: %s.", task, recommendation.failure_reason)
            continue
        logger.info(
            "\nRecommended for %s: %s, by %s.",
            task,
            recommendation.model_name,
            recommendation.rule_name,
            extra={"style": "bold"},
        )
        sentences = captions.describe_recommendation(results, task)
        logger.info("".join(f"  {sentence}\n" for sentence in sentences))


def _log_kept_files(store: FileStore, names: list[str]) -> None:
    if len(names) == 1:
        logger.warning(
            "%s was edited or not written by sweep, so it was kept and may be out of date.",
            store.format_path(names[0]),
        )
    elif names:
        logger.warning(
            "%s in %s were edited or not written by sweep, so they were kept and may be out of date: %s.",
            pluralize(len(names), "file"),
            store.location,
            ", ".join(names),
        )


def _log_failures(results: Results) -> None:
    causes = Counter((record.job.method, record.reason) for record in results.failures)
    for (method, reason), job_count in causes.most_common(MAX_FAILURE_CAUSES):
        logger.error("Failed: %s of %s: %s", pluralize(job_count, "job"), method, reason)
    if causes:
        logger.error(
            "The tracebacks are in %s. The same command retries those jobs, and keeps the others.",
            results.run.store.format_path(LOG_DIRECTORY),
        )
