"""The sentences that describe a model in the console, the report and the model card."""

from collections.abc import Iterator

import numpy as np

from analysis.evaluation.jackknife import MIN_UNITS
from analysis.model_selection.assessment import ModelAssessment
from analysis.report.formatting import format_number
from search_spaces.text import pluralize

LISTED_CLASS_COUNT = 3


def describe_model(assessment: ModelAssessment) -> list[str]:
    """Return sentences on the model's quality, followed by how it was selected."""
    if assessment.intervals:
        quality = [*_describe_metrics(assessment), *_compare_with_constant(assessment)]
    else:
        quality = [*_describe_shift(assessment), *_describe_differences(assessment)]
    return [*quality, *_describe_selection(assessment)]


def _format_metric(assessment: ModelAssessment, value: float) -> str:
    return f"{value:.1%}" if assessment.classes else format_number(value)


def _describe_metrics(assessment: ModelAssessment) -> Iterator[str]:
    clauses = []
    for name, (mean, low, high) in assessment.intervals.items():
        clause = f"its {name} is {_format_metric(assessment, mean)}"
        if np.isfinite(low):
            clause += (
                f" (95% interval {_format_metric(assessment, low)} to {_format_metric(assessment, high)})"
            )
        clauses.append(clause)
    yield f"On {_describe_evaluation_set(assessment)}, {', and '.join(clauses)}."
    if not assessment.evaluation_set.is_random_sample:
        yield (
            "Those images were not drawn at random, so this has no interval and may not hold for the target. "
            "`sweep suggest --random 30` draws images that would give one."
        )
    elif not any(np.isfinite(interval.low) for interval in assessment.intervals.values()):
        yield f"This has no interval, which needs {MIN_UNITS} independent images, groups or blocks of video."


def _describe_evaluation_set(assessment: ModelAssessment) -> str:
    image_count = len(assessment.evaluation_set.indices)
    images = pluralize(image_count, "labelled image")
    if not assessment.seen_count:
        return f"{images} that neither trained nor chose it"
    seen = "all" if assessment.seen_count == image_count else f"{assessment.seen_count:,}"
    return f"{images}, {seen} of which it saw without their labels in training or selection"


def _compare_with_constant(assessment: ModelAssessment) -> Iterator[str]:
    """Yield a warning unless the model's accuracy or MAE is significantly better than a constant's."""
    labels, interval = assessment.evaluation_set.labels, next(iter(assessment.intervals.values()))
    if assessment.classes:
        counts = np.bincount(labels.astype(int))
        constant, value = assessment.classes[int(counts.argmax())], counts.max() / counts.sum()
        is_as_good, may_be_as_good = value >= interval.mean, value >= interval.low
    else:
        median = float(np.median(labels))
        constant, value = format_number(median), float(np.mean(abs(labels - median)))
        is_as_good, may_be_as_good = value <= interval.mean, value <= interval.high
    if is_as_good or may_be_as_good:
        outcome = "does as well" if is_as_good else "may do as well"
        score = _format_metric(assessment, value)
        yield f"Always predicting {constant} {outcome}: it scores {score} on those images."


def _describe_shift(assessment: ModelAssessment) -> Iterator[str]:
    yield (
        "Its quality on the target is unknown, since the run has no evaluation labels. "
        "`sweep suggest --random 30` draws images to label for that."
    )
    if assessment.outlier_fraction is not None:
        yield (
            f"{assessment.outlier_fraction:.0%} of the target's images lie unusually far "
            "from every source image; within one domain, 5% would."
        )
    if assessment.galleries:
        most_shifted = sorted(
            assessment.galleries,
            key=lambda gallery: -abs(gallery.predicted_fraction - gallery.source_fraction),
        )
        *others, last = (
            f"{gallery.name} {gallery.predicted_fraction:.0%} against {gallery.source_fraction:.0%}"
            for gallery in most_shifted[:LISTED_CLASS_COUNT]
        )
        listed = f"{', '.join(others)} and {last}" if others else last
        yield f"Its predicted class frequencies differ most from the source's for {listed}."


def _describe_differences(assessment: ModelAssessment) -> Iterator[str]:
    template = (
        "from {} on {:.0%} of the target's images" if assessment.classes else "from {} by {:.3g} on average"
    )
    clauses = [template.format(method, difference) for method, difference in assessment.differences.items()]
    if clauses:
        yield f"It differs {', and '.join(clauses)}."


def _describe_selection(assessment: ModelAssessment) -> Iterator[str]:
    label_count = assessment.training_label_count
    if assessment.is_semi_supervised:
        yield f"It was trained on {label_count:,} of the target's labels."
    elif assessment.rejected_method:
        yield (
            f"It was trained on no target label: {assessment.rejected_method}, which had {label_count:,}, "
            f"{assessment.rejection_reason}."
        )
    elif assessment.is_fallback:
        yield (
            "The label-free evidence cannot tell whether adaptation helps or harms here, so this is the "
            "fallback baseline. A few dozen labels would decide it, and `sweep suggest` selects them."
        )
