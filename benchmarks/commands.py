"""The commands that should finish within a second. Each ratio is one second divided by a latency."""

from functools import partial

from benchmarks.timing import run_python, summarize_ratios, time_interleaved


def measure(options):
    run_sweep = partial(run_python, "-m", "sweep")
    run_directory = options.scratch / "run"
    run_sweep(
        "run", "hypotheses", "--budget=smoke", "--only=source-only", "--trials=0", "--out", run_directory
    )
    commands = {
        "--help": partial(run_sweep, "--help"),
        "list": partial(run_sweep, "list"),
        "status": partial(run_sweep, "status", run_directory),
    }
    for name, seconds in time_interleaved(commands, rounds=5).items():
        yield summarize_ratios(f"{name}, calls per second", 1 / seconds, target=1)
