"""Runs each contender in a separate process, so that our allocator settings do not speed up the others."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch

_contender = None
"""In a child process, its current contender."""


class IsolatedProcess:
    """A single-threaded child process that holds one contender at a time."""

    def __init__(self):
        self._executor = ProcessPoolExecutor(
            max_workers=1, mp_context=get_context("spawn"), initializer=torch.set_num_threads, initargs=(1,)
        )

    def create_contender(self, factory, *args):
        """Replace the contender by `factory(*args)`, which is called with a fixed seed."""
        self._executor.submit(_create_contender, factory, *args).result()

    def call_method(self, name):
        """Call the contender's method `name`, wait for its CUDA kernels, and return its result."""
        return self._executor.submit(_call_method, name).result()

    def train(self):
        self.call_method("train")


def _create_contender(factory, *args):
    global _contender
    torch.manual_seed(0)
    _contender = factory(*args)


def _call_method(name):
    result = getattr(_contender, name)()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return result
