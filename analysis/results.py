"""A run's results as tidy pandas frames."""

from functools import cached_property

import pandas as pd

from analysis.evaluation.loader import create_evaluators
from analysis.hypothesis_testing.loader import HypothesisTest, load_hypothesis_tests
from analysis.model_selection.assessment import ModelAssessment
from analysis.model_selection.loader import load_assessment, load_recommendation
from analysis.model_selection.recommendation import Recommendation
from analysis.run_store.job_records import RETRYABLE_STATUSES, JobRecord
from analysis.run_store.run_directory import RunDirectory
from analysis.tables import jobs, methods, searches, selection, verdicts
from search_spaces.errors import BadInput


class Results:
    """The tables of one run, as `analysis.load` and `sweep.run` return them.

    Each table is a `pandas.DataFrame` that is computed on first access. docs/reference/tables.md describes every
    column.

    Args:
        run: The run directory.

    Attributes:
        manifest: The study with every default resolved, and a description of its data.
        evaluators: The evaluator of each task, by task name.
    """

    def __init__(self, run: RunDirectory) -> None:
        self.run = run
        self.manifest = run.manifest
        self.evaluators = create_evaluators(run)

    @cached_property
    def recommendations(self) -> dict[str, Recommendation]:
        """The recommended model of each task, or the reason why there is none."""
        return {task: load_recommendation(evaluator) for task, evaluator in self.evaluators.items()}

    @cached_property
    def assessments(self) -> dict[str, ModelAssessment]:
        """The evidence on the recommended ensemble of each task that has one."""
        return {
            task: load_assessment(self.evaluators[task], recommendation, recommendation.ensemble)
            for task, recommendation in self.recommendations.items()
            if recommendation.ensemble
        }

    @cached_property
    def hypothesis_tests(self) -> list[HypothesisTest]:
        """The test of each hypothesis, in the order of the manifest."""
        return load_hypothesis_tests(self.run, self.evaluators)

    @property
    def is_complete(self) -> bool:
        """Whether every planned job has a result."""
        statuses = {self.run.get_status(key) for key in self.run.plan.jobs}
        return statuses.isdisjoint(("pending", "running", *RETRYABLE_STATUSES))

    @property
    def failures(self) -> list[JobRecord]:
        """The records of the planned jobs that failed."""
        return self.run.failures

    def predictions(self, key: str, split: str = "target_test") -> pd.DataFrame:
        """Return one job's stored predictions.

        Args:
            key: The job's key, from the `trials` table.
            split: `target_test`, `target_validate`, `target_train` or `source_validate`. A suffix `.VARIANT`
                selects a prediction variant.

        Returns:
            One row per image, indexed by path. The columns are the class probabilities, or for regression the
            single column `prediction`.

        Raises:
            BadInput: If no planned job with a result has `key`, or the job has no probabilities for `split`.
        """
        if key not in self.run.plan.jobs or key not in self.run.records:
            raise BadInput(f"no job with the key {key} has a result; the `trials` table lists the keys")
        evaluator = self.evaluators[self.run.plan.jobs[key].task]
        paths, outputs = evaluator.load_named_outputs(key, split)
        columns = evaluator.info.classes or ["prediction"]
        return pd.DataFrame(outputs, index=pd.Index(paths, name="path"), columns=columns)

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """One row per comparison and metric: the paired effect, its interval and the verdict."""
        return verdicts.build_verdicts_table(self.hypothesis_tests)

    @cached_property
    def methods(self) -> pd.DataFrame:
        """One row per task, method and metric: the mean, and the gain over `source-only`, with intervals."""
        return methods.build_methods_table(self.evaluators, self.recommendations, self.hypothesis_tests)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per planned job: its settings, status and cost."""
        return jobs.build_trials_table(self.run, self.evaluators)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """One row per job, evaluation and logged metric."""
        return jobs.build_curves_table(self.run, self.evaluators)

    @cached_property
    def savings(self) -> pd.DataFrame:
        """One row per task: the training steps that ASHA and shared jobs saved."""
        return jobs.build_savings_table(self.run)

    @cached_property
    def searches(self) -> pd.DataFrame:
        """One row per trial of a finished search: its settings and score."""
        return searches.build_searches_table(self.evaluators)

    @cached_property
    def winners(self) -> pd.DataFrame:
        """One row per searched setting: the paper's value, the best trial's value, and its importance."""
        return searches.build_winners_table(self.evaluators)

    @cached_property
    def selection(self) -> pd.DataFrame:
        """One row per task and method: the model selected without target labels, and with them."""
        return selection.build_selection_table(self.evaluators, self.recommendations)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row per task and label-free score: its rank correlation with the target metric."""
        return selection.build_scores_table(self.evaluators)

    @cached_property
    def published(self) -> pd.DataFrame:
        """One row per published result that the study cites, with this run's result."""
        return methods.build_published_table(self.manifest, self.methods)

    @cached_property
    def domains(self) -> pd.DataFrame:
        """One row per method and test domain, for the tasks that have several test domains."""
        return methods.build_domains_table(self.evaluators)
