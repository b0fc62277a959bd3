"""The display form of a run's tables: their titles, captions, and rounded cells."""

import json
from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import Any

import pandas as pd

from analysis.hypothesis_testing.sequential_test import MAX_PROJECTED_SEEDS
from analysis.report import captions
from analysis.report.formatting import (
    MISSING,
    format_bounds,
    format_interval,
    format_metric_name,
    format_metric_value,
    format_number,
    format_steps,
)
from analysis.report.typesetting import Bold, Table, bold_if_best
from analysis.results import Results
from analysis.tables.methods import SOURCE_ONLY

OPTIONAL_TABLES = ("searches", "winners", "selection", "scores", "published", "savings", "domains")
"""The tables that are omitted if they have no rows."""

_Row = Any
"""A row of `DataFrame.itertuples`."""
_Columns = dict[str, Callable[[_Row], object]]
"""For each displayed column, the function that computes its cell."""


def format_tables(results: Results) -> list[Table]:
    """Return the tables `verdicts`, `methods` and `trials`, followed by the OPTIONAL_TABLES that have rows."""
    tables = [
        _format_verdicts(results),
        _format_methods(results),
        _format_trials(results),
        _format_searches(results),
        _format_winners(results),
        _format_selection(results),
        _format_scores(results),
        _format_published(results),
        _format_savings(results),
        _format_domains(results),
    ]
    run_description = captions.describe_run(results)
    return [
        replace(table, caption=f"{table.caption} {run_description}")
        for table in tables
        if table.rows or table.name not in OPTIONAL_TABLES
    ]


def build_domain_matrix(domains: pd.DataFrame) -> pd.DataFrame:
    """Pivot the `domains` table to accuracies of models × test domains.

    `source-only` does not depend on the target, so only the first task's is kept.
    """
    is_source_only = domains["method"] == SOURCE_ONLY
    names = domains["method"].where(is_source_only, domains["method"] + " → " + domains["task"])
    frame = domains.assign(model=names + domains["steps"].map(", {:,} steps".format))
    return frame.pivot_table("accuracy", index="model", columns="domain", aggfunc="first", sort=False)


def _format_verdicts(results: Results) -> Table:
    caption = (
        "The effect is the mean paired difference; a positive effect favours the arm. Its 95% confidence interval "
        "is corrected for the interim analyses, and for multiple comparisons within its hypothesis and with the "
        "same baseline and metric. The p-value is uncorrected."
    )
    if results.verdicts["search_chose"].any():
        caption += " An asterisk marks the arm that most hyperparameter searches selected."
    columns = _copy_columns("hypothesis", "task") | {
        "arm": lambda row: _mark_selected_arm(row.arm, row.search_chose),
        "baseline": lambda row: _mark_selected_arm(row.baseline, row.search_chose),
        "metric": _format_metric_cell,
        "effect": lambda row: format_interval(row.metric, row.effect, row.ci_low, row.ci_high, signed=True),
        "p": lambda row: format_number(row.p_value, digits=2),
        "seeds": lambda row: row.seeds,
        "steps": lambda row: _format_step_pair(row.arm_steps, row.baseline_steps),
        "diverged": _format_failed_seeds_by_arm,
        "verdict": lambda row: row.verdict,
        "seeds needed": _format_seeds_needed,
        "paper says": lambda row: row.paper_says,
    }
    caption += f" {captions.describe_effects(results)}"
    return _build_table("verdicts", "Verdicts", caption, results.verdicts, columns)


def _format_methods(results: Results) -> Table:
    caption = (
        f"Means with 95% confidence intervals. {captions.describe_interval_coverage(results)} The second interval "
        "covers the sampling of images alone. The best mean is bold, regardless of its steps. A row whose name "
        "includes a step count is that method, step-matched to another. Each gain is the paired difference from "
        "the source-only row with the given baseline steps. A gain with a verdict repeats that row of the "
        "verdicts table; the other gains' intervals are Bonferroni-corrected for the number of gains. Steps and "
        "seconds include earlier phases, and are summed over an ensemble's members."
    )
    columns = _copy_columns("task", "method") | {
        "metric": _format_metric_cell,
        "mean": lambda row: bold_if_best(
            format_interval(row.metric, row.mean, row.ci_low, row.ci_high), row.rank
        ),
        "steps": lambda row: format_steps(row.steps),
        "over test images": lambda row: format_bounds(row.metric, row.test_low, row.test_high),
        "gain": _format_gain,
        "baseline steps": lambda row: "" if row.gain_over == row.method else format_steps(row.baseline_steps),
        "verdict": lambda row: row.verdict,
        "seeds": lambda row: row.seeds,
        "diverged": _format_failed_seeds,
        "label-free score": _format_score_cell,
        "seconds": lambda row: format_number(round(row.seconds, 1), digits=6),
        "selected by": lambda row: row.selected_by,
        "recommended": lambda row: "yes" if row.recommended else "",
    }
    return _build_table("methods", "Methods", caption, results.methods, columns)


def _format_trials(results: Results) -> Table:
    caption = "The score is the label-free objective of each method's hyperparameter search."
    columns = _copy_columns("key", "task", "method", "label", "stage", "status", "steps") | {
        "seconds": lambda row: f"{row.seconds:.1f}",
        "score": _format_score_cell,
    }
    return _build_table("trials", "Jobs", caption, results.trials, columns)


def _format_searches(results: Results) -> Table:
    caption = (
        "Each seed of a method has a separate search. A trial that ASHA pruned (status stopped) shows its score "
        "at that step."
    )
    columns = _copy_columns("task", "method", "seed", "trial") | {
        "settings": _format_settings,
        "status": lambda row: row.status,
        "steps": lambda row: row.steps,
        "score": _format_score_cell,
        "won": lambda row: "yes" if row.won else "",
    }
    return _build_table("searches", "Hyperparameter search trials", caption, results.searches, columns)


def _format_winners(results: Results) -> Table:
    caption = (
        "A method's winner is a single trial: the highest-scoring of the best trials of its seeds' searches. "
        "Lowest and highest give the range over those best trials. Importance is Optuna's PED-ANOVA, and is "
        "imprecise with few trials."
    )
    columns = _copy_columns(
        "task", "method", "seed", "trial", "setting", "paper", "winner", "lowest", "highest", "importance"
    )
    return _build_table("winners", "Selected hyperparameters", caption, results.winners, columns)


def _format_selection(results: Results) -> Table:
    caption = (
        "The pick with labels is an oracle: it uses the validation split's labels, among the trials that ASHA did "
        "not prune. Both picks are scored on the test split, and averaged over the seeds' searches. The gap is "
        "the regret of label-free selection."
    )
    columns = _copy_columns("task", "method") | {
        "metric": _format_metric_cell,
        "label-free pick": lambda row: (
            f"{row.label_free_pick}: {format_metric_value(row.metric, row.label_free)}"
        ),
        "pick with labels": lambda row: (
            f"{row.labelled_pick}: {format_metric_value(row.metric, row.labelled)}"
        ),
        "steps": lambda row: _format_step_pair(row.label_free_steps, row.labelled_steps),
        "gap": lambda row: format_metric_value(row.metric, row.gap),
    }
    title = "Model selection without and with target labels"
    return _build_table("selection", title, caption, results.selection, columns)


def _format_scores(results: Results) -> Table:
    caption = "Spearman's correlation with the target metric on the validation split; 1 is a perfect ranking."
    columns = _copy_columns("task", "score", "metric", "spearman", "jobs")
    return _build_table(
        "scores", "Rank correlation of each label-free score", caption, results.scores, columns
    )


def _format_published(results: Results) -> Table:
    caption = (
        "The published results are single runs, with the papers' datasets and sizes. Paper 1 gives no formula for "
        "its AARE, and paper 2's results come from a public repository with the same method and data."
    )
    columns = _copy_columns("table", "method") | {
        "metric": _format_metric_cell,
        "paper": lambda row: format_metric_value(row.metric, row.paper),
        "our task": lambda row: row.task,
        "ours": lambda row: format_interval(row.metric, row.ours, row.ci_low, row.ci_high),
        "our steps": lambda row: format_steps(row.steps),
    }
    return _build_table("published", "Comparison with published results", caption, results.published, columns)


def _format_savings(results: Results) -> Table:
    caption = (
        "The savings from sharing are relative to retraining the earlier phases for every trial and arm."
    )
    columns = _copy_columns(
        "task", "jobs", "stopped", "steps_trained", "steps_saved_by_asha", "steps_saved_by_sharing"
    )
    return _build_table(
        "savings", "Steps saved by ASHA and by shared jobs", caption, results.savings, columns
    )


def _format_domains(results: Results) -> Table:
    matrix = build_domain_matrix(results.domains) if len(results.domains) else pd.DataFrame()
    rows = []
    for model, accuracies in matrix.iterrows():
        cells = [str(model)]
        for domain, accuracy in accuracies.items():
            text = format_metric_value("accuracy", accuracy)
            cells.append(Bold(text) if accuracy == matrix[domain].max() else text)
        rows.append(cells)
    return Table(
        name="domains",
        title="Accuracy by model and test domain",
        caption="Mean accuracy in percent. The best on each domain is bold, regardless of its steps.",
        frame=results.domains,
        header=["model", *matrix.columns],
        rows=rows,
    )


def _build_table(name: str, title: str, caption: str, frame: pd.DataFrame, columns: _Columns) -> Table:
    rows = [[_format_cell(get_cell(row)) for get_cell in columns.values()] for row in frame.itertuples()]
    return Table(name=name, title=title, caption=caption, frame=frame, header=list(columns), rows=rows)


def _copy_columns(*names: str) -> _Columns:
    """Display the frame's columns `names` with the default formatting."""
    return {name.replace("_", " "): attrgetter(name) for name in names}


def _format_cell(value: object) -> str:
    if value is None:
        return MISSING
    if isinstance(value, str):
        return value  # It may be Bold.
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return format_number(value)
    return str(value)


def _format_metric_cell(row: _Row) -> str:
    return format_metric_name(row.metric)


def _format_score_cell(row: _Row) -> str:
    return format_number(row.score, digits=4)


def _mark_selected_arm(arm: str, selected_arm: str) -> str:
    return f"{arm}*" if arm == selected_arm else arm


def _format_failed_seeds(row: _Row) -> str:
    return f"{row.diverged} (+{row.collapsed} collapsed)" if row.collapsed else str(row.diverged)


def _format_failed_seeds_by_arm(row: _Row) -> str:
    counts = [
        (row.arm_diverged, "diverged", row.arm),
        (row.arm_collapsed, "collapsed", row.arm),
        (row.baseline_diverged, "diverged", row.baseline),
        (row.baseline_collapsed, "collapsed", row.baseline),
    ]
    return ", ".join(f"{count} {status} in {arm}" for count, status, arm in counts if count) or "0"


def _format_settings(row: _Row) -> str:
    return ", ".join(f"{name}={_format_cell(value)}" for name, value in json.loads(row.settings).items())


def _format_gain(row: _Row) -> str:
    if row.method == row.gain_over:
        return MISSING
    gain = format_interval(row.metric, row.gain, row.gain_low, row.gain_high, signed=True)
    if row.verdict and row.gain_seeds > row.seeds:
        return f"{gain} on {row.gain_seeds} seeds"
    return gain


def _format_step_pair(first_steps: int, second_steps: int) -> str:
    first, second = format_steps(first_steps), format_steps(second_steps)
    return first if first == second else f"{first} against {second}"


def _format_seeds_needed(row: _Row) -> str:
    if row.test_limited:
        return "none suffice: too few test images"
    if pd.isna(row.seeds_needed):
        return ""
    if row.seeds_needed >= MAX_PROJECTED_SEEDS:
        return f"over {MAX_PROJECTED_SEEDS}"
    return f"about {row.seeds_needed}"
