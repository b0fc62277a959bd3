"""The speedup of part of the main job from several workers sharing one GPU. It needs a GPU."""

import numpy as np

from benchmarks.timing import print_values, run_python, summarize_ratios, time_call

RUN_ARGUMENTS = ("-m", "sweep", "run", "hypotheses", "--only", "adaptation,joint-training", "--seeds", 4)
WORKER_COUNTS = (4, 8, 1)


def measure(options):
    run_python("-m", "sweep", "prepare", "hypotheses")
    seconds = {}
    for worker_count in WORKER_COUNTS:
        run_directory = options.scratch / str(worker_count)
        arguments = (*RUN_ARGUMENTS, "--gpus-per-trial", 1 / worker_count, "--out", run_directory)
        seconds[worker_count] = time_call(run_python, *arguments)
        print_values("time by worker count", {worker_count: f"{seconds[worker_count]:.0f} s"})
    single_worker_seconds = seconds.pop(1)
    for worker_count in sorted(seconds):
        speedup = single_worker_seconds / seconds[worker_count]
        yield summarize_ratios(f"sweep with {worker_count} workers on a GPU, against 1", speedup, np.nan)
