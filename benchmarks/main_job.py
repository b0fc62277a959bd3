"""Replicates of the main job: time against an earlier commit, CPU utilization, and verdict agreement."""

import re
import subprocess
from itertools import combinations
from pathlib import Path

import numpy as np

import analysis
from benchmarks.schedule import simulate_makespan
from benchmarks.timing import print_values, run_python, summarize_ratios, time_call

REPOSITORY = Path(__file__).parent.parent
SIMULATED_CORE_COUNT = 32
CONCLUSIVE_VERDICTS = ("supported", "refuted", "equivalent")


def measure(options):
    earlier_checkout = options.scratch / "earlier"
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", REPOSITORY, earlier_checkout], check=True)
    subprocess.run(
        ["git", "-C", earlier_checkout, "checkout", "--quiet", "--detach", options.before], check=True
    )

    wall_times, runs = [], []
    for replicate in options.replicates:
        run_directory = options.scratch / f"replicate-{replicate}"
        wall_times.append(time_main_job(REPOSITORY, run_directory, "--replicate", replicate))
        runs.append(analysis.load(run_directory))
        if len(runs) == 1:  # Timed between two replicates, in case the machine's speed drifts.
            earlier_seconds = time_main_job(earlier_checkout, options.scratch / "before")

    speedups = earlier_seconds / np.array(wall_times)
    yield summarize_ratios(f"main job, against commit {options.before}", speedups, target=1)
    yield from measure_agreement([run.verdicts for run in runs])
    fractions = [compute_evaluation_fraction(run) for run in runs]
    yield summarize_ratios("main job, fraction of worker time in evaluation", fractions, target=0.08)
    yield from measure_scheduling_efficiency(runs, np.array(wall_times))


def time_main_job(checkout, run_directory, *arguments):
    seconds = time_call(
        run_python, "-m", "sweep", "run", "hypotheses", "--out", run_directory, *arguments, cwd=checkout
    )
    print_values("time", {run_directory.name: f"{seconds:.0f} s"})
    return seconds


def count_slots(results):
    """Return the number of workers that a run had."""
    return int(re.match(r"\d+", results.manifest.hardware)[0])


def compute_evaluation_fraction(results):
    curves = results.curves
    evaluation_seconds = curves.loc[curves["measure"] == "evaluation-seconds", "value"].sum()
    return evaluation_seconds / results.trials["seconds"].sum()


def measure_scheduling_efficiency(runs, wall_times):
    """Compare the makespan with its lower bound: the larger of the critical path and the work per core."""
    total_work = np.array([run.trials["seconds"].sum() for run in runs])
    core_count = count_slots(runs[0])
    critical_path = simulate_makespan(runs[0], np.inf)
    print_values(
        "first replicate", {"work": f"{total_work[0]:.0f} s", "critical path": f"{critical_path:.0f} s"}
    )
    efficiencies = np.maximum(critical_path, total_work / core_count) / wall_times
    yield summarize_ratios(
        f"main job, scheduling efficiency on {core_count} cores", efficiencies, target=0.95
    )

    lower_bound = max(critical_path, total_work[0] / SIMULATED_CORE_COUNT)
    efficiency = lower_bound / simulate_makespan(runs[0], SIMULATED_CORE_COUNT)
    name = f"main job, scheduling efficiency on {SIMULATED_CORE_COUNT} simulated cores"
    yield summarize_ratios(name, efficiency, target=0.85)


def measure_agreement(verdict_tables):
    conclusive_fractions = [table["verdict"].isin(CONCLUSIVE_VERDICTS).mean() for table in verdict_tables]
    yield summarize_ratios("replicates, fraction of conclusive rows", conclusive_fractions, target=0.6)

    overlap_fractions, contradiction_counts = [], []
    for first, second in combinations(verdict_tables, 2):
        overlaps = (first["ci_low"] <= second["ci_high"]) & (second["ci_low"] <= first["ci_high"])
        overlap_fractions.append(overlaps.mean())
        verdict_pairs = zip(first["verdict"], second["verdict"], strict=True)
        contradiction_counts.append(sum(set(pair) == {"supported", "refuted"} for pair in verdict_pairs))
    yield summarize_ratios("replicates, fraction of overlapping intervals", overlap_fractions, target=0.98)
    yield summarize_ratios("replicates, rows with opposite verdicts", contradiction_counts, target=0)
