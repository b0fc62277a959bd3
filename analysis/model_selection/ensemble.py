"""Equally weighted ensembles of jobs, computed from their stored outputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from analysis.evaluation.labels import FOLD_COUNT, TrainingLabels
from search_spaces.array_types import Array

ENSEMBLE_SUFFIX = " (ensemble)"


class MemberOutputs(NamedTuple):
    """One job's class probabilities or regression values.

    Attributes:
        target: On every target image, in the order of the image index.
        source: On the source's validation split.
        seed: The job's random seed, which determines the fold of training labels that it holds out.
        is_semi_supervised: Whether it was trained on target labels.
    """

    target: Array
    source: Array
    seed: int = 0
    is_semi_supervised: bool = False


class CrossValidation(NamedTuple):
    """Out-of-fold outputs for the training labels.

    Attributes:
        indices: The labelled images that at least one member was not trained on.
        outputs: For each, the mean output of those members.
        labels: Their labels.
    """

    indices: Array
    outputs: Array
    labels: Array


class AveragedOutputs(NamedTuple):
    """The result of `average_members`."""

    target: Array
    source: Array
    cross_validation: CrossValidation


@dataclass(frozen=True, kw_only=True, eq=False)
class EnsembleModel:
    """An ensemble with its outputs and metrics.

    Attributes:
        methods: The members' methods.
        keys: The members' job keys.
        is_semi_supervised: Whether a member was trained on target labels.
        target_outputs: Mean probabilities or regression values on every target image.
        target_predictions: The class indices or regression values of `target_outputs`.
        test_predictions: `target_predictions` on the evaluation set.
        source_predictions: The predictions on the source's validation split.
        cross_validation: The out-of-fold outputs for the training labels.
        metrics: The metrics that can be computed from these predictions.
    """

    methods: list[str]
    keys: list[str]
    is_semi_supervised: bool
    target_outputs: Array
    target_predictions: Array
    test_predictions: Array
    source_predictions: Array
    cross_validation: CrossValidation
    metrics: Mapping[str, float]

    @property
    def name(self) -> str:
        return format_ensemble_name(self.methods)

    def get_metric_value(self, metric: str) -> float:
        """Return the value of `metric`, or NaN for a metric that only a single job has."""
        return self.metrics.get(metric, np.nan)


def format_ensemble_name(methods: Sequence[str]) -> str:
    """Return the name under which the methods table lists an ensemble of `methods`."""
    return " + ".join(methods) + ENSEMBLE_SUFFIX


def average_members(
    members: Iterable[MemberOutputs], labels: TrainingLabels, *, is_classification: bool
) -> AveragedOutputs:
    """Average the outputs of `members`, and cross-validate them on `labels`.

    It makes a single pass, so a generator keeps only one member's outputs in memory.
    """
    indices, held_out_mask = labels.indices, labels.held_out_mask
    target_sum, source_sum, held_out_sum = np.zeros(()), np.zeros(()), np.zeros(())
    member_count, held_out_counts = 0, np.zeros(len(indices))
    for member in members:
        is_held_out = held_out_mask[member.seed % FOLD_COUNT] | (not member.is_semi_supervised)
        target_sum = target_sum + member.target
        source_sum = source_sum + member.source
        # Transposed, so that the mask broadcasts over both probabilities and regression values.
        held_out_sum = held_out_sum + member.target[indices].T * is_held_out
        held_out_counts += is_held_out
        member_count += 1
    is_kept = (held_out_counts > 0) & labels.get_usable_mask(is_classification)
    cross_validation = CrossValidation(
        indices=indices[is_kept],
        outputs=(held_out_sum[..., is_kept] / held_out_counts[is_kept]).T,
        labels=labels.values[indices[is_kept]],
    )
    return AveragedOutputs(target_sum / member_count, source_sum / member_count, cross_validation)
