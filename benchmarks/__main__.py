"""`python -m benchmarks [NAME...]` runs the speed benchmarks, and writes benchmarks/results/NAME.yaml.

Each benchmark is a module whose `measure(options)` yields `Ratio`s. `options` has the command-line arguments,
and `scratch`, an empty directory.
"""

import argparse
import importlib
import math
import os
import shlex
import sys
import tempfile
from pathlib import Path

from benchmarks.figures import update_pages
from benchmarks.result_files import write_result

DEFAULT_BENCHMARKS = ("main_job", "sweeps", "peers", "gan", "commands", "images", "photos")
GPU_BENCHMARKS = ("graphs", "sharing")
LAST_RELEASE_COMMIT = "8dbfce5"


def parse_arguments():
    parser = argparse.ArgumentParser(
        description="Run the speed benchmarks, and update the figures in the docs."
    )
    parser.add_argument(
        "names",
        nargs="*",
        default=DEFAULT_BENCHMARKS,
        help=f"any of {', '.join(DEFAULT_BENCHMARKS)}; on a GPU also {', '.join(GPU_BENCHMARKS)}",
    )
    parser.add_argument("--device", default="cpu", help="for peers and gan")
    parser.add_argument(
        "--before", default=LAST_RELEASE_COMMIT, help="for main_job: the commit to compare with"
    )
    parser.add_argument("--hypotheses", nargs="*", help="for sweeps; by default both")
    parser.add_argument(
        "--replicates", nargs="+", type=int, default=[0, 1, 2], help="for main_job; two or more"
    )
    parser.add_argument("--seeds", type=int, default=3, help="for sweeps")
    parser.add_argument("--keep", type=Path, help="a new directory in which to keep the runs")
    return parser.parse_args()


def run_benchmark(name, options):
    """Run one benchmark with an empty cache. Print its ratios as they arrive, and return them."""
    ratios = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        options.scratch = options.keep.absolute() / name if options.keep else Path(temporary_directory)
        options.scratch.mkdir(parents=True, exist_ok=not options.keep)
        os.environ["XDG_CACHE_HOME"] = temporary_directory
        for ratio in importlib.import_module(f"benchmarks.{name}").measure(options):
            target = "" if math.isnan(ratio.target) else f", target {ratio.target:g}"
            print(f"{ratio.name}: {ratio.ratio:.2f} [{ratio.low:.2f}, {ratio.high:.2f}]{target}", flush=True)
            ratios.append(ratio)
    return ratios


def main():
    options = parse_arguments()
    command = shlex.join(["python", "-m", "benchmarks", *sys.argv[1:]])
    # Downloaded weights stay in the user's cache.
    user_cache = os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(Path(user_cache, "huggingface")))
    for name in options.names:
        table = [["measurement", "ratio", "lowest", "highest"]]
        for ratio in run_benchmark(name, options):
            table.append([ratio.name, f"{ratio.ratio:.2f}", f"{ratio.low:.2f}", f"{ratio.high:.2f}"])
        result_name = name if options.device == "cpu" else f"{name}_{options.device}"
        write_result(result_name, command, {"ratios": table})
    update_pages()


if __name__ == "__main__":
    main()
