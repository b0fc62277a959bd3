"""CUDA graph capture of update functions. Kernel launches otherwise dominate a small network's step."""

import gc
import os
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from trainables.batching.batches import Batch, BatchSchedule, GraphBatch
from trainables.method import Losses, Method
from trainables.training.checkpoint import get_parameter_groups

Arguments = tuple[Hashable, ...]


def enable_cuda_graphs(method: Method, batches: BatchSchedule) -> None:
    """Replace each `replayable` function of `method` with a `GraphedUpdate`.

    Does nothing if the data is not on a GPU, if a backbone is being trained, or if `SWEEP_CUDA_GRAPHS` is 0.
    """
    is_data_on_gpu = all(split.tensor.is_cuda for split in batches.splits.values())
    # A backbone is third-party code that may branch on tensors, and its long kernels hide launch overhead.
    trains_backbone = method.task.backbone and not method.task.frozen
    if not is_data_on_gpu or trains_backbone or os.environ.get("SWEEP_CUDA_GRAPHS") == "0":
        return
    method_class = type(method)
    memory_pool = torch.cuda.graph_pool_handle()
    for name in dir(method_class):
        function = getattr(method_class, name)
        # A subclass in another package may override what the function calls with uncapturable code.
        if hasattr(function, "replayable") and _get_package(function) == _get_package(method_class):
            setattr(method, name, GraphedUpdate(function, method, batches, memory_pool))


class GraphedUpdate:
    """An update function that runs as a CUDA graph.

    For each combination of the arguments after `batch`, the first call runs eagerly, the second captures a
    graph, and later calls replay it.

    Args:
        update: An unbound `replayable` function of `method`.
        method: The model that it updates.
        batches: The job's batches.
        memory_pool: A `torch.cuda.graph_pool_handle` that the method's graphs share.
    """

    def __init__(
        self, update: Callable[..., Losses], method: Method, batches: BatchSchedule, memory_pool: Any
    ) -> None:
        self._update = update
        self._method = method
        self._batches = batches
        self._memory_pool = memory_pool
        self._groups = get_parameter_groups(method)
        # A graph reads whatever varies between steps from tensors on the device.
        device = batches.splits["source"].device
        self._step = torch.zeros(1, dtype=torch.long, device=device)
        self._lr_tensors = [torch.zeros((), device=device) for _ in self._groups]
        self._current_lrs: list[float] = []
        self._loss_names: dict[Arguments, list[str]] = {}
        self.graphs: dict[Arguments, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        """Each captured graph, with the tensor that it writes its losses to."""

    def __call__(self, batch: Batch, *arguments: Hashable) -> Losses:
        self._step.fill_(batch.step)
        self._copy_lrs_to_device()
        is_warm = arguments in self._loss_names
        losses = self._replay(arguments) if is_warm else self._warm_up(arguments)
        return dict(zip(self._loss_names[arguments], losses.clone(), strict=True))

    def _copy_lrs_to_device(self) -> None:
        lrs = [group["lr"] for group in self._groups]
        if lrs != self._current_lrs:
            for tensor, lr in zip(self._lr_tensors, lrs, strict=True):
                tensor.fill_(lr)
            self._current_lrs = lrs

    def _warm_up(self, arguments: Arguments) -> Tensor:
        """Run eagerly, so that optimizer state and library workspaces are allocated before the capture."""
        side_stream, main_stream = _get_side_stream(), torch.cuda.current_stream()
        side_stream.wait_stream(main_stream)
        with torch.cuda.stream(side_stream):
            losses = self._run_update(arguments, is_capturing=False)
        main_stream.wait_stream(side_stream)
        return losses

    def _replay(self, arguments: Arguments) -> Tensor:
        if arguments not in self.graphs:
            gc.collect()  # An earlier job's graph must not be freed during this capture.
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(
                graph, pool=self._memory_pool, stream=_get_side_stream(), capture_error_mode="thread_local"
            ):
                self.graphs[arguments] = graph, self._run_update(arguments, is_capturing=True)
        graph, losses = self.graphs[arguments]
        graph.replay()
        return losses

    def _run_update(self, arguments: Arguments, is_capturing: bool) -> Tensor:
        """Call the update with the step and learning rates as device tensors, and stack its losses."""
        original_groups = [dict(group) for group in self._groups]
        for group, lr_tensor in zip(self._groups, self._lr_tensors, strict=True):
            group["lr"] = lr_tensor
            if "capturable" in group:
                group["capturable"] = is_capturing
        try:
            losses = self._update(self._method, GraphBatch(self._batches, self._step), *arguments)
        finally:
            for group, original_group in zip(self._groups, original_groups, strict=True):
                group.update(original_group)
        self._loss_names[arguments] = list(losses)
        return torch.stack([loss.detach().float() for loss in losses.values()])


@cache
def _get_side_stream() -> torch.cuda.Stream:
    """Return the process's only side stream, since cuBLAS keeps a workspace for every stream that it sees."""
    return torch.cuda.Stream()


def _get_package(definition: object) -> str:
    return definition.__module__.partition(".")[0]
