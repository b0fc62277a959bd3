"""The steps of `sweep.run`, from the options to the report."""

import logging
import time
from contextlib import nullcontext

from analysis.results import Results
from analysis.run_store.filesystem import FileStore
from analysis.run_store.heartbeat import format_duration
from sweep.cluster.address import route_feature_extraction
from sweep.cluster.environment import interrupt_on_sigterm
from sweep.config.location import get_location_pattern
from sweep.config.options import RunOptions
from sweep.config.prepare import PreparedRun, prepare_run
from sweep.config.study import LoadedStudy, load_study
from sweep.driver import resume
from sweep.driver.dry_run import log_plan
from sweep.driver.preparation import Preparation, announce_preparation
from sweep.driver.summary import publish_results

logger = logging.getLogger(__name__)


def run_study(options: RunOptions) -> Results | None:
    """Prepare the data, train the jobs that the run directory lacks, and write the tables and the report.

    Returns:
        The run's tables, or None for a dry run.

    Raises:
        BadInput: The study, the data or the run directory is invalid, or another driver is using the run.
    """
    start_time = time.monotonic()
    if options.out:
        FileStore(options.out).exists("")  # An invalid URI fails here, before the data is prepared.
    with interrupt_on_sigterm(), load_study(options) as study:
        prepared = _prepare_with_status(study, options)
        logger.debug("Prepared in %.1f s, with %s", time.monotonic() - start_time, prepared.manifest.versions)
        store = FileStore(options.out or prepared.default_location)
        resume.check_run_directory(store, prepared)
        _log_tasks(prepared)
        if options.dry_run:
            log_plan(resume.reopen_run(store, prepared), prepared)
            return None

        # Imported here, so that bad input and dry runs do not wait for Ray.
        from sweep.driver.session import open_driver

        with open_driver(store, prepared) as driver:
            driver.train(options)
            results = Results(driver.run)
            publish_results(results)
            driver.heartbeat.state = "finished" if results.is_complete else "incomplete"
    logger.info(f"Took {format_duration(time.monotonic() - start_time)}.")
    return results


def _prepare_with_status(study: LoadedStudy, options: RunOptions) -> PreparedRun:
    """Prepare the run, while `sweep status` reports it as preparing."""
    pattern = get_location_pattern(options.out, study.name, study.budget_name)
    preparation = Preparation(study.name, study.budget_name, pattern)
    announcement = nullcontext() if options.dry_run else announce_preparation(preparation)
    with announcement, route_feature_extraction(options):
        return prepare_run(study)


def _log_tasks(prepared: PreparedRun) -> None:
    for summary in prepared.domain_summaries:
        logger.info(summary)
    for name, task in prepared.manifest.tasks.items():
        adaptation_count = task.sizes.get("target_whole", task.sizes["target_train"])
        test_count = task.sizes.get("target_whole", task.sizes["target_test"])
        _, height, width = task.shape
        sizes = (
            f"{name}: {task.sizes['source_train']:,} images of {task.source} to learn from, "
            f"{adaptation_count:,} of {task.target} to adapt to and {test_count:,} to test on, "
            f"at {height}×{width}"
        )
        logger.info("; ".join([sizes, *task.notes]))
    for note in prepared.manifest.notes:
        logger.info(f"Note: {note}")
