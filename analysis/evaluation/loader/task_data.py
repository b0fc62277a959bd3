"""Reads a task's labels, and its jobs' predictions, from a run."""

from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile

import numpy as np

from analysis.evaluation.labels import (
    EvaluationSet,
    TargetLabels,
    TrainingLabels,
    mask_unusable_labels,
    select_evaluation_set,
)
from analysis.evaluation.predictions import (
    TARGET_LABELS,
    TARGET_SPLITS,
    concatenate_outputs,
    concatenate_predictions,
    parse_variants,
)
from analysis.evaluation.sample_index import SampleIndex
from analysis.run_store.job_records import SCORED_STATUSES
from analysis.run_store.run_directory import RunDirectory
from search_spaces.array_types import Array
from search_spaces.errors import BadInput
from search_spaces.task_types import TASK_TYPE_SPECS


class TaskData:
    """The labels and the stored predictions of one task. Tasks with the same images share jobs, but not labels.

    Labels are read once, so create a new instance when they change.

    Args:
        run: The run directory.
        task: The task's name.
        selects_by_labels: Exclude the validation split's labels from evaluation, as if they had selected the
            models.
    """

    def __init__(self, run: RunDirectory, task: str, selects_by_labels: bool = False) -> None:
        self.run = run
        self.task = task
        self.info = run.manifest.tasks[task]
        self.task_type = TASK_TYPE_SPECS[self.info.task_type]
        self.selects_by_labels = selects_by_labels or self.info.recommend_by == TARGET_LABELS

    # Labels

    @cached_property
    def training_labels(self) -> TrainingLabels:
        return TrainingLabels.from_index(self.run.get_labels(self.task))

    @cached_property
    def target_labels(self) -> Array:
        """The label of every target image, or NaN if it has none that a metric can use."""
        return mask_unusable_labels(
            self.run.get_labels(self.task)["values"],
            is_classification=self.task_type.is_classification,
            max_magnitude=self.info.label_limit,
        )

    @cached_property
    def evaluation_set(self) -> EvaluationSet:
        index = self.run.get_labels(self.task)
        is_selection = np.zeros(len(self.target_labels), bool)
        is_selection[self.info.validation_slice] = self.selects_by_labels
        labels = TargetLabels(
            values=self.target_labels,
            unit_ids=index["blocks"],
            is_labelled=index["is_labelled"],
            is_random_draw=index["is_random_draw"],
            is_training=~np.isnan(self.training_labels.values),
            is_selection=is_selection,
        )
        return select_evaluation_set(
            labels,
            test_size=self.info.sizes["target_test"],
            whole_target=self.info.whole_target,
            prefers_random_sample=self.info.prefers_random_sample,
        )

    @property
    def seen_image_count(self) -> int:
        """How many images of the evaluation set were used, without their labels, in training or selection."""
        indices = self.evaluation_set.indices
        if self.info.whole_target:
            return len(indices)
        return int((indices >= self.info.sizes["target_test"]).sum())

    @property
    def validation_labels(self) -> Array:
        """The part of `target_labels` that belongs to the validation split."""
        return self.target_labels[self.info.validation_slice]

    @cached_property
    def sample_index(self) -> SampleIndex | None:
        arrays = self.run.read_sample_index(self.task)
        return SampleIndex(arrays) if arrays else None

    # Jobs and their predictions

    @property
    def method_keys(self) -> dict[str, list[str]]:
        """By method, the planned job key of each seed."""
        return self.run.plan.methods[self.task]

    def get_scored_keys(self, keys: Sequence[str]) -> list[str]:
        """Return the longest prefix of `keys` whose jobs all have a result."""
        return list(takewhile(lambda key: self.run.get_status(key) in SCORED_STATUSES, keys))

    def count_jobs(self, keys: Sequence[str], status: str) -> int:
        """Return how many of `keys` have `status`."""
        return sum(self.run.get_status(key) == status for key in keys)

    @property
    def constant_predictions(self) -> Array:
        """The constant predictor's predictions on the evaluation set."""
        return np.full(len(self.evaluation_set.indices), self.info.constant_prediction)

    def load_test_predictions(self, key: str, variant: str = "") -> Array:
        """Return a job's predictions on the evaluation set, or the constant predictor's if it diverged.

        A search trial does not predict on the training split, so it may cover only a prefix of the set.
        """
        if self.run.get_status(key) == "diverged":
            return self.constant_predictions
        predictions = concatenate_predictions(self.run.get_point_predictions(key), TARGET_SPLITS, variant)
        indices = self.evaluation_set.indices
        return predictions[indices[indices < len(predictions)]].astype(float)

    def load_validation_predictions(self, key: str) -> Array | None:
        """Return a job's predictions on the target's validation split (evaluations × images), or None."""
        return self.run.get_point_predictions(key).get("target_validate")

    def list_variants(self, keys: Sequence[str]) -> list[str]:
        """Return the prediction variants that any of `keys` has stored."""
        return parse_variants(name for key in keys for name in self.run.get_point_predictions(key))

    def load_named_outputs(self, key: str, split: str) -> tuple[Array, Array]:
        """Return the names of the images of `split`, and a job's probabilities or regression values for them.

        Raises:
            BadInput: The job has no predictions for `split`.
        """
        stored, index = self.run.read_outputs(key), self.run.get_labels(self.task)
        available_splits = sorted(stored.keys() - {"frames"})
        if split not in available_splits:
            raise BadInput(
                f"job {key} has no predictions for {split}; it has predictions for "
                f"{', '.join(available_splits) or 'no split'}"
            )
        if split == "source_validate":
            names = index["source_names"]
        else:
            validation = self.info.validation_slice
            names_by_split = np.split(index["names"], [validation.start, validation.stop])
            names = names_by_split[TARGET_SPLITS.index(split.partition(".")[0])]
        return names, concatenate_outputs(stored, [split], len(self.info.classes))
