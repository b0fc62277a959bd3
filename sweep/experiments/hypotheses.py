"""Hypothesis tests as a client of the engine."""

from dataclasses import dataclass

from analysis.evaluation.loader import TaskEvaluators
from analysis.hypothesis_testing.loader import find_inconclusive_comparisons
from analysis.run_store.job_records import ArmJobs
from analysis.run_store.manifest import ArmInfo, ComparisonInfo, HypothesisInfo
from analysis.run_store.run_directory import RunDirectory
from sweep.config.factorial import sample_factorial_design
from sweep.engine.planner import Planner
from sweep.experiments.templates import Templates


@dataclass(frozen=True)
class HypothesisTests:
    """Requests the arms of each hypothesis, and after each interim analysis more seeds for inconclusive ones."""

    run: RunDirectory
    evaluators: TaskEvaluators
    templates: Templates

    def request_jobs(self, planner: Planner) -> None:
        hypotheses = self.run.manifest.hypotheses
        analyses = self.run.manifest.interim_analyses
        planner.plan.arms = [{name: [] for name in hypothesis.arms} for hypothesis in hypotheses]
        requested = [self._list_usable_comparisons(hypothesis) for hypothesis in hypotheses]
        # All hypotheses advance together, since those that share a baseline are tested jointly.
        for analysis in analyses:
            for hypothesis, arm_jobs, comparisons in zip(
                hypotheses, planner.plan.arms, requested, strict=True
            ):
                self._extend_arms(planner, hypothesis, arm_jobs, comparisons, analysis.seed_count)
            if analysis == analyses[-1] or not any(requested):
                break
            requested = find_inconclusive_comparisons(self.run, self.evaluators, analysis.seed_count)

    def _list_usable_comparisons(self, hypothesis: HypothesisInfo) -> list[ComparisonInfo]:
        """Omit the comparisons that would cost jobs, that nobody asked for and that no label can measure.

        A study's own hypotheses are always trained, since `sweep score` can supply their labels afterwards.
        """
        evaluator = self.evaluators[hypothesis.task]
        if not hypothesis.is_generated or any(evaluator.can_measure(metric) for metric in hypothesis.margins):
            return hypothesis.comparisons
        # An arm without settings consists of the jobs of a candidate model.
        return [
            comparison
            for comparison in hypothesis.comparisons
            if not hypothesis.arms[comparison.baseline].settings
            and not hypothesis.arms[comparison.arm].settings
        ]

    def _extend_arms(
        self,
        planner: Planner,
        hypothesis: HypothesisInfo,
        arm_jobs: ArmJobs,
        comparisons: list[ComparisonInfo],
        seed_count: int,
    ) -> None:
        for comparison in comparisons:
            for name in (comparison.baseline, comparison.arm):
                for seed_number in range(len(arm_jobs[name]) + 1, seed_count + 1):
                    keys = self._request_arm(planner, hypothesis, hypothesis.arms[name], seed_number)
                    arm_jobs[name].append(keys)

    def _request_arm(
        self, planner: Planner, hypothesis: HypothesisInfo, arm: ArmInfo, seed_number: int
    ) -> list[str]:
        """Return the arm's job keys for one seed: one, or one for each point of a factorial design at its level."""
        overrides = [arm.settings]
        if hypothesis.factors:
            level = arm.settings[arm.method]
            design = sample_factorial_design(hypothesis.factors, planner.get_random_seed(seed_number))
            overrides = [{arm.method: point} for point in design if level.items() <= point.items()]
        template = self.templates[hypothesis.task][arm.method]
        return [planner.request_job(template, seed_number, settings).key for settings in overrides]
