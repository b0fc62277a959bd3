"""A complete sweep at the `quick` budget, from command to table, against stock_tune.py."""

import json
from itertools import chain
from statistics import fmean
from typing import NamedTuple

import numpy as np

import analysis
from analysis.model_selection.loader import load_search_objective
from benchmarks.main_job import count_slots
from benchmarks.timing import print_values, run_python, summarize_ratios, time_call
from sweep.config.options import RunOptions
from sweep.config.prepare import prepare_run
from sweep.config.study import load_study

SETTINGS_BY_HYPOTHESIS = {
    "adaptation": {},
    # The textbook loop lacks these features, so they are disabled on both sides.
    "discriminator-sharing": {"threshold": "balanced", "augmentation": 0, "dropout": 0, "lr_decay": False},
}


class Timing(NamedTuple):
    wall_seconds: float
    training_seconds: float
    """The sum over all trials."""


def measure(options):
    for hypothesis in options.hypotheses or SETTINGS_BY_HYPOTHESIS:
        yield from measure_hypothesis(hypothesis, options.seeds, options.scratch / hypothesis)


def measure_hypothesis(hypothesis, seed_count, directory):
    directory.mkdir()
    write_task(hypothesis, directory / "task.json")
    # Each script takes many minutes, so it runs once. Our sweep runs before and after them.
    first = time_sweep(hypothesis, seed_count, directory / "first")
    optimized = time_script(directory, "optimized", "--optimized")
    stock = time_script(directory, "stock")
    second = time_sweep(hypothesis, seed_count, directory / "second")

    results = analysis.load(directory / "first")
    print_values("sweep", format_arm_scores(results) | {"steps": results.trials["steps"].sum()})
    timings = {"first sweep": first, "optimized": optimized, "stock": stock, "second sweep": second}
    print_values("time", {name: f"{timing.wall_seconds:.0f} s" for name, timing in timings.items()})

    title = f"sweep of {hypothesis}"
    wall_times = np.array([first.wall_seconds, second.wall_seconds])
    yield summarize_ratios(f"{title}, against the stock script", stock.wall_seconds / wall_times, target=4)
    name = f"{title}, against it with reused actors and saved phases"
    yield summarize_ratios(name, optimized.wall_seconds / wall_times, target=np.nan)
    savings = [
        attribute_savings(stock, optimized, timing, count_slots(results)) for timing in (first, second)
    ]
    for cause in savings[0]:
        fractions = [saving[cause] for saving in savings]
        yield summarize_ratios(f"{title}, fraction saved by {cause}", fractions, target=np.nan)


def write_task(hypothesis, path):
    """Decode the images into the cache, so that no timing includes that, and write the task to `path`."""
    options = RunOptions(study="hypotheses", only=[hypothesis], set=SETTINGS_BY_HYPOTHESIS[hypothesis])
    with load_study(options) as study:
        (task,) = prepare_run(study).tasks.values()
    path.write_text(task.get_worker_task("source-only").model_dump_json())


def time_sweep(hypothesis, seed_count, run_directory):
    # --seeds disables interim analyses, which the script does not have.
    arguments = ["run", "hypotheses", "--only", hypothesis, "--seeds", seed_count, "--out", run_directory]
    for key, value in SETTINGS_BY_HYPOTHESIS[hypothesis].items():
        arguments += ["--set", f"{key}={value}"]
    wall_seconds = time_call(run_python, "-m", "sweep", *arguments)
    return Timing(wall_seconds, analysis.load(run_directory).trials["seconds"].sum())


def time_script(directory, name, *flags):
    arguments = [directory / "first", directory / "task.json", directory / name, *flags]
    wall_seconds = time_call(run_python, "-m", "benchmarks.stock_tune", *arguments)
    summary = json.loads((directory / name / "summary.json").read_text())
    scores = {arm: f"{score:.2f}" for arm, score in summary["scores"].items()}
    print_values(name, scores | {"steps": summary["steps"]})
    return Timing(wall_seconds, summary["seconds"])


def attribute_savings(stock, optimized, sweep, slot_count):
    """Return the fraction of the time saved against `stock` that is due to each cause."""
    timings = (stock, optimized, sweep)
    training = np.array([timing.training_seconds / slot_count for timing in timings])
    overhead = np.array([timing.wall_seconds for timing in timings]) - training
    seconds_saved = {
        "reused actors": overhead[0] - overhead[1],
        "one Tuner without barriers": overhead[1] - overhead[2],
        "phases trained once": training[0] - training[1],
        "faster steps": training[1] - training[2],
    }
    total = sum(seconds_saved.values())
    return {cause: seconds / total for cause, seconds in seconds_saved.items()}


def format_arm_scores(results):
    """Return each arm's mean final search objective, which is the score that the script reports."""
    (hypothesis,) = results.manifest.hypotheses
    (keys_by_arm,) = results.run.plan.arms
    scores = {}
    for name, arm in hypothesis.arms.items():
        objective = load_search_objective(results.evaluators[hypothesis.task], arm.method)
        mean_score = fmean(objective.load_final_score(key) for key in chain.from_iterable(keys_by_arm[name]))
        scores[name] = f"{mean_score:.2f}"
    return scores
