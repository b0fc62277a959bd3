"""Which of the target's labels train models, and which evaluate them. No label does both.

Arrays have one entry per target image, in the order of the image index: test, validation and training split.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from analysis.run_store.arrays import Arrays
from analysis.run_store.image_index import NO_CLASS_INDEX, encode_labels
from analysis.run_store.label_store import LabelState
from search_spaces.array_types import Array

FOLD_COUNT = 6
NO_FOLD = -1
MIN_RANDOM_SAMPLE_SIZE = 20
"""A smaller random sample is evaluated alone only if it is at least half of the usable labels."""


class TrainingLabels(NamedTuple):
    """The user-supplied labels that the models were trained on, without later corrections.

    Attributes:
        values: Each image's class index or regression target, or NaN if it has no training label.
        folds: Each image's cross-validation fold. Seed s holds out fold s mod `FOLD_COUNT`.
    """

    values: Array
    folds: Array

    @classmethod
    def from_index(cls, index: Arrays) -> Self:
        """Read them from an image index that holds `arrays`."""
        return cls(index["training_values"], index["training_folds"])

    @classmethod
    def from_state(cls, state: LabelState, index: Arrays, classes: Sequence[str]) -> Self:
        """Build them from a label store. Duplicates count once, and a group or block stays in one fold."""
        labels = []
        seen_ids = set()
        for image_id in index["image_ids"].tolist():
            record = state.labels.get(image_id)
            if record and record.is_training_label and image_id not in seen_ids:
                labels.append(record.label)
            else:
                labels.append(None)
            seen_ids.add(image_id)
        training = cls(encode_labels(labels, classes), np.full(len(labels), NO_FOLD, np.int8))
        unit_ids = index["blocks"][training.indices].tolist()
        ranks = {unit_id: rank for rank, unit_id in enumerate(dict.fromkeys(unit_ids))}
        if len(ranks) > 1:
            training.folds[training.indices] = [ranks[unit_id] % FOLD_COUNT for unit_id in unit_ids]
        return training

    @property
    def arrays(self) -> Arrays:
        """The entries that an image index stores."""
        return {"training_values": self.values, "training_folds": self.folds}

    @property
    def indices(self) -> Array:
        """The labelled images sorted by label, so that every n-th of them is a stratified sample."""
        indices = np.flatnonzero(~np.isnan(self.values))
        return indices[self.values[indices].argsort(kind="stable")]

    @property
    def held_out_mask(self) -> Array:
        """`FOLD_COUNT` × `indices`: whether the fold holds the label out."""
        return self.folds[self.indices] == np.arange(FOLD_COUNT)[:, None]

    def get_usable_mask(self, is_classification: bool) -> Array:
        """Return a mask over `indices` that excludes the images of no class."""
        if is_classification:
            return self.values[self.indices] != NO_CLASS_INDEX
        return np.ones(len(self.indices), bool)


@dataclass(frozen=True, kw_only=True)
class TargetLabels:
    """What is known about each target image when the evaluation set is selected.

    Attributes:
        values: The label to evaluate with, or NaN. See `mask_unusable_labels`.
        unit_ids: An id that the image shares with its duplicates, its group or its block of video.
        is_labelled: Whether it has a label other than a training label, usable or not.
        is_random_draw: Whether `sweep suggest` drew it at random.
        is_training: Whether it has a training label.
        is_selection: Whether it belongs to a split whose labels selected the models.
    """

    values: Array
    unit_ids: Array
    is_labelled: Array
    is_random_draw: Array
    is_training: Array
    is_selection: Array


@dataclass(frozen=True)
class EvaluationSet:
    """The images that target metrics are computed on.

    Attributes:
        indices: Their ascending indices in the image index.
        labels: Their labels.
        unit_ids: Their jackknife units.
        is_random_sample: Whether they represent the target, so that a sampling interval is valid.
    """

    indices: Array
    labels: Array
    unit_ids: Array
    is_random_sample: bool


def mask_unusable_labels(values: Array, *, is_classification: bool, max_magnitude: float | None) -> Array:
    """Return `values` with NaN for images of no class, and for regression targets beyond `max_magnitude`."""
    if is_classification:
        return np.where(values == NO_CLASS_INDEX, np.nan, values)
    return np.where(abs(values) > max_magnitude, np.nan, values) if max_magnitude else values


def select_evaluation_set(
    labels: TargetLabels, *, test_size: int, whole_target: bool = False, prefers_random_sample: bool = True
) -> EvaluationSet:
    """Select the images to evaluate on.

    They are the test split once all of it is labelled. Until then they are the randomly drawn images if there
    are enough, and otherwise all labelled images. A unit with a label that trained or selected the models is
    excluded.

    Args:
        labels: The target's labels.
        test_size: The size of the test split, which comes first.
        whole_target: Use all images in place of the test split.
        prefers_random_sample: False never restricts the set to the randomly drawn images.
    """
    population_size = len(labels.values) if whole_target else test_size
    is_population_labelled = (labels.is_labelled | labels.is_training)[:population_size].all()
    excluded_units = labels.unit_ids[labels.is_training | labels.is_selection]
    is_usable = ~np.isnan(labels.values) & ~np.isin(labels.unit_ids, excluded_units)
    is_drawn = is_usable & labels.is_random_draw
    if is_population_labelled:
        indices = np.flatnonzero(is_usable[:population_size])
    elif prefers_random_sample and is_drawn.sum() >= min(MIN_RANDOM_SAMPLE_SIZE, is_usable.sum() / 2):
        indices = np.flatnonzero(is_drawn)
    else:
        indices = np.flatnonzero(is_usable)

    # With `whole_target`, a fully labelled test split is still a random sample.
    is_test_split = labels.is_labelled[:test_size].all() and (indices < test_size).all()
    is_random_sample = is_population_labelled or is_test_split or labels.is_random_draw[indices].all()
    return EvaluationSet(indices, labels.values[indices], labels.unit_ids[indices], bool(is_random_sample))
