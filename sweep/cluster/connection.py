"""Starts or joins the Ray cluster of a run, and tracks how many trials it can run at once."""

import logging
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from analysis.run_store.filesystem import FileStore
from sweep.cluster import nodes, remote
from sweep.cluster.environment import interrupt_on_sigterm, silence_loggers
from sweep.cluster.local import start_local_ray
from trainables.datasets.cache import get_cache_directory
from trainables.task import Task
from trainables.user_code import CodeClosure

logger = logging.getLogger(__name__)

MAX_TRIALS_PER_GPU = 4
"""Small networks leave a GPU idle between kernels, so several trials share it."""
MAX_SMALL_IMAGE_PIXELS = 128 * 128
NODE_REFRESH_SECONDS = 2
MIN_AUTOSCALER_BACKLOG = 8
"""The minimum number of pending trials on a cluster that may grow."""


class Cluster:
    """An open connection to a Ray cluster. `open_cluster` creates it.

    Attributes:
        scratch_directory: A temporary directory on the driver.
        dashboard: A sentence that tells the user how to open Ray's dashboard; empty if there is none.
        gpus_per_trial: The fraction of a GPU that each trial requests; 0 to train on CPUs.
        file_server: The name of the actor that serves the input files; None on a local cluster, whose workers
            read the driver's cache.
    """

    def __init__(
        self, scratch_directory: Path, dashboard: str, gpus_per_trial: float, file_server: str | None
    ) -> None:
        self.scratch_directory = scratch_directory
        self.dashboard = dashboard
        self.gpus_per_trial = gpus_per_trial
        self.file_server = file_server
        self._nodes = nodes.list_usable_nodes(gpus_per_trial)
        self._last_refresh_time = self._last_usable_time = time.monotonic()

    @property
    def may_scale(self) -> bool:
        """True for every remote cluster, since Ray does not report whether one has an autoscaler."""
        return self.file_server is not None

    def count_slots(self) -> int:
        """Return how many trials the live nodes can run at once.

        Raises:
            OSError: If there has been no usable node for `nodes.NODE_TIMEOUT_SECONDS`.
        """
        if time.monotonic() - self._last_refresh_time > NODE_REFRESH_SECONDS:
            self._refresh_nodes()
        return sum(nodes.count_slots(node, self.gpus_per_trial) for node in self._nodes)

    def get_max_trials(self) -> int:
        """Return the limit on running plus pending trials.

        One pending trial is enough to reuse an actor as soon as it is free. An autoscaler must see more demand.
        """
        slot_count = self.count_slots()
        pending_count = max(MIN_AUTOSCALER_BACKLOG, slot_count) if self.may_scale else 1
        return slot_count + pending_count

    def describe_hardware(self) -> str:
        return nodes.describe_hardware(self._nodes, with_gpus=self.gpus_per_trial > 0)

    def _refresh_nodes(self) -> None:
        now = self._last_refresh_time = time.monotonic()
        self._nodes = nodes.list_usable_nodes(self.gpus_per_trial)
        if self._nodes:
            self._last_usable_time = now
        elif now - self._last_usable_time > nodes.NODE_TIMEOUT_SECONDS:
            request = nodes.describe_request(self.gpus_per_trial)
            raise OSError(f"for {nodes.NODE_TIMEOUT_SECONDS:.0f} s no node of the cluster has had {request}")


@contextmanager
def open_cluster(
    store: FileStore,
    tasks: Sequence[Task],
    code: Iterable[CodeClosure],
    *,
    address: str | None,
    gpus_per_trial: float | None,
) -> Iterator[Cluster]:
    """Start a local Ray cluster or join a remote one, and yield it once a node can run a trial.

    Args:
        store: The run directory, which every node must be able to write to.
        tasks: The tasks that jobs receive. Their files are served to remote workers.
        code: The modules that jobs import. User code among them is sent to remote workers.
        address: The address of the cluster to join, or None to start a local one.
        gpus_per_trial: The fraction of a GPU for each trial, or None to use `choose_gpu_fraction`.

    Raises:
        BadInput: If the cluster is unreachable, no node can run a trial, or a node cannot write to `store`.
        OSError: If the autoscaler starts no node within `nodes.NODE_TIMEOUT_SECONDS`.
    """
    with ExitStack() as stack:
        temporary_directory = tempfile.TemporaryDirectory(prefix="sweep-", ignore_cleanup_errors=True)
        scratch_directory = Path(stack.enter_context(temporary_directory))
        stack.enter_context(silence_loggers("ray", "ray.tune", "ray.air", "ray.train"))
        if address:
            dashboard = stack.enter_context(remote.join_cluster(address, code))
        else:
            dashboard = stack.enter_context(start_local_ray(scratch_directory, use_gpus=gpus_per_trial != 0))
        stack.enter_context(interrupt_on_sigterm())  # ray.init has replaced the SIGTERM handler.

        acquire_nodes = nodes.acquire_nodes if address else _acquire_local_nodes
        file_server = None
        with ExitStack() as reservations:
            if gpus_per_trial is None:
                gpus_per_trial = choose_gpu_fraction(tasks, reservations.enter_context(acquire_nodes(1)))
            acquired_nodes = reservations.enter_context(acquire_nodes(gpus_per_trial))
            usable_nodes = nodes.require_nodes(acquired_nodes, gpus_per_trial)
            if address:
                remote.check_shared_storage(store, usable_nodes)
                paths = {get_cache_directory() / name for task in tasks for name in task.required_files}
                file_server = stack.enter_context(remote.serve_files(paths))
        resources = [node["Resources"] for node in usable_nodes]
        logger.debug("Nodes: %s; GPUs per trial: %g", resources, gpus_per_trial)
        yield Cluster(scratch_directory, dashboard, gpus_per_trial, file_server)


def choose_gpu_fraction(tasks: Sequence[Task], gpu_nodes: Sequence[nodes.Node]) -> float:
    """Return the default fraction of a GPU per trial: 0 without `gpu_nodes`, and 1 if any task is large."""
    if not gpu_nodes:
        return 0
    if not all(_is_small_task(task) for task in tasks):
        return 1
    # Ray fills one GPU before the next, so more trials per GPU than cores per GPU would leave GPUs idle.
    cores_per_gpu = min(int(node["Resources"]["CPU"] // node["Resources"]["GPU"]) for node in gpu_nodes)
    return 1 / max(1, min(MAX_TRIALS_PER_GPU, cores_per_gpu))


def _is_small_task(task: Task) -> bool:
    return task.frozen or task.shape.height * task.shape.width <= MAX_SMALL_IMAGE_PIXELS


@contextmanager
def _acquire_local_nodes(gpus_per_trial: float) -> Iterator[list[nodes.Node]]:
    """Like `nodes.acquire_nodes`, for a cluster that has no autoscaler to wait for."""
    yield nodes.list_usable_nodes(gpus_per_trial)
