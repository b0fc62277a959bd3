"""The hardware that a run is planned for. This module does not import Ray, which takes seconds."""

import os
import sys

import torch

from sweep.config.options import RunOptions


def get_cluster_address(options: RunOptions) -> str | None:
    """Return the address of the Ray cluster that the run joins, or None if it runs on this machine.

    A cluster that the calling program has joined takes precedence, then `--address`, then RAY_ADDRESS, which
    `ray job submit` sets.
    """
    if options.executor == "in-process":
        return None
    ray = sys.modules.get("ray")
    if ray and ray.is_initialized():
        return ray.get_runtime_context().gcs_address
    return options.address or os.environ.get("RAY_ADDRESS") or None


def expects_gpu(options: RunOptions, is_full_budget: bool) -> bool:
    """Return whether to plan for GPU workers.

    The result determines which jobs are trained. On a cluster it therefore depends neither on the driver's
    node nor on the nodes that are currently up.
    """
    if options.gpus_per_trial is not None:
        return options.gpus_per_trial > 0
    if get_cluster_address(options):
        return is_full_budget
    return torch.cuda.is_available()
