"""Compute frozen features on a Ray cluster, with one actor per GPU or, if there is none, per core."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any

import ray

from sweep.cluster import nodes, remote
from sweep.cluster.environment import interrupt_on_sigterm, silence_loggers
from trainables.batching.pixels import Pixels
from trainables.datasets.cache import get_cache_directory
from trainables.datasets.features.extraction import FeatureExtractor, Features, PendingFeatures
from trainables.datasets.features.worker import FeatureWorker
from trainables.task import Task
from trainables.user_code import CodeClosure

logger = logging.getLogger(__name__)

BATCH_SIZE = 64


class ClusterExtractor(FeatureExtractor):
    """Distributes batches over `FeatureWorker` actors. It connects only when the first batch is submitted.

    Args:
        task: A task whose first input has the frozen backbone.
        address: The cluster's address.
        may_use_gpus: Whether to use GPUs if the cluster has any.
        cleanup: Receives the connection and the actors, and releases them when it closes.
    """

    def __init__(self, task: Task, address: str, may_use_gpus: bool, cleanup: ExitStack) -> None:
        super().__init__(task)
        self.batch_size = BATCH_SIZE
        self.address = address
        self.may_use_gpus = may_use_gpus
        self._cleanup = cleanup

    def submit(self, pixels: Pixels) -> PendingFeatures:
        """Send `pixels` to an idle actor. A failed batch is resubmitted to another.

        Raises:
            OSError: If every actor has failed.
        """
        actor = self._wait_for_idle_actor()
        future = actor.compute.remote(pixels)
        self._futures_by_actor[actor] = future
        return partial(self._get_result, future, pixels)

    def _get_result(self, future: Any, pixels: Pixels) -> Features:
        try:
            return ray.get(future)
        except ray.exceptions.RayError:
            return self.submit(pixels)()

    def _wait_for_idle_actor(self) -> Any:
        """Return an actor whose last call has succeeded. Actors whose last call failed are removed."""
        while True:
            actors_by_future = {future: actor for actor, future in self._futures_by_actor.items()}
            (future,), _ = ray.wait(list(actors_by_future))
            actor = actors_by_future[future]
            try:
                ray.get(future)
                return actor
            except ray.exceptions.RayError as error:
                reason = str(error).strip().splitlines()[-1]
                ray.kill(actor)
                del self._futures_by_actor[actor]
                if not self._futures_by_actor:
                    raise OSError(f"no worker can compute features: {reason}") from error
                logger.warning("A feature worker failed, and its images are reassigned: %s", reason)

    @cached_property
    def _futures_by_actor(self) -> dict[Any, Any]:
        """The most recent call of each live actor. The first access connects and starts the actors."""
        assert self.task.backbone
        self._connect()
        with ExitStack() as reservations:
            uses_gpus = self.may_use_gpus and bool(reservations.enter_context(nodes.acquire_nodes(1)))
            gpus_per_actor = int(uses_gpus)
            acquired_nodes = reservations.enter_context(nodes.acquire_nodes(gpus_per_actor))
            usable_nodes = nodes.require_nodes(acquired_nodes, gpus_per_actor)
        logger.info("Computing features on %s.", nodes.describe_hardware(usable_nodes, uses_gpus))

        actor_class: Any = ray.remote(num_cpus=1, num_gpus=gpus_per_actor)(FeatureWorker)
        actor_count = sum(nodes.count_slots(node, gpus_per_actor) for node in usable_nodes)
        actors = [actor_class.remote() for _ in range(actor_count)]
        for actor in actors:
            self._cleanup.callback(ray.kill, actor)
        self.max_pending_batches = 2 * actor_count
        weights = ray.put((get_cache_directory() / self.task.backbone.weights_filename).read_bytes())
        return {actor: actor.load.remote(self.task, weights, uses_gpus) for actor in actors}

    def _connect(self) -> None:
        backbone_code = CodeClosure(*(path.partition(":")[0] for path in self.task.custom_backbone_paths))
        self._cleanup.enter_context(silence_loggers("ray"))
        self._cleanup.enter_context(remote.join_cluster(self.address, [backbone_code]))
        self._cleanup.enter_context(interrupt_on_sigterm())


@contextmanager
def open_cluster_extractor(task: Task, address: str, may_use_gpus: bool) -> Iterator[FeatureExtractor]:
    """Yield a `ClusterExtractor`. On exit, its actors are killed and its connection is closed."""
    with ExitStack() as cleanup:
        yield ClusterExtractor(task, address, may_use_gpus, cleanup)
