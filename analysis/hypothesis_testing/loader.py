"""Loads the per-seed metrics of each hypothesis's arms from a run, and caches their verdicts."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, product, takewhile

import numpy as np

from analysis.evaluation.loader import TaskEvaluator, TaskEvaluators
from analysis.hypothesis_testing.families import (
    ComparisonKey,
    find_families,
    get_comparison_key,
    group_hypotheses,
)
from analysis.hypothesis_testing.sequential_test import TestResult
from analysis.hypothesis_testing.verdicts import ComparisonData, compute_verdicts, finalize_result
from analysis.run_store.job_records import SCORED_STATUSES, ArmJobs
from analysis.run_store.manifest import ComparisonInfo, HypothesisInfo
from analysis.run_store.run_directory import RunDirectory
from search_spaces.array_types import Array
from search_spaces.metric_specs import METRIC_SPECS


class HypothesisTest:
    """The jobs and results of one hypothesis. Create instances with `load_hypothesis_tests`.

    Attributes:
        evaluator: The evaluator of the hypothesis's task.
        run: The run directory.
        hypothesis: The hypothesis.
        arms: Its planned job keys, by arm and seed. An arm that no label can measure may have none.
    """

    def __init__(self, evaluator: TaskEvaluator, hypothesis: HypothesisInfo, arms: ArmJobs) -> None:
        self.evaluator = evaluator
        self.run = evaluator.run
        self.hypothesis = hypothesis
        self.arms = arms
        self._rows = [
            (comparison, metric, get_comparison_key(self.run.manifest, hypothesis, comparison, metric))
            for comparison, metric in product(hypothesis.comparisons, hypothesis.margins)
        ]
        self.group = _JointTest([self])

    @property
    def comparison_keys(self) -> set[ComparisonKey]:
        return {key for _, _, key in self._rows}

    def list_rows(self) -> list[tuple[ComparisonInfo, str, ComparisonKey]]:
        """Return each comparison on each metric, with the key that identifies it across hypotheses."""
        return self._rows

    def list_results(self) -> list[tuple[ComparisonInfo, str, TestResult]]:
        """Return each comparison on each metric, with its result, in the order of `list_rows`."""
        results = []
        for comparison, metric, key in self._rows:
            arms, result = (comparison.arm, comparison.baseline), self.group.results[key]
            result = finalize_result(
                result,
                planned_seed_count=min(len(self.arms[arm]) for arm in arms),
                has_diverged_seed=any(self.count_jobs(arm, result.seed_count, "diverged") for arm in arms),
            )
            results.append((comparison, metric, result))
        return results

    def get_scored_seeds(self, arm: str) -> list[list[str]]:
        """Return the job keys of each seed of `arm`, up to the first seed with a job that has no result."""

        def is_scored(keys: list[str]) -> bool:
            return all(self.run.get_status(key) in SCORED_STATUSES for key in keys)

        return list(takewhile(is_scored, self.arms[arm]))

    def list_job_keys(self, arm: str, seed_count: int | None = None) -> list[str]:
        """Return the job keys of the first `seed_count` scored seeds of `arm`, or of all of them."""
        return list(chain.from_iterable(self.get_scored_seeds(arm)[:seed_count]))

    def count_jobs(self, arm: str, seed_count: int | None, status: str) -> int:
        """Return how many of `list_job_keys(arm, seed_count)` have `status`."""
        return self.evaluator.count_jobs(self.list_job_keys(arm, seed_count), status)

    def get_metric_values(self, arm: str, metric: str) -> Array:
        """Return the value of each scored seed of `arm`, averaged over the seed's jobs."""
        get_value = self.evaluator.get_metric_value
        seeds = self.get_scored_seeds(arm)
        return np.array([sum(get_value(key, metric) for key in keys) / len(keys) for keys in seeds])

    def get_margin(self, metric: str) -> float:
        """Return the equivalence margin of `metric`, in its own units."""
        if METRIC_SPECS[metric].has_relative_margin:
            return self.hypothesis.margins[metric] * self.evaluator.compute_constant_value(metric)
        return self.hypothesis.margins[metric]

    def load_comparison(
        self, comparison: ComparisonInfo, metric: str, max_seed_count: int | None
    ) -> ComparisonData:
        """Load `metric` for the seeds that both arms have scored, up to `max_seed_count`."""
        arms, spec = (comparison.arm, comparison.baseline), METRIC_SPECS[metric]
        if not all(self.arms[arm] for arm in arms) and not self.evaluator.can_measure(metric):
            # The plan omits arms that no label can measure, so their seeds are not pending.
            return ComparisonData(metric=spec, values=np.full((2, self.run.manifest.seed_count), np.nan))
        seed_count = min(len(self.get_scored_seeds(arm)[:max_seed_count]) for arm in arms)
        if seed_count < self.run.manifest.seed_count:
            return ComparisonData(metric=spec, values=np.empty((2, 0)), has_learned=None)
        values = np.stack([self.get_metric_values(arm, metric)[:seed_count] for arm in arms])
        sample = None if np.isnan(values).any() else self.evaluator.get_sample(metric)
        return ComparisonData(
            metric=spec,
            values=values,
            has_learned=self._has_either_arm_learned(arms),
            margin=self.get_margin(metric),
            resolution=self.evaluator.get_resolution(metric),
            sample=sample,
            influences=[self._load_influences(arm, metric, seed_count) for arm in arms] if sample else (),
        )

    def _load_influences(self, arm: str, metric: str, seed_count: int) -> Array:
        compute_influences = self.evaluator.compute_influences
        seeds = self.get_scored_seeds(arm)[:seed_count]
        return np.array([sum(compute_influences(key, metric) for key in keys) / len(keys) for keys in seeds])

    def _has_either_arm_learned(self, arms: Sequence[str]) -> bool | None:
        """If an arm's method does not predict, the task's other methods decide, and None means not yet."""
        methods = self.evaluator.info.methods
        if not all(methods[self.hypothesis.arms[arm].method].predicts for arm in arms):
            return self.evaluator.has_any_method_learned()
        seed_count = self.run.manifest.seed_count
        return any(self.evaluator.has_learned(self.list_job_keys(arm, seed_count)) for arm in arms)


class _JointTest:
    """Hypotheses that are connected by shared baselines. They are tested together, on first use."""

    def __init__(self, members: Sequence[HypothesisTest]) -> None:
        self.members = members
        self.run = members[0].run

    @cached_property
    def results(self) -> dict[ComparisonKey, TestResult]:
        """A comparison that two hypotheses request is tested once, so both get the same verdict."""
        max_seed_count = self._find_first_unfinished_seed()
        comparisons: dict[ComparisonKey, ComparisonData] = {}
        for member in self.members:
            for comparison, metric, key in member.list_rows():
                if key not in comparisons:
                    comparisons[key] = member.load_comparison(comparison, metric, max_seed_count)
        indices = {key: index for index, key in enumerate(comparisons)}
        families = find_families([member.comparison_keys for member in self.members])
        results = compute_verdicts(
            list(comparisons.values()),
            self.run.manifest.interim_analyses,
            uses_holm_correction=self.run.manifest.uses_holm_correction,
            families=[[indices[key] for key in family] for family in families],
        )
        return dict(zip(comparisons, results, strict=True))

    def _find_first_unfinished_seed(self) -> int | None:
        """Return the lowest seed index that is still training in any arm. All comparisons wait for it."""
        unfinished_indices = (
            seed_index
            for member in self.members
            for seeds in member.arms.values()
            for seed_index, keys in enumerate(seeds)
            if not all(map(self.run.has_ended, keys))
        )
        return min(unfinished_indices, default=None)


def load_hypothesis_tests(run: RunDirectory, evaluators: TaskEvaluators) -> list[HypothesisTest]:
    """Return one test per hypothesis. They cache their results, so reload them when records change."""
    tests = [
        HypothesisTest(evaluators[hypothesis.task], hypothesis, run.plan.arms[index])
        for index, hypothesis in enumerate(run.manifest.hypotheses)
    ]
    for indices in group_hypotheses([test.comparison_keys for test in tests]):
        group = _JointTest([tests[index] for index in indices])
        for test in group.members:
            test.group = group
    return tests


def find_inconclusive_comparisons(
    run: RunDirectory, evaluators: TaskEvaluators, seed_count: int
) -> list[list[ComparisonInfo]]:
    """Return each hypothesis's comparisons that need more seeds after the analysis at `seed_count`.

    A comparison is listed once for each metric on which it does.
    """
    return [
        [
            comparison
            for comparison, _, result in test.list_results()
            if result.needs_more_seeds and result.seed_count >= seed_count
        ]
        for test in load_hypothesis_tests(run, evaluators)
    ]
