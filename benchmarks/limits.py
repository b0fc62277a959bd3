"""Stress tests: the driver's throughput and memory, recovery from kills, and a large comma.ai data set.

Usage: python -m benchmarks.limits driver|kills|comma
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import psutil
import yaml

import analysis
from benchmarks.timing import run_python, time_call
from benchmarks.trivial import write_study

KILL_COUNT = 20
WARMUP_JOB_COUNT = 50
"""The first jobs wait for the workers to start, so the throughput excludes them."""
COMMA_FRAME_SHAPE = (3, 160, 320)


class PeakMemory(NamedTuple):
    driver_gigabytes: float
    """The resident set size of the command's process."""
    total_gigabytes: float
    """The proportional set size of that process and its descendants."""


def start_sweep(*arguments):
    command = [sys.executable, "-m", "sweep", *(str(argument) for argument in arguments)]
    return psutil.Popen(command, stdout=subprocess.DEVNULL)


def run_sweep(*arguments):
    """Run a command to completion, and return its peak memory."""
    process = start_sweep(*arguments)
    driver_bytes = total_bytes = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            driver_bytes = max(driver_bytes, process.memory_info().rss)
            members = [process, *process.children(recursive=True)]
            total_bytes = max(total_bytes, sum(member.memory_full_info().pss for member in members))
        time.sleep(2)
    assert process.returncode == 0
    return PeakMemory(driver_bytes / 1e9, total_bytes / 1e9)


def list_job_records(run_directory):
    return list(run_directory.glob("jobs/*.json"))


def measure_driver(scratch):
    levels = list(range(1, 20))
    study = write_study(scratch, levels, {"trivial.steps": 1, "evaluations": 1})
    for job_count in (500, 5000):
        run_directory = scratch / str(job_count)
        seed_count = job_count // (len(levels) + 1)
        memory = run_sweep("run", study, "--trials", 0, "--seeds", seed_count, "--out", run_directory)
        end_times = sorted(path.stat().st_mtime for path in list_job_records(run_directory))
        steady_times = end_times[WARMUP_JOB_COUNT:]
        rate = len(steady_times) / (steady_times[-1] - steady_times[0])
        report_seconds = time_call(run_python, "-m", "sweep", "report", run_directory)
        print(
            f"{len(end_times)} jobs: {rate:.1f} per second, {memory.driver_gigabytes:.2f} GB; "
            f"report {report_seconds:.1f} s"
        )


def check_kill_recovery(scratch):
    study = write_study(scratch, [1, 2, 3], {"trivial.steps": 8, "pause": 0.08})
    rng = random.Random(0)
    os.environ["SWEEP_CHECKPOINT_SECONDS"] = "0"
    run_directory = scratch / "run"
    arguments = ("run", study, "--trials", 16, "--seeds", 24, "--out", run_directory)
    finished_records = {}
    for _ in range(KILL_COUNT):
        process = start_sweep(*arguments)
        wait_until_kill_time(process, run_directory, rng)
        assert process.poll() is None, f"the run finished before all {KILL_COUNT} kills"
        kill_process_tree(process)
        for path in list_job_records(run_directory):
            record = path.read_text()
            if '"status":"running"' not in record:
                # Retention may later delete the checkpoint, which changes the rest of the record.
                finished_records.setdefault(path, record.partition('"checkpoint"')[0])
    run_sweep(*arguments)

    results = analysis.load(run_directory)
    # A record includes its job's timings, so it would differ if the job had been trained again.
    assert all(path.read_text().startswith(record) for path, record in finished_records.items())
    assert results.is_complete
    assert set(results.verdicts["verdict"]) == {"supported"}
    print(
        f"{len(finished_records)} of {len(results.trials)} jobs finished across {KILL_COUNT} kills; "
        "none was lost or repeated"
    )


def wait_until_kill_time(process, run_directory, rng):
    """Wait until a random moment during start-up, or shortly after the next job record is written."""
    if rng.random() < 0.25:
        time.sleep(rng.uniform(0, 10))
        return
    record_count = len(list_job_records(run_directory))
    while len(list_job_records(run_directory)) <= record_count and process.poll() is None:
        time.sleep(0.05)
    time.sleep(rng.uniform(0, 1.5))


def kill_process_tree(process):
    descendants = process.children(recursive=True)
    process.kill()
    process.wait()
    _, survivors = psutil.wait_procs(descendants, timeout=1)
    for survivor in survivors:
        with suppress(psutil.Error):
            survivor.kill()


def measure_large_dataset(scratch):
    for frame_count in (10_000, 100_000):
        directory = scratch / str(frame_count)
        write_comma_dataset(directory, frame_count)
        domains = ("--source", "roads-game", "--target", directory)
        start_time = time.perf_counter()
        memory = run_sweep("prepare", "paper1", *domains)
        seconds = time.perf_counter() - start_time
        print(f"{memory.driver_gigabytes:.2f} GB and {seconds:.0f} s to prepare {frame_count:,} frames")

    # Varying AdaBN's steps avoids a baseline with equal steps, which would read only the source.
    hypothesis = {"claim": "", "vary": "adabn.steps", "levels": [100, 2500]}
    settings = {"image_size": [80, 160], "width": 0.1, "evaluations": 1, "source-only.steps": 2}
    study = scratch / "comma.yaml"
    study.write_text(
        yaml.safe_dump({"hypotheses": {"every-frame": hypothesis}, "settings": settings, "trials": 0})
    )
    memory = run_sweep("run", study, *domains, "--budget", "full", "--seeds", 2, "--out", scratch / "run")
    print(f"{memory.total_gigabytes:.2f} GB in total to train on every frame")


def write_comma_dataset(directory, frame_count, drive_count=10):
    """Write full-size frames. Only every 20th is stored and HDF5 fills in the rest, which saves 15 GB."""
    rng = np.random.default_rng(0)
    frames_per_drive = frame_count // drive_count
    for name in ("camera", "log"):
        (directory / name).mkdir(parents=True)
    for drive in range(drive_count):
        with h5py.File(directory / "camera" / f"{drive}.h5", "w") as file:
            frames = file.create_dataset(
                "X",
                (frames_per_drive, *COMMA_FRAME_SHAPE),
                np.uint8,
                chunks=(1, *COMMA_FRAME_SHAPE),
                fillvalue=90,
            )
            for index in range(0, frames_per_drive, 20):
                frames[index] = rng.integers(0, 256, COMMA_FRAME_SHAPE, np.uint8)
        frame_indices = np.repeat(np.arange(frames_per_drive), rng.integers(3, 8, frames_per_drive))
        with h5py.File(directory / "log" / f"{drive}.h5", "w") as file:
            file.update(cam1_ptr=frame_indices, steering_angle=150 * np.sin(frame_indices / 50))


def main():
    benchmarks = {"driver": measure_driver, "kills": check_kill_recovery, "comma": measure_large_dataset}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=benchmarks)
    name = parser.parse_args().name
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        benchmarks[name](Path(scratch))


if __name__ == "__main__":
    main()
