"""Sampling with Optuna and pruning with ASHA. Both are rebuilt from the records, so a resumed run loses nothing."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState
from ray.tune.schedulers import ASHAScheduler, TrialScheduler

from analysis.run_store.job_records import JobRecord, Search, Settings
from analysis.run_store.job_store import JobStore
from search_spaces.distributions import (
    STARTUP_TRIALS,
    build_distributions,
    count_observed_trials,
    create_frozen_trial,
)
from sweep.engine.interfaces import JobTemplate

GRACE_FRACTION = 0.25
"""The fraction of a job's evaluations before ASHA's first rung."""
REDUCTION_FACTOR = 2
"""Each rung comes twice as late as the previous one, and promotes the better half."""


class _TuneTrial(NamedTuple):
    """The part of a Tune trial that ASHAScheduler reads."""

    trial_id: str


class Pruner:
    """Ray's ASHA scheduler, applied to lists of scores."""

    def __init__(self, evaluation_count: int) -> None:
        self.evaluation_count = evaluation_count
        self._scheduler: Any = ASHAScheduler(
            time_attr="evaluation",
            metric="score",
            mode="max",
            max_t=evaluation_count,
            grace_period=max(1, round(GRACE_FRACTION * evaluation_count)),
            reduction_factor=REDUCTION_FACTOR,
            stop_last_trials=False,
        )

    def observe(self, key: str, scores: list[float]) -> bool:
        """Record a job's score at each evaluation so far, and return whether the job may continue."""
        trial = _TuneTrial(key)
        self._scheduler.on_trial_add(None, trial)
        decisions = [
            self._scheduler.on_trial_result(None, trial, {"evaluation": evaluation, "score": score})
            for evaluation, score in enumerate(scores[: self.evaluation_count - 1], start=1)
        ]
        return TrialScheduler.STOP not in decisions


class SearchState:
    """The sampler and the pruner of one search.

    Trial n is informed by exactly the trials up to n − `parallel_trials`, in order, whichever others have ended.
    """

    def __init__(self, jobs: JobStore, template: JobTemplate, parallel_trials: int) -> None:
        self.jobs = jobs
        self.template = template
        self.parallel_trials = parallel_trials
        self._reset()

    def sample_settings(self, search: Search, trial_index: int) -> Settings:
        """Return TPE's proposal for the searched settings of a trial."""
        self._observe_trials(search, trial_index)
        # The search's id is not used here, because every edit of the code would then change the proposals.
        entropy = (self.jobs.plan.jobs[search.trials[0]].seed, trial_index)
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        study = optuna.create_study(direction="maximize")
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=STARTUP_TRIALS, seed=seed)
        study.add_trials(self._observed_trials)
        return study.ask(build_distributions(self.template.space)).params

    def create_pruner(self, search: Search, trial_index: int) -> Pruner:
        """Return a private copy of the pruner, for one attempt at a trial."""
        self._observe_trials(search, trial_index)
        return deepcopy(self._pruner)

    def _reset(self) -> None:
        settings = self.template.settings
        self._observed_count = 0
        self._observed_trials: list[FrozenTrial] = []
        self._pruner = Pruner(min(settings["evaluations"], settings["steps"]))

    def _observe_trials(self, search: Search, trial_index: int) -> None:
        count = count_observed_trials(trial_index, self.parallel_trials)
        if count < self._observed_count:
            self._reset()
        for key in search.trials[self._observed_count : count]:
            if key not in self.jobs.records:
                continue  # Its record was corrupt, and it is being retrained.
            scores = self.template.objective.load_scores(key)
            self._pruner.observe(key, scores)
            self._observed_trials.append(self._convert_record(self.jobs.records[key], scores))
        self._observed_count = count

    def _convert_record(self, record: JobRecord, scores: list[float]) -> FrozenTrial:
        """TPE ranks complete trials first, pruned ones by their last evaluation, and those without a score last."""
        is_complete = record.status == "complete"
        return create_frozen_trial(
            self.template.space,
            record.job.settings,
            state=TrialState.COMPLETE if is_complete else TrialState.PRUNED,
            value=scores[-1] if is_complete else None,
            intermediate_values={len(scores): scores[-1]} if record.status == "stopped" else {},
        )
