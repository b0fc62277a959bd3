"""The sentences that describe a run's setup, and what its intervals and verdicts mean."""

import pandas as pd

from analysis.evaluation.jackknife import MIN_UNITS
from analysis.evaluation.loader import TaskEvaluator
from analysis.report.formatting import format_interval
from analysis.report.model_description import describe_model
from analysis.results import Results
from search_spaces.metric_specs import ESTIMATED_PEARSON

SMOKE_WARNING = "The smoke budget only checks that the code runs, and decides nothing."
UNTESTED_VERDICTS = {
    "unlearnt": "A comparison is unlearnt if its models did not beat the constant predictor on held-out source "
    "images.",
    "stuck": "A comparison is stuck if its metric was saturated, or varied with neither the seed nor the image.",
}


def describe_run(results: Results) -> str:
    """Return the sentences that end every caption: the budget, each task's data, and any caveats."""
    manifest = results.manifest
    if manifest.replicate:
        sentences = [f"Budget {manifest.budget}, replicate {manifest.replicate}."]
    else:
        sentences = [f"Budget {manifest.budget}."]
    sentences += [_describe_task(evaluator) for evaluator in results.evaluators.values()]
    if manifest.budget == "smoke":
        sentences.append(SMOKE_WARNING)
    if manifest.is_exploratory:
        sentences.append("Exploratory: the number of seeds was changed after results were seen.")
    if not results.is_complete:
        sentences.append("Incomplete: some jobs have no result.")
    return " ".join(sentences)


def describe_interval_coverage(results: Results) -> str:
    """Return the sentences that say which sources of variance the intervals cover, with every exception."""
    seed_variance = _describe_seed_variance(results)
    rows = pd.concat([results.verdicts.dropna(subset="effect"), results.methods.dropna(subset="mean")])
    samples, metrics_without_sample = {}, []
    for task, metric in zip(rows["task"], rows["metric"], strict=True):
        if sample := results.evaluators[task].get_sample(metric):
            samples[task, metric] = sample
        else:
            metrics_without_sample.append(metric)
    if not samples:
        return f"Intervals cover the variance of {seed_variance}, conditional on these images."

    sampling = "the sampling error of the evaluation images"
    if not all(sample.is_independent for sample in samples.values()):
        sampling += ", clustered by group or video block"
    sentences = [f"Intervals cover the variance of {seed_variance}, and {sampling}."]
    if metrics_without_sample:
        sentences.append(
            f"Those of {_join_unique(metrics_without_sample)} cover the seeds alone: no per-image values are "
            "stored, so they are conditional on these validation images."
        )
    nonrandom_tasks = [task for (task, _), sample in samples.items() if not sample.is_random]
    if nonrandom_tasks:
        sentences.append(
            f"The evaluation images of {_join_unique(nonrandom_tasks)} are not a random sample, so the results "
            "describe those images only: a mean's interval covers the seeds alone, and an effect must also "
            "exceed the variation among the images to get a verdict."
        )
    small_samples = [
        f"{metric} on {task}" for (task, metric), sample in samples.items() if sample.has_too_few_units
    ]
    if small_samples:
        sentences.append(
            f"With fewer than {MIN_UNITS} groups or blocks, there is no verdict, and a mean's interval covers "
            f"the seeds alone, for {_join_unique(small_samples)}."
        )
    return " ".join(sentences)


def describe_effects(results: Results) -> str:
    """Return the sentences that say what the effects are averaged over, and why some comparisons have none."""
    verdicts = results.verdicts
    sentences = ["Each effect is averaged over seeds.", describe_interval_coverage(results)]
    factors_by_hypothesis = {
        hypothesis.name: hypothesis.factors
        for hypothesis in results.manifest.hypotheses
        if hypothesis.factors
    }
    if factors_by_hypothesis:
        factors = [name for factors in factors_by_hypothesis.values() for name in factors]
        sentences.append(
            f"The effects of {', '.join(factors_by_hypothesis)} are main effects in a factorial design: each is "
            f"also averaged over all levels of the other factors among {_join_unique(factors)}."
        )
    sentences.append(_describe_step_counts(verdicts))
    if limited_count := int(verdicts["test_limited"].sum()):
        sentences.append(
            f"More seeds cannot decide {limited_count} of the inconclusive comparisons, which need more labelled "
            "test images."
        )
    sentences += [
        text for verdict, text in UNTESTED_VERDICTS.items() if verdicts["verdict"].eq(verdict).any()
    ]
    return " ".join(sentences)


def describe_recommendation(results: Results, task: str) -> list[str]:
    """Return the sentences that give the evidence on the task's recommended model, the most important first."""
    sentences = describe_model(results.assessments[task]) if task in results.assessments else []
    if flow_sentence := _describe_optical_flow_estimate(results.methods, task):
        sentences.insert(1, flow_sentence)
    return sentences


def _join_unique(names: list[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def _describe_task(evaluator: TaskEvaluator) -> str:
    info = evaluator.info
    _, height, width = info.shape
    clauses = [
        f"{info.source} → {info.target}",
        f"{height}×{width} pixels",
        _describe_evaluation_set(evaluator),
    ]
    if info.semi_supervised_method:
        label_count = len(evaluator.training_labels.indices)
        clauses.append(f"{info.semi_supervised_method} was trained on {label_count:,} target labels")
    clauses += info.notes
    if info.rendered:
        clauses.append("rendered data")
    return f"{evaluator.task}: {', '.join(clauses)}."


def _describe_evaluation_set(evaluator: TaskEvaluator) -> str:
    indices = evaluator.evaluation_set.indices
    if evaluator.info.whole_target:
        return f"adapted to the whole target and scored on {len(indices):,} of the same images (transductive)"
    if not len(indices):
        return "no target labels for evaluation"
    description = f"{len(indices):,} test images"
    if seen_count := evaluator.seen_image_count:
        description += f", {seen_count:,} of which were seen unlabelled in training or model selection"
    return description


def _describe_seed_variance(results: Results) -> str:
    if not results.run.plan.searches:
        return "training with fixed hyperparameters"
    if not results.manifest.search_per_seed:
        return "training with the hyperparameters of a single search"
    return "training and of each seed's hyperparameter searches"


def _describe_step_counts(verdicts: pd.DataFrame) -> str:
    unequal_comparisons = [
        f"{row.arm} ({row.arm_steps:,}) against {row.baseline} ({row.baseline_steps:,})"
        for row in verdicts.itertuples()
        if row.arm_steps != row.baseline_steps
    ]
    if unequal_comparisons:
        return f"Total steps differ for {_join_unique(unequal_comparisons)}."
    return "Arms are compared at equal total steps."


def _describe_optical_flow_estimate(methods: pd.DataFrame, task: str) -> str:
    """Return "" unless the task is a driving video whose optical flow could be measured."""
    rows = methods[
        methods["task"].eq(task) & methods["metric"].eq(ESTIMATED_PEARSON) & methods["recommended"]
    ]
    if rows.empty or pd.isna(rows["mean"].iloc[0]):
        return ""
    correlation = format_interval(ESTIMATED_PEARSON, *rows[["mean", "ci_low", "ci_high"]].iloc[0])
    return (
        f"On the test frames, its predicted angles have a correlation of {correlation} with the video's "
        "horizontal optical flow, which estimates their correlation with the true angles."
    )
