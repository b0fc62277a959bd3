"""Computes and caches the metrics of a task's jobs, with their sampling errors."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from analysis.evaluation.constant_baseline import shows_learning
from analysis.evaluation.intervals import Interval, compute_balanced_accuracy_interval, compute_model_interval
from analysis.evaluation.jackknife import Sample
from analysis.evaluation.loader.task_data import TaskData
from analysis.run_store.run_directory import RunDirectory
from search_spaces.array_types import Array
from search_spaces.metric_specs import ESTIMATED_PEARSON, METRIC_SPECS, compute_accuracy, compute_pearson

DOMAIN_VARIANT_PREFIX = "on "
"""The prefix of a variant that is another test domain, as opposed to another way to predict."""
VALIDATION_PREFIX = "validation-"
"""The prefix of a metric on the target's validation split."""
SOURCE_PREFIX = "source-"
"""The prefix of a metric on the source's validation split."""
BALANCED_ACCURACY = "balanced-accuracy"
UNSEEN_ACCURACY = "unseen-accuracy"


class TaskEvaluator(TaskData):
    """Computes the metrics of one task's jobs. The arguments are those of `TaskData`.

    A job's metrics are cached, so request them only once it has ended.
    """

    def __init__(self, run: RunDirectory, task: str, selects_by_labels: bool = False) -> None:
        super().__init__(run, task, selects_by_labels)
        self._cached_metric_value = cache(self._compute_metric_value)
        self._cached_influences = cache(self._compute_influences)
        self._cached_sample = cache(self._build_sample)
        self._cached_shows_learning = cache(self._shows_learning)

    # Metric values

    def can_measure(self, metric: str) -> bool:
        """Return whether the task has the labels that `metric` needs. True for a metric that needs none."""
        if metric.startswith(VALIDATION_PREFIX):
            return not self.selects_by_labels and not np.isnan(self.validation_labels).all()
        return METRIC_SPECS[metric].formula is None or len(self.evaluation_set.indices) > 0

    def load_curve(self, key: str) -> list[dict[str, float]]:
        """Return a job's curve, with the target metrics on the validation split added as `target-METRIC`."""
        curve = [dict(row) for row in self.run.records[key].curve]
        predictions = self.load_validation_predictions(key)
        if predictions is not None:
            for metric in self.task_type.target_metrics:
                values = self.compute_validation_metric(np.nan_to_num(predictions), metric)
                for row, value in zip(curve, values, strict=False):
                    row[f"target-{metric}"] = float(value)
        return curve

    def get_metric_value(self, key: str, metric: str, variant: str = "") -> float:
        """Return a job's final value of `metric`, or NaN if it cannot be measured."""
        return self._cached_metric_value(key, metric, variant)

    def compute_constant_value(self, metric: str) -> float:
        """Return the constant predictor's value of `metric`, or NaN if it has none."""
        if METRIC_SPECS[metric].formula:
            return self.compute_test_metric(self.constant_predictions, metric)
        if metric.startswith(VALIDATION_PREFIX):
            predictions = np.full((1, self.info.sizes["target_validate"]), self.info.constant_prediction)
            return float(self.compute_validation_metric(predictions, metric)[0])
        return self.info.constant_metrics.get(metric, np.nan)

    def compute_test_metric(self, predictions: Array, metric: str) -> float:
        """Return a target metric of `predictions` on a prefix of the evaluation set; NaN if it is empty."""
        formula = METRIC_SPECS[metric].formula
        if not formula or not len(predictions):
            return np.nan
        return float(formula(predictions, self.evaluation_set.labels[: len(predictions)]))

    def compute_validation_metric(self, predictions: Array, metric: str) -> Array:
        """Return a target metric for each row of validation `predictions`, or NaN without labels."""
        formula = METRIC_SPECS[metric.removeprefix(VALIDATION_PREFIX)].formula
        has_label = ~np.isnan(self.validation_labels)
        if not formula or not has_label.any():
            return np.full(len(predictions), np.nan)
        return formula(predictions[:, has_label].astype(float), self.validation_labels[has_label])

    def get_resolution(self, metric: str) -> float:
        """Return the smallest step of `metric`, or 0 if it is continuous."""
        split = METRIC_SPECS[metric].fraction_of_split
        return 1 / self.info.sizes[split] if split else 0.0

    def _compute_metric_value(self, key: str, metric: str, variant: str) -> float:
        record, spec = self.run.records[key], METRIC_SPECS[metric]
        is_validation_metric = metric.startswith(VALIDATION_PREFIX)
        if is_validation_metric and self.selects_by_labels:
            return np.nan
        if record.status == "diverged":
            return self.compute_constant_value(metric) if spec.diverged_value is None else spec.diverged_value
        if is_validation_metric and (predictions := self.load_validation_predictions(key)) is not None:
            return float(self.compute_validation_metric(predictions, metric)[-1])
        if not spec.formula:
            return record.curve[-1].get(metric, np.nan)
        if metric == UNSEEN_ACCURACY:
            values = [self.get_metric_value(key, "accuracy", name) for name in self._list_unseen_domains(key)]
            return float(np.mean(values)) if values else np.nan
        return self.compute_test_metric(self.load_test_predictions(key, variant), metric)

    def _list_unseen_domains(self, key: str) -> list[str]:
        """Return the variants of test domains other than the clean one and the target's own distortion."""
        seen_domains = ("clean", self.info.target.rpartition("+")[2])
        return [
            variant
            for variant in self.list_variants([key])
            if variant.startswith(DOMAIN_VARIANT_PREFIX)
            and variant.removeprefix(DOMAIN_VARIANT_PREFIX) not in seen_domains
        ]

    # Sampling error

    def get_sample(self, metric: str) -> Sample | None:
        """Return the labelled images that `metric` is computed on, or None if it has no per-image values."""
        sample = self._cached_sample(metric)
        return sample if sample and len(sample.labels) else None

    def compute_influences(self, key: str, metric: str, variant: str = "") -> Array:
        """Return the influence of each unit of `get_sample(metric)` on a job's value."""
        return self._cached_influences(key, metric, variant)

    def compute_test_interval(self, metric: str, predictions: Array) -> Interval:
        """Compute one model's value on the evaluation set, with its 95% interval over the units.

        Args:
            metric: One of the task type's target metrics, or "balanced-accuracy".
            predictions: The model's prediction for each image of the evaluation set.

        Returns:
            The interval. Its limits are NaN if the images are not a random sample or form too few units. If
            the evaluation set is empty, its mean is NaN too.
        """
        sample = self.get_sample("accuracy" if metric == BALANCED_ACCURACY else metric)
        if sample is None:
            return Interval(np.nan)
        if metric == BALANCED_ACCURACY:
            interval = compute_balanced_accuracy_interval(predictions, sample)
        else:
            interval = compute_model_interval(predictions, sample)
        return interval if sample.is_random else Interval(interval.mean)

    def _build_sample(self, metric: str) -> Sample | None:
        index = self.run.get_labels(self.task)
        if metric == ESTIMATED_PEARSON:
            motion = index.get("motion", np.empty(0)).astype(float)
            return Sample(compute_pearson, motion, index["blocks"][: len(motion)])
        formula = METRIC_SPECS[metric.removeprefix(VALIDATION_PREFIX).removeprefix(SOURCE_PREFIX)].formula
        if formula is None:
            return None
        if metric.startswith(SOURCE_PREFIX):
            if "source_values" not in index:
                return None
            labels, unit_ids, is_random = index["source_values"], index["source_blocks"], True
        elif metric.startswith(VALIDATION_PREFIX):
            has_label = ~np.isnan(self.validation_labels)
            labels = self.validation_labels[has_label]
            unit_ids = index["blocks"][self.info.validation_slice][has_label]
            is_random = bool(has_label.all())
        else:
            labels, unit_ids = self.evaluation_set.labels, self.evaluation_set.unit_ids
            is_random = self.evaluation_set.is_random_sample
        return Sample(formula, labels, unit_ids, is_fraction=formula is compute_accuracy, is_random=is_random)

    def _compute_influences(self, key: str, metric: str, variant: str) -> Array:
        sample = self.get_sample(metric)
        assert sample is not None, f"{metric} has no per-image values"
        if self.run.get_status(key) == "diverged":
            return sample.compute_influences(np.full(len(sample.labels), self.info.constant_prediction))
        if metric == UNSEEN_ACCURACY:
            domains = self._list_unseen_domains(key)
            return np.mean([self.compute_influences(key, "accuracy", name) for name in domains], axis=0)
        stored = self.run.get_point_predictions(key)
        if metric == ESTIMATED_PEARSON:
            predictions = stored["target_test"]
        elif metric.startswith(SOURCE_PREFIX):
            predictions = stored["source_validate"][-1]
        elif metric.startswith(VALIDATION_PREFIX):
            predictions = stored["target_validate"][-1][~np.isnan(self.validation_labels)]
        else:
            predictions = self.load_test_predictions(key, variant)
        return sample.compute_influences(predictions.astype(float))

    # Comparison with the constant predictor, on the source's validation split

    def has_learned(self, keys: Sequence[str]) -> bool:
        """Return whether the jobs `keys` of one method together beat the constant predictor.

        Adaptation may degrade a model on the source, so it suffices that the jobs' parents do. True if the
        run stores no source labels to test with.
        """
        if "source_values" not in self.run.get_labels(self.task):
            return True
        trained_keys = tuple(key for key in keys if self.run.get_status(key) in ("complete", "collapsed"))
        if self._cached_shows_learning(trained_keys):
            return True
        parents_by_job = [self.run.plan.jobs[key].parents for key in keys]
        return any(
            self.has_learned([parents[phase] for parents in parents_by_job]) for phase in parents_by_job[0]
        )

    def has_any_method_learned(self) -> bool | None:
        """Return whether any method that predicts `has_learned`, or None if that is not known yet."""
        predictors = [self.method_keys[name] for name, method in self.info.methods.items() if method.predicts]
        ended = [keys for keys in predictors if all(map(self.run.has_ended, keys))]
        if not predictors or any(map(self.has_learned, ended)):
            return True
        return False if ended == predictors else None

    def _shows_learning(self, keys: tuple[str, ...]) -> bool:
        histories = (self.run.get_point_predictions(key).get("source_validate") for key in keys)
        predictions = np.array([history[-1] for history in histories if history is not None], float)
        labels = self.run.get_labels(self.task)["source_values"]
        return shows_learning(self.task_type, predictions, labels, self.info.constant_prediction)


TaskEvaluators = dict[str, TaskEvaluator]


def create_evaluators(run: RunDirectory) -> TaskEvaluators:
    """Return an evaluator for each task of `run`, by name."""
    return {task: TaskEvaluator(run, task) for task in run.manifest.tasks}
