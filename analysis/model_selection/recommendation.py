"""The label-free selection rules, and the record of what a rule recommends."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import stats

from analysis.model_selection.ensemble import EnsembleModel
from search_spaces.array_types import Array
from search_spaces.metric_specs import compute_accuracy, compute_pearson
from search_spaces.task_types import TaskTypeSpec

COMBINED = "combined"
"""The name of the rule that adds agreement with the run's other models to the score of the same name."""


@dataclass(frozen=True)
class Candidate:
    """A method whose seeds all completed, and together beat the constant predictor.

    Attributes:
        name: The method's name.
        score: Its score under the rule. Higher is better.
        uses_features: Whether its inputs are a frozen backbone's features.
        has_dominant_class: Whether it assigns most target images to one class. Only the fallback baseline's
            is read.
    """

    name: str
    score: float
    uses_features: bool = False
    has_dominant_class: bool = False

    @property
    def disagreement(self) -> float:
        return 1 - self.score


@dataclass(frozen=True)
class ConsensusThresholds:
    """What a candidate needs to join the consensus ensemble. See docs/benchmarks/accuracy.md.

    Attributes:
        max_ratio_to_best: Its disagreement is at most this multiple of the best adapting candidate's.
        max_ratio_to_fallback: Its disagreement is below this multiple of the fallback baseline's.
        min_score_if_dominant: Its score if the fallback baseline has a dominant class. A method with a lower
            score may merely have split that class.
    """

    max_ratio_to_best: float = 1.25
    max_ratio_to_fallback: float = 0.9
    min_score_if_dominant: float = 0.7


DEFAULT_THRESHOLDS = ConsensusThresholds()


@dataclass(frozen=True, kw_only=True)
class Recommendation:
    """The model that a rule recommends for a task.

    Attributes:
        rule_name: The rule's name.
        method_scores: The score of each label-free method whose seeds all completed. Empty until all jobs
            have ended.
        candidates: The label-free methods that could be recommended, best first.
        selected_methods: The methods of the recommended model. Empty if there is none.
        ensemble: All seeds of `selected_methods`. None without any, or if the run stores no probabilities.
        is_fallback: Whether the evidence could not separate the candidates, so that the fallback baseline was
            selected.
        failure_reason: Why no model is recommended, or "" if one is.
        without_labels: If the task has training labels, the recommendation that ignores them.
        semi_supervised_ensemble: The ensemble that was trained on those labels, if it is usable.
        rejection_reason: Why that ensemble is not recommended, as a predicate to follow its method's name.
    """

    rule_name: str
    method_scores: Mapping[str, float]
    candidates: Sequence[Candidate]
    selected_methods: list[str]
    ensemble: EnsembleModel | None
    is_fallback: bool = False
    failure_reason: str = ""
    without_labels: Self | None = None
    semi_supervised_ensemble: EnsembleModel | None = None
    rejection_reason: str = ""

    @property
    def model_name(self) -> str | None:
        """The recommended model's name in the methods table."""
        if self.ensemble:
            return self.ensemble.name
        return self.selected_methods[0] if self.selected_methods else None

    @property
    def label_free(self) -> Self:
        """`without_labels`, or this recommendation if the task has no training labels."""
        return self.without_labels or self

    @property
    def ensembles(self) -> list[EnsembleModel]:
        """The ensembles that the methods table lists."""
        return [model for model in (self.label_free.ensemble, self.semi_supervised_ensemble) if model]


def compute_consensus_score(
    task_type: TaskTypeSpec, neighbor_agreement: float, seed_predictions: Iterable[Array]
) -> float:
    """Return the lower of a method's agreement between neighboring images and its agreement between seeds.

    The minimum keeps a method from winning by optimizing one of the two.

    Args:
        task_type: Defines agreement.
        neighbor_agreement: The mean `neighbours` score of the method's seeds.
        seed_predictions: Each seed's predictions on the same images. Consecutive seeds are compared.
    """
    seed_agreements = [task_type.compute_agreement(*pair) for pair in pairwise(seed_predictions)]
    return min(neighbor_agreement, float(np.mean(seed_agreements)))


def compute_pool_agreement(task_type: TaskTypeSpec, predictions: Array, pool: Array) -> Array:
    """Return each row's accuracy against the majority vote of `pool`, or correlation with its median.

    Both arrays are models × images.
    """
    if task_type.is_classification:
        return compute_accuracy(predictions, stats.mode(pool, axis=0).mode)
    return compute_pearson(predictions.astype(float), np.median(pool, axis=0))


def compute_combined_score(
    task_type: TaskTypeSpec, mean_score: float, seed_predictions: Array, pool: Array
) -> float:
    """Return a method's `mean_score` plus the weighted mean agreement of its seeds with `pool`."""
    agreement = float(compute_pool_agreement(task_type, seed_predictions, pool).mean())
    return mean_score + task_type.agreement_weight * agreement


def has_dominant_class(predictions: Array) -> bool:
    """Return whether more than half of `predictions` are equal."""
    _, counts = np.unique(predictions, return_counts=True)
    return bool(counts.max() > len(predictions) / 2)


def find_fallback(candidates: Sequence[Candidate], fallback_methods: Sequence[str]) -> Candidate | None:
    """Return the first of `fallback_methods` that is among `candidates`."""
    by_name = {candidate.name: candidate for candidate in candidates}
    return next((by_name[name] for name in fallback_methods if name in by_name), None)


def select_by_consensus(
    candidates: Sequence[Candidate],
    fallback_methods: Sequence[str],
    thresholds: ConsensusThresholds = DEFAULT_THRESHOLDS,
) -> list[str]:
    """Select the methods with the highest consensus scores, if they clearly exceed the fallback baseline's.

    Args:
        candidates: The candidates, best first.
        fallback_methods: The names that can be the fallback baseline, in order of preference.
        thresholds: What a candidate needs to be selected.

    Returns:
        The names of the candidates that meet the thresholds. If none does, the fallback baseline, or without
        one the best candidate. Empty only without candidates.
    """
    fallback = find_fallback(candidates, fallback_methods)
    adapting = [candidate for candidate in candidates if candidate is not fallback]
    if not adapting:
        return [fallback.name] if fallback else []
    best = adapting[0]
    max_disagreement = thresholds.max_ratio_to_best * best.disagreement
    if fallback:
        max_disagreement = min(
            max_disagreement, thresholds.max_ratio_to_fallback * fallback.disagreement - 1e-9
        )
        if fallback.has_dominant_class:
            max_disagreement = min(max_disagreement, 1 - thresholds.min_score_if_dominant)
    members = [
        candidate.name
        for candidate in adapting
        # The members of an exported ensemble share one input.
        if candidate.disagreement <= max_disagreement and candidate.uses_features == best.uses_features
    ]
    return members or [(fallback or best).name]
