"""`make gpu`: runs the GPU tests, the step benchmarks and the main job at `smoke`. It downloads nothing."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from trainables.execution.gpu import check_device, get_device_name
from trainables.execution.process import count_cores

RESULTS_PATH = Path(__file__).with_name("gpu-results.txt")


def run_stage(title, arguments, tail_line_count):
    """Run `python -m` with `arguments`, and return whether it passed, with a report.

    The report has the last `tail_line_count` lines of the output, or all of it after a failure.
    """
    start_time = time.monotonic()
    process = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)
    seconds = time.monotonic() - start_time
    passed = process.returncode == 0
    lines = process.stdout.splitlines()[-tail_line_count:] if passed else [process.stdout, process.stderr]
    heading = f"\n{title}: {'passed' if passed else 'FAILED'} in {seconds:.0f} s"
    return passed, "\n".join([heading, *lines])


def main():
    if error := check_device("cuda"):
        sys.exit(error)
    all_passed = True
    with tempfile.TemporaryDirectory() as run_directory, RESULTS_PATH.open("w") as results_file:
        print(
            f"{get_device_name('cuda')}, {count_cores()} cores, torch {torch.__version__}", file=results_file
        )
        stages = [
            ("tests", ["pytest", "-q", "-n", str(min(8, count_cores())), "tests/integration/test_gpu.py"], 1),
            ("steps", ["benchmarks", "graphs", "peers", "gan", "--device", "cuda"], 1000),
            ("smoke", ["sweep", "run", "hypotheses", "--budget", "smoke", "--out", run_directory], 1),
        ]
        for title, arguments, tail_line_count in stages:
            passed, report = run_stage(title, arguments, tail_line_count)
            all_passed &= passed
            print(report, flush=True)
            print(report, file=results_file, flush=True)
    print(f"\nWrote {RESULTS_PATH}")
    sys.exit(0 if all_passed else 1)


if __name__ == "__main__":
    main()
