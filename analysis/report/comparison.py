"""The table of methods by tasks, over one or more runs."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from analysis.evaluation.predictions import TARGET_LABELS
from analysis.model_selection.ensemble import ENSEMBLE_SUFFIX
from analysis.report import captions
from analysis.report.formatting import MISSING, format_interval, format_metric_name, format_steps
from analysis.report.protocol import describe_protocol
from analysis.report.typesetting import Table, bold_if_best
from analysis.results import Results
from analysis.run_store.manifest import TaskInfo
from search_spaces.metric_specs import METRIC_SPECS

DISPLAYED_METRICS = ("accuracy", "mse", "pearson")
AVERAGED_METRICS = ("accuracy", "pearson")
"""MSE is not averaged over tasks, because its unit depends on the task."""
RECOMMENDED_ROW = "recommended"
AVERAGE_COLUMN = "average"
CAPTION_CLAUSES: dict[str, Callable[[TaskInfo], bool]] = {
    "Models adapt to the whole target, and are scored on it": lambda task: task.whole_target,
    "Models are scored on held-out target images": lambda task: not task.whole_target,
    "Target labels chose the models": lambda task: task.recommend_by == TARGET_LABELS,
    "The method named labelled was trained on some target labels": lambda task: bool(
        task.semi_supervised_method
    ),
}
"""Each clause, with the test of whether it applies to a task."""


def concatenate_methods(runs: Sequence[Results]) -> pd.DataFrame:
    """Concatenate the `methods` tables of `runs`, adding the column `run`.

    A task name that occurs in several runs gets its run's location as a suffix.
    """
    run_counts = Counter(task for results in runs for task in results.manifest.tasks)
    frames = []
    for results in runs:
        location = results.run.store.format_path("").rstrip("/")
        names = {
            task: f"{task} ({location})" if run_counts[task] > 1 else task for task in results.manifest.tasks
        }
        frames.append(results.methods.assign(run=location, task=results.methods["task"].map(names)))
    return pd.concat(frames, ignore_index=True).drop_duplicates(["task", "method", "metric"])


def build_comparison_table(runs: Sequence[Results]) -> Table:
    """Return a table with a row per method, and a column per task and metric and for their averages."""
    frame = concatenate_methods(runs)
    # Ensembles appear only in the last row, so the other methods are ranked without them.
    ranks = frame["rank"].mask(frame["method"].str.endswith(ENSEMBLE_SUFFIX))
    frame["rank"] = ranks.groupby([frame["task"], frame["metric"]]).rank(method="min").astype("Int64")
    frame = pd.concat([frame, _average_over_tasks(frame)], ignore_index=True)

    displayed = frame[frame["metric"].isin(DISPLAYED_METRICS)]
    metrics = list(displayed["metric"].unique())
    columns: dict[str, dict[str, str]] = {}
    for (task, metric), rows in displayed.groupby(["task", "metric"], sort=False):
        header = f"{task}, {_format_metric_header(metric)}" if len(metrics) > 1 else str(task)
        columns[header] = _format_column(rows)
    methods = [
        method
        for method in displayed["method"].unique()
        if method != RECOMMENDED_ROW and not method.endswith(ENSEMBLE_SUFFIX)
    ]
    body = [
        [method, *(cells.get(method, MISSING) for cells in columns.values())]
        for method in [*methods, RECOMMENDED_ROW]
    ]
    title = f"Target {_format_metric_header(metrics[0])}" if len(metrics) == 1 else "Methods by task"
    header_row = ["method", *columns]
    return Table("comparison", title, _build_caption(runs), frame, header_row, body, describe_protocol(runs))


def _format_column(rows: pd.DataFrame) -> dict[str, str]:
    """Return the cells of one task and metric, by method."""
    cells = {}
    for row in rows.itertuples():
        cells[row.method] = bold_if_best(_format_cell(row), row.rank)
        if row.recommended:
            cells[RECOMMENDED_ROW] = _format_cell(row, f"{row.method.removesuffix(ENSEMBLE_SUFFIX)}, ")
    return cells


def _format_cell(row: Any, steps_prefix: str = "") -> str:
    interval = format_interval(row.metric, row.mean, row.ci_low, row.ci_high)
    return f"{interval} ({steps_prefix}{format_steps(row.steps)} steps)" if row.steps > 0 else interval


def _format_metric_header(metric: str) -> str:
    name = format_metric_name(metric)
    return name if METRIC_SPECS[metric].sign > 0 else f"{name}, lower is better"


def _average_over_tasks(frame: pd.DataFrame) -> pd.DataFrame:
    """Average each metric over the tasks that have it, for the methods that have a value on all of them."""
    averages = []
    for metric in AVERAGED_METRICS:
        rows = frame[frame["metric"] == metric]
        recommended_rows = rows[rows["recommended"]].assign(method=RECOMMENDED_ROW)
        rows = pd.concat([rows, recommended_rows]).dropna(subset="mean")
        task_count = rows["task"].nunique()
        if task_count < 2:
            continue
        means = rows.groupby("method", sort=False).agg(
            mean=("mean", "mean"), steps=("steps", "mean"), task_count=("mean", "size")
        )
        is_listed = (means["task_count"] == task_count) & ~means.index.str.endswith(ENSEMBLE_SUFFIX)
        means = means.loc[is_listed, ["mean", "steps"]]
        ranked_means = means["mean"].drop(RECOMMENDED_ROW, errors="ignore")
        means["rank"] = ranked_means.rank(method="min", ascending=False)
        averages.append(means.reset_index().assign(task=AVERAGE_COLUMN, metric=metric, recommended=False))
    return pd.concat(averages).astype({"rank": "Int64"}) if averages else frame[:0]


def _build_caption(runs: Sequence[Results]) -> str:
    tasks = [(name, task) for results in runs for name, task in results.manifest.tasks.items()]
    sentences = [
        "Means over seeds, with 95% intervals and total steps; the best is bold, whatever its steps."
    ]
    for clause, applies_to in CAPTION_CLAUSES.items():
        names = [name for name, task in tasks if applies_to(task)]
        if names:
            sentences.append(f"{clause}." if len(names) == len(tasks) else f"{clause} in {', '.join(names)}.")
    if any(results.manifest.budget == "smoke" for results in runs):
        sentences.append(captions.SMOKE_WARNING)
    return " ".join(sentences)
