"""The limit on a run's size, which is checked before any job is planned."""

from analysis.hypothesis_testing.families import ArmKey, get_arm_key
from analysis.run_store.manifest import Manifest
from search_spaces.errors import BadInput
from sweep.config.factorial import count_design_points

MAX_JOBS = 100_000
"""The driver keeps the whole plan in memory, and recomputes it whenever a job ends."""


def estimate_job_count(manifest: Manifest) -> int:
    """Estimate the number of jobs if every comparison stays inconclusive until the last interim analysis."""
    max_seeds = manifest.interim_analyses[-1].seed_count
    jobs_per_seed = sum(
        1 + (manifest.trials if manifest.trials > 1 and method.space else 0)
        for task in manifest.tasks.values()
        for method in task.methods.values()
    )
    # Keyed, because hypotheses share identical arms and factorial designs.
    extra_jobs: dict[tuple[str, ArmKey | str], int] = {}
    for hypothesis in manifest.hypotheses:
        if hypothesis.factors:
            design_name = ",".join(hypothesis.factors)
            extra_jobs[hypothesis.task, design_name] = count_design_points(hypothesis.factors)
            continue
        for arm in hypothesis.arms.values():
            key = get_arm_key(manifest, hypothesis, arm)
            extra_jobs[hypothesis.task, key] = int(key != ArmKey(arm.method))
    return max_seeds * (jobs_per_seed + sum(extra_jobs.values()))


def check_job_count(manifest: Manifest) -> None:
    """Raise BadInput if the run may need more than `MAX_JOBS` jobs."""
    job_count = estimate_job_count(manifest)
    if job_count > MAX_JOBS:
        max_seeds = manifest.interim_analyses[-1].seed_count
        raise BadInput(
            f"{max_seeds:,} seeds with {manifest.trials:,} trials per search need about "
            f"{job_count:,} jobs, and the limit is {MAX_JOBS:,}; lower --seeds, --max-seeds or --trials, "
            "or split the study with --only"
        )
