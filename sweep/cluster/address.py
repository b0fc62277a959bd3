"""Chooses where frozen features are computed. This module does not import Ray, which takes seconds."""

from contextlib import AbstractContextManager, nullcontext

from sweep.config.hardware import get_cluster_address
from sweep.config.options import RunOptions
from trainables.datasets.features.extraction import FeatureExtractor, use_extractor
from trainables.task import Task


def route_feature_extraction(options: RunOptions) -> AbstractContextManager[None]:
    """Within the returned context, compute frozen features on the run's remote cluster, if it has one.

    A dry run computes them in this process, so that it causes no node to be started.
    """
    address = None if options.dry_run else get_cluster_address(options)
    may_use_gpus = options.gpus_per_trial != 0

    def open_extractor(task: Task) -> AbstractContextManager[FeatureExtractor]:
        if address is None:
            return nullcontext(FeatureExtractor(task, None if may_use_gpus else "cpu"))
        from sweep.cluster.features import open_cluster_extractor

        return open_cluster_extractor(task, address, may_use_gpus)

    return use_extractor(open_extractor)
