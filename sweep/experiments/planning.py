"""Connects a run's experiments to a planner."""

from analysis.evaluation.loader import TaskEvaluators
from analysis.run_store.run_directory import RunDirectory
from sweep.engine.planner import Experiment, Planner, SearchConfig
from sweep.experiments.candidates import CandidateModels
from sweep.experiments.hypotheses import HypothesisTests
from sweep.experiments.templates import build_templates


def create_planner(run: RunDirectory, evaluators: TaskEvaluators) -> Planner:
    """Return a planner of the jobs that the run's manifest asks for."""
    manifest = run.manifest
    templates = {task: build_templates(evaluators[task]) for task in manifest.tasks}
    experiments: list[Experiment] = [
        CandidateModels(templates, manifest.seed_count),
        HypothesisTests(run, evaluators, templates),
    ]
    config = SearchConfig(
        trial_count=manifest.trials, parallel_trials=manifest.parallel_trials, replicate=manifest.replicate
    )
    return Planner(run, experiments, config)
