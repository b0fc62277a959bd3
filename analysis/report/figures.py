"""Plotting functions. Each takes plain data and returns a PNG file's content. Call them in `use_report_style`."""

import io
import json
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

from analysis.report.formatting import format_metric_name, is_percentage
from search_spaces.array_types import Array

VERDICT_COLORS = {
    "supported": "#1a7f4b",
    "refuted": "#c0392b",
    "equivalent": "#2563a8",
    "inconclusive": "#946200",
}
TEXT_COLOR = "#222"
MUTED_COLOR = "#9aa3ad"
ACCENT_COLOR = "#2563a8"
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's colorblind-safe palette."""
TRIAL_STYLES: dict[str, Any] = {
    "pruned": {"color": MUTED_COLOR, "marker": "x", "linewidths": 0.7},
    "other": {"color": MUTED_COLOR},
    "best trial": {"color": ACCENT_COLOR},
}
RC_PARAMS: Any = {
    "text.parse_math": False,  # A user's names may contain dollar signs.
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 7,
}
DPI = 150
FULL_WIDTH_INCHES = 9
MAX_HEIGHT_INCHES = 200
SLICE_COLUMN_COUNT = 4
MAX_HEAT_MAP_TICKS = 40
MAX_ANNOTATED_HEAT_MAP_SIZE = 16
TOTAL_STEPS_LABEL = "step, including earlier phases"


class ArmCurves(NamedTuple):
    """The training curves of one arm. Each is an N×2 array of (total step, value)."""

    seeds: Sequence[Array]
    mean: Array


class TrialCurve(NamedTuple):
    """One trial's scores, as an N×2 array of (total step, score), and its outcome."""

    points: Array
    is_pruned: bool
    is_best: bool


@contextmanager
def use_report_style() -> Iterator[None]:
    """Apply RC_PARAMS, and suppress Matplotlib's warnings about glyphs that the font lacks."""
    with matplotlib.rc_context(RC_PARAMS), warnings.catch_warnings(action="ignore", category=UserWarning):
        yield


def plot_forest(verdicts: pd.DataFrame) -> bytes:
    """Draw a forest plot of rows of the `verdicts` table, with one panel per metric, since their units differ."""
    panels = [rows for _, rows in verdicts.groupby("metric", sort=False)]
    shows_task = bool(verdicts.groupby("hypothesis")["task"].nunique().max() > 1)
    height_ratios = [len(rows) + 0.4 for rows in panels]
    height = min(0.2 * sum(height_ratios) + 0.55 * len(panels), MAX_HEIGHT_INCHES)
    figure = Figure((FULL_WIDTH_INCHES, height), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=height_ratios)
    for axes, rows in zip(grid[:, 0], panels, strict=True):
        _draw_forest_panel(axes, rows, shows_task)
    return _render_png(figure)


def plot_curves(title: str, arms: Mapping[str, ArmCurves]) -> bytes:
    """Draw each arm's seeds as faint lines that end in a point, and their mean as a solid line."""
    figure, axes = _create_small_figure(title, TOTAL_STEPS_LABEL)
    handles = []
    for index, (seeds, mean) in enumerate(arms.values()):
        color = PALETTE[index % len(PALETTE)]
        axes.add_collection(LineCollection(seeds, colors=color, alpha=0.25, linewidth=0.7))
        last_points = np.concatenate([seed[-1:] for seed in seeds])
        axes.plot(*last_points.T, ".", color=color, alpha=0.3, markersize=3)
        marker_size = 4 if len(mean) > 1 else 10
        handles += axes.plot(*mean.T, ".-", color=color, linewidth=1.8, markersize=marker_size, zorder=3)
    axes.legend(handles, [f"{_truncate(name, 40)} (n={len(arm.seeds)})" for name, arm in arms.items()])
    return _render_png(figure)


def plot_trial_curves(title: str, trials: Sequence[TrialCurve]) -> bytes:
    """Draw the score of every trial against its steps, with the rungs at which ASHA pruned trials."""
    figure, axes = _create_small_figure(title, TOTAL_STEPS_LABEL)
    axes.add_collection(LineCollection([trial.points for trial in trials], colors=MUTED_COLOR, linewidth=0.8))
    last_points = [trial.points[-1] for trial in trials if trial.is_pruned and len(trial.points)]
    pruned_steps, pruned_scores = np.reshape(last_points, (-1, 2)).T
    for step in np.unique(pruned_steps):
        axes.axvline(step, color="#ccc", linestyle=":")
    axes.plot(pruned_steps, pruned_scores, "x", color=VERDICT_COLORS["refuted"], markersize=4, label="pruned")
    best_curves = [trial.points for trial in trials if trial.is_best]
    axes.add_collection(LineCollection(best_curves, colors=ACCENT_COLOR, label="best trial"))
    axes.autoscale_view()
    axes.legend()
    return _render_png(figure)


def plot_search_slices(searches: pd.DataFrame) -> bytes:
    """Draw a slice plot of the `searches` table: score against value, for each searched setting of each method."""
    panels = []
    for _, trials in searches.groupby(["task", "method"], sort=False):
        settings = pd.DataFrame([json.loads(text) for text in trials["settings"]], trials.index, dtype=object)
        panels += [(trials, settings[name]) for name in settings]
    row_count = math.ceil(len(panels) / SLICE_COLUMN_COUNT)
    height = min(1.7 * row_count + 0.3, MAX_HEIGHT_INCHES)
    figure = Figure((FULL_WIDTH_INCHES, height))
    margins = {"left": 0.07, "right": 0.97, "bottom": 0.4 / height, "top": 1 - 0.5 / height}
    grid = figure.add_gridspec(row_count, SLICE_COLUMN_COUNT, hspace=0.7, wspace=0.4, **margins)
    for index, (trials, values) in enumerate(panels):
        _draw_slice_panel(figure.add_subplot(grid[index]), trials, values)
    figure.legend(*figure.axes[-1].get_legend_handles_labels(), ncols=len(TRIAL_STYLES), loc="upper right")
    return _render_png(figure)


def plot_importances(title: str, importances: Mapping[str, float]) -> bytes:
    """Draw a sorted bar chart of hyperparameter importances."""
    figure, axes = _create_small_figure(title, "relative importance", left_margin=0.36)
    names = sorted(importances, key=lambda name: importances[name])
    axes.barh(range(len(names)), [importances[name] for name in names], color=ACCENT_COLOR, tick_label=names)
    return _render_png(figure)


def plot_regression(title: str, x_label: str, labels: Array, predictions: Mapping[str, Array]) -> bytes:
    """Draw the true `labels` and the `predictions` of up to two models, against the image's position."""
    figure = Figure((FULL_WIDTH_INCHES, 2.6), layout="constrained")
    axes = figure.subplots()
    handles = axes.plot(labels, color=TEXT_COLOR, linewidth=0.9, zorder=3)
    for values, color in zip(predictions.values(), ("#e69f00", ACCENT_COLOR), strict=False):
        handles += axes.plot(values, color=color, linewidth=0.9)
    axes.set(title=title, xlabel=x_label)
    axes.legend(handles, ["true", *predictions], ncols=3)
    return _render_png(figure)


def plot_heat_map(
    title: str, fractions: pd.DataFrame, *, x_label: str, y_label: str, width_inches: float = 4.6
) -> bytes:
    """Draw a matrix of values from 0 to 1. The cells of a small matrix are annotated in percent."""
    row_count, column_count = fractions.shape
    values = fractions.to_numpy(float)
    figure = Figure((width_inches, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.imshow(values, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    axes.set(title=title, xlabel=x_label, ylabel=y_label)
    if max(row_count, column_count) <= MAX_HEAT_MAP_TICKS:
        has_long_names = any(len(name) > 2 for name in fractions.columns)
        rotation: dict[str, Any] = {"rotation": 45, "ha": "right"} if has_long_names else {}
        axes.set_xticks(range(column_count), [_truncate(name, 24) for name in fractions.columns], **rotation)
        axes.set_yticks(range(row_count), [_truncate(name, 56) for name in fractions.index])
    if max(row_count, column_count) <= MAX_ANNOTATED_HEAT_MAP_SIZE:
        for (row, column), value in np.ndenumerate(values):
            if value >= 0.005:
                color = "white" if value > 0.55 else TEXT_COLOR
                axes.text(
                    column, row, f"{100 * value:.0f}", color=color, ha="center", va="center", fontsize=7
                )
    return _render_png(figure)


def encode_png(pixels: Array) -> bytes:
    """Encode an H×W×1 or H×W×3 array of uint8."""
    buffer = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(buffer, "png")
    return buffer.getvalue()


def _draw_forest_panel(axes: Axes, rows: pd.DataFrame, shows_task: bool) -> None:
    metric = rows["metric"].iloc[0]
    scale = 100 if is_percentage(metric) else 1
    effects, lows, highs, margins = scale * rows[["effect", "ci_low", "ci_high", "margin"]].to_numpy(float).T
    positions = np.arange(len(rows))
    colors = [VERDICT_COLORS[verdict] for verdict in rows["verdict"]]
    axes.barh(positions, width=2 * margins, height=1, left=-margins, color="#eceff3")
    axes.axvline(0, color="#444", linewidth=0.8)
    axes.hlines(positions, lows, highs, colors=colors, linewidth=2)
    axes.scatter(effects, positions, s=22, c=colors, zorder=3)
    axes.set_yticks(positions, [_format_comparison(row, shows_task) for row in rows.itertuples()])
    for position, (verdict, color) in enumerate(zip(rows["verdict"], colors, strict=True)):
        axes.text(1.01, position, verdict, color=color, va="center", transform=axes.get_yaxis_transform())
    axes.use_sticky_edges = False
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.set_title(f"effect on {format_metric_name(metric)}")


def _format_comparison(row: Any, shows_task: bool) -> str:
    hypothesis = f"{row.hypothesis} on {row.task}" if shows_task else row.hypothesis
    text = _truncate(f"{hypothesis}: {row.arm} against {row.baseline}", 80)
    if row.arm_steps != row.baseline_steps:
        text += f" ({row.arm_steps:,} against {row.baseline_steps:,} steps)"
    return text


def _draw_slice_panel(axes: Axes, trials: pd.DataFrame, values: pd.Series) -> None:
    is_numeric = all(type(value) in (int, float) for value in values)
    # Choices are converted to integer codes, because a categorical axis fails on trials that have no score.
    codes, choices = pd.factorize(values.map(str), sort=True)
    x = values.to_numpy(float) if is_numeric else codes
    outcomes = np.select([trials["won"], trials["status"] == "stopped"], ["best trial", "pruned"], "other")
    for outcome, style in TRIAL_STYLES.items():
        mask = outcomes == outcome
        axes.scatter(x[mask], trials["score"][mask], s=12, label=outcome, **style)
    axes.locator_params(axis="y", nbins=4)
    if is_numeric:
        low, high = x.min(), x.max()
        axes.set_xscale("log" if 0 < 3 * low < high else "linear")
        axes.set_xticks([low, high], [f"{low:.2g}", f"{high:.2g}"])
        axes.minorticks_off()
    else:
        axes.set_xticks(range(len(choices)), [_truncate(choice, 12) for choice in choices])
    first_trial = trials.iloc[0]
    axes.set(xlabel=_truncate(str(values.name), 26), ylabel=_truncate(first_trial["rule"], 20))
    axes.set_title(_truncate(f"{first_trial['method']} on {first_trial['task']}", 30), fontsize=8)


def _create_small_figure(title: str, x_label: str, left_margin: float = 0.16) -> tuple[Figure, Axes]:
    # The margins are fixed, because automatic layout would double the time to render a report.
    figure = Figure((3.4, 2.4))
    axes = figure.add_axes((left_margin, 0.17, 0.97 - left_margin, 0.72))
    figure.text(0.02, 0.93, _truncate(title, 54), fontsize=8.5)
    axes.set_xlabel(x_label)
    axes.locator_params(nbins=5)
    return figure, axes


def _truncate(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def _render_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=DPI)
    return buffer.getvalue()
