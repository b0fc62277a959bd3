"""The nodes of a cluster: how many trials each can run, and requesting the first one from an autoscaler."""

import logging
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
import torch
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group

from search_spaces.errors import BadInput
from search_spaces.text import pluralize
from sweep.cluster.ray_internals import get_autoscaler_response

logger = logging.getLogger(__name__)

NODE_TIMEOUT_SECONDS = float(os.environ.get("SWEEP_WAIT_SECONDS", 1200))
"""How long to wait for an autoscaler to start a usable node."""
AUTOSCALER_RESPONSE_TIMEOUT_SECONDS = 60
"""An autoscaler responds within a few iterations of five seconds. After this timeout, none is assumed."""
AUTOSCALER_POLL_SECONDS = 0.25
ACCELERATOR_PREFIX = "accelerator_type:"
NON_CUDA_ACCELERATOR = re.compile(r"M\d(-Pro|-Max|-Ultra)?|Apple.*|Intel.*|MXC.*")
"""Ray's accelerator types for the GPUs of Apple, Intel and MetaX."""

Node = dict[str, Any]
"""An element of `ray.nodes()`."""


def count_cuda_gpus(node: Node) -> int:
    """Return how many of a node's `GPU` resources are `cuda` devices to torch. AMD's are, with a ROCm build."""
    for accelerator in _list_accelerator_types(node["Resources"]):
        if NON_CUDA_ACCELERATOR.fullmatch(accelerator):
            return 0
        if accelerator.startswith("AMD") and not torch.version.hip:
            return 0
    return int(node["Resources"].get("GPU", 0))


def count_slots(node: Node, gpus_per_trial: float) -> int:
    """Return how many trials `node` can run at once. Each needs one core and `gpus_per_trial` of a GPU."""
    core_count = int(node["Resources"].get("CPU", 0))
    if not gpus_per_trial:
        return core_count
    trials_per_gpu = int(1 / gpus_per_trial + 1e-9)
    return min(core_count, count_cuda_gpus(node) * trials_per_gpu)


def list_usable_nodes(gpus_per_trial: float) -> list[Node]:
    """Return the live nodes that can run at least one trial."""
    return [node for node in ray.nodes() if node["Alive"] and count_slots(node, gpus_per_trial)]


def require_nodes(nodes: list[Node], gpus_per_trial: float) -> list[Node]:
    """Return `nodes`, or raise BadInput if it is empty."""
    if not nodes:
        raise BadInput(f"no node has {describe_request(gpus_per_trial)}; see --gpus-per-trial")
    return nodes


def describe_request(gpus_per_trial: float) -> str:
    """Return a phrase such as "1 CPU and 0.5 GPU for a trial"."""
    if gpus_per_trial:
        return f"1 CPU and {gpus_per_trial:g} GPU for a trial"
    return "1 CPU for a trial"


def describe_hardware(nodes: list[Node], with_gpus: bool) -> str:
    """Return a phrase such as "16 CPU cores, 2 GPUs (A10G) on 2 nodes"."""
    totals: Counter[str] = Counter()
    for node in nodes:
        totals.update(node["Resources"])
    description = pluralize(int(totals["CPU"]), "CPU core")
    if with_gpus:
        gpu_types = ", ".join(_list_accelerator_types(totals)) or "type unknown"
        description += f", {pluralize(int(totals['GPU']), 'GPU')} ({gpu_types})"
    return f"{description} on {pluralize(len(nodes), 'node')}"


@contextmanager
def acquire_nodes(gpus_per_trial: float) -> Iterator[list[Node]]:
    """Yield the usable nodes. If there is none, request one from the autoscaler and wait for it.

    The request is held until exit, so that the autoscaler does not remove the new node as idle.

    Yields:
        The nodes; an empty list if there is no autoscaler, or it refuses the request.

    Raises:
        OSError: If the autoscaler accepts the request, but starts no node within NODE_TIMEOUT_SECONDS.
    """
    nodes = list_usable_nodes(gpus_per_trial)
    # Ray would grant a GPU request on a GPU without CUDA, so the autoscaler would never see the request.
    if nodes or (gpus_per_trial and _has_non_cuda_gpu()):
        yield nodes
        return
    bundle = {"CPU": 1.0, "GPU": gpus_per_trial} if gpus_per_trial else {"CPU": 1.0}
    request = placement_group([bundle])
    try:
        yield _wait_for_nodes(request, gpus_per_trial)
    finally:
        remove_placement_group(request)


def _list_accelerator_types(resources: dict[str, Any]) -> list[str]:
    return [
        name.removeprefix(ACCELERATOR_PREFIX) for name in resources if name.startswith(ACCELERATOR_PREFIX)
    ]


def _has_non_cuda_gpu() -> bool:
    return any(node["Resources"].get("GPU", 0) > count_cuda_gpus(node) for node in list_usable_nodes(0))


def _wait_for_nodes(request: PlacementGroup, gpus_per_trial: float) -> list[Node]:
    description = describe_request(gpus_per_trial)
    start_time = time.monotonic()
    is_accepted = has_logged_failure = False
    while True:
        response = get_autoscaler_response(request)
        elapsed_seconds = time.monotonic() - start_time
        nodes = list_usable_nodes(gpus_per_trial)
        is_unanswered = not is_accepted and elapsed_seconds > AUTOSCALER_RESPONSE_TIMEOUT_SECONDS
        if nodes or response.is_refused or is_unanswered:
            return nodes
        if response.is_starting and not is_accepted:
            is_accepted = True
            logger.info("Waiting for the autoscaler to start a node with %s.", description)
        if response.failure and not has_logged_failure:
            has_logged_failure = True
            logger.warning("The autoscaler failed to start a node, and will retry: %s", response.failure)
        if is_accepted and elapsed_seconds > NODE_TIMEOUT_SECONDS:
            raise OSError(
                f"the autoscaler started no node with {description} within {NODE_TIMEOUT_SECONDS:.0f} s; "
                "set SWEEP_WAIT_SECONDS for a longer timeout"
            )
        time.sleep(AUTOSCALER_POLL_SECONDS)
