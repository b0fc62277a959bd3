"""`sweep prepare`: fill the cache with a study's data and weights, and train nothing."""

import logging

from sweep.config.options import RunOptions
from sweep.config.prepare import prepare_run
from sweep.config.study import load_study
from trainables.datasets.cache import get_cache_directory

logger = logging.getLogger(__name__)


def prepare_study(options: RunOptions) -> None:
    """Download, decode and cache everything that a run with `options` reads."""
    with load_study(options) as study:
        prepared = prepare_run(study)
    for summary in prepared.domain_summaries:
        logger.info(summary)
    logger.info(f"Prepared {', '.join(prepared.tasks)} in {get_cache_directory()}")
