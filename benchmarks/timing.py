"""Interleaved timing of competing implementations, and summaries of their ratios."""

import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np
import torch


class Ratio(NamedTuple):
    """One result of a benchmark: the median, minimum and maximum over its rounds, and its target or NaN."""

    name: str
    ratio: float
    low: float
    high: float
    target: float


def summarize_ratios(name, values, target):
    """Return the `Ratio` of `values`, which has one ratio per round."""
    return Ratio(name, float(np.median(values)), float(np.min(values)), float(np.max(values)), target)


def time_call(function, *args, **kwargs):
    """Return the wall-clock seconds of one call, including any CUDA kernels that it queued."""
    start_time = time.perf_counter()
    function(*args, **kwargs)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start_time


def time_interleaved(contenders, rounds, warmup_rounds=1):
    """Call the `contenders` in turn, so that changes in machine load affect all of them equally.

    Args:
        contenders: Functions without arguments, by name.
        rounds: The number of timed calls of each.
        warmup_rounds: The number of earlier calls, whose times are discarded.

    Returns:
        By name, an array with the seconds of each round.
    """
    durations = {name: [] for name in contenders}
    for _ in range(warmup_rounds + rounds):
        for name, function in contenders.items():
            durations[name].append(time_call(function))
    times = {name: np.array(seconds[warmup_rounds:]) for name, seconds in durations.items()}
    print_values("time", {name: f"{np.median(seconds):.3g} s" for name, seconds in times.items()})
    return times


def print_values(title, values):
    """Print intermediate `values`, which are given by name, on one indented line."""
    print(f"    {title}:", ", ".join(f"{name} {value}" for name, value in values.items()), flush=True)


def run_python(*arguments, cwd=None):
    """Run this interpreter with `arguments`, and discard its standard output."""
    command = [sys.executable, *(str(argument) for argument in arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=cwd)
