"""Assembling the sections of report.html, and rendering its template."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from analysis.hypothesis_testing.sequential_test import SIGNIFICANT_VERDICTS
from analysis.model_selection.assessment import ClassGallery
from analysis.model_selection.recommendation import Recommendation
from analysis.report import captions, figures, section_figures
from analysis.report.formatted_tables import build_domain_matrix
from analysis.report.formatting import format_interval, format_metric_name, format_steps
from analysis.report.section_figures import CaptionedFigure
from analysis.report.templates import render_template
from analysis.report.typesetting import Table
from analysis.results import Results
from analysis.run_store.manifest import HypothesisInfo
from analysis.run_store.run_directory import REPORT_FILE
from analysis.tables.methods import CONSTANT, SOURCE_ONLY

FIGURE_FILES = {name: f"figures/{name}.png" for name in ("forest", "domains", "searches")}
"""The figures that are also written as files."""
VERDICT_ORDER = (
    *("supported", "refuted", "mixed", "equivalent", "inconclusive"),
    *("unlearnt", "stuck", "unmeasured", "pending"),
)


@dataclass(frozen=True)
class _HypothesisSection:
    info: HypothesisInfo
    verdict: str
    table: Table
    curves: list[CaptionedFigure]
    frames: list[CaptionedFigure]


@dataclass(frozen=True)
class _TaskSection:
    recommendation: Recommendation
    evidence: list[str]
    metric_name: str
    metric_values: dict[str, str]
    """The formatted main metric of the recommended model and of the baselines."""
    galleries: Sequence[ClassGallery]
    predictions: list[CaptionedFigure]
    frames: list[CaptionedFigure]
    searches: list[CaptionedFigure]


def render_report(results: Results, tables: Mapping[str, Table]) -> dict[str, str | bytes]:
    """Render the report.

    Args:
        results: The results to report.
        tables: Their formatted tables, by name.

    Returns:
        By file name, the content of report.html and of those FIGURE_FILES that the run has.
    """
    with figures.use_report_style():
        main_figures = _draw_main_figures(results)
        hypotheses = _build_hypothesis_sections(results, tables["verdicts"])
        tasks = {task: _build_task_section(results, task) for task in results.manifest.tasks}
    page = render_template(
        "report",
        manifest=results.manifest,
        failures=results.failures,
        has_searches=bool(results.run.plan.searches),
        image_count=_count_dataset_images(hypotheses, list(tasks.values())),
        run_description=captions.describe_run(results),
        effects_description=captions.describe_effects(results),
        tables={**tables, "methods": tables["methods"].drop_missing("mean")},
        main_figures=main_figures,
        hypotheses=hypotheses,
        tasks=tasks,
        verdict_order=VERDICT_ORDER,
    )
    return {REPORT_FILE: page, **{FIGURE_FILES[name]: png for name, png in main_figures.items()}}


def summarize_verdicts(verdicts: set[str]) -> str:
    """Return one verdict for a hypothesis whose comparisons have `verdicts`."""
    if "pending" in verdicts:
        return "pending"
    if len(verdicts) == 1:
        return next(iter(verdicts))
    return "inconclusive" if verdicts.isdisjoint(SIGNIFICANT_VERDICTS) else "mixed"


def _draw_main_figures(results: Results) -> dict[str, bytes]:
    pngs = {}
    tested = results.verdicts[results.verdicts["verdict"].isin(figures.VERDICT_COLORS)]
    if len(tested):
        pngs["forest"] = figures.plot_forest(tested)
    if len(results.domains):
        matrix = build_domain_matrix(results.domains)
        pngs["domains"] = figures.plot_heat_map(
            "accuracy (%)", matrix, x_label="test domain", y_label="model", width_inches=6.6
        )
    if len(results.searches):
        pngs["searches"] = figures.plot_search_slices(results.searches)
    return pngs


def _build_hypothesis_sections(results: Results, verdicts_table: Table) -> list[_HypothesisSection]:
    """Return a section for each hypothesis that has any measured comparison."""
    verdicts = results.verdicts
    columns = [name for name in verdicts_table.header if name not in ("hypothesis", "task")]
    table = verdicts_table.select_columns(columns)
    sections = []
    for test in results.hypothesis_tests:
        rows = verdicts[
            verdicts["hypothesis"].eq(test.hypothesis.name) & verdicts["task"].eq(test.hypothesis.task)
        ]
        if rows["verdict"].eq("unmeasured").all():
            continue
        section = _HypothesisSection(
            info=test.hypothesis,
            verdict=summarize_verdicts(set(rows["verdict"])),
            table=replace(table, rows=[table.rows[index] for index in rows.index]),
            curves=list(section_figures.draw_arm_curves(test)),
            frames=list(section_figures.draw_arm_frames(test)),
        )
        sections.append(section)
    return sections


def _build_task_section(results: Results, task: str) -> _TaskSection:
    evaluator, recommendation = results.evaluators[task], results.recommendations[task]
    metric = evaluator.task_type.target_metrics[0]
    shows_galleries = results.manifest.stores_images and task in results.assessments
    return _TaskSection(
        recommendation=recommendation,
        evidence=captions.describe_recommendation(results, task),
        metric_name=format_metric_name(metric),
        metric_values=_format_headline_values(results.methods, task, metric, recommendation.model_name),
        galleries=results.assessments[task].galleries if shows_galleries else [],
        predictions=list(section_figures.draw_predictions(evaluator, recommendation)),
        frames=list(section_figures.draw_training_frames(results.run, task)),
        searches=list(section_figures.draw_searches(results, task)),
    )


def _format_headline_values(
    methods: pd.DataFrame, task: str, metric: str, model: str | None
) -> dict[str, str]:
    """Return `metric` for the recommended `model`, its source-only baseline and the constant predictor."""
    rows = methods[methods["task"].eq(task) & methods["metric"].eq(metric)].set_index("method")
    names = [model, rows.loc[model, "gain_over"], CONSTANT] if model else [SOURCE_ONLY, CONSTANT]
    values = {}
    for name in names:
        if name in rows.index and not pd.isna(rows.loc[name, "mean"]):
            values[name] = format_interval(metric, *rows.loc[name, ["mean", "ci_low", "ci_high"]])
            if name != CONSTANT:
                values[name] += f" after {format_steps(rows.loc[name, 'steps'])} steps"
    return values


def _count_dataset_images(hypotheses: Sequence[_HypothesisSection], tasks: Sequence[_TaskSection]) -> int:
    """Count the example frames and gallery previews, which show the data. Plots are not counted."""
    frame_count = sum(len(section.frames) for section in hypotheses) + sum(len(task.frames) for task in tasks)
    galleries = [gallery for task in tasks for gallery in task.galleries]
    return frame_count + sum(
        len(gallery.most_confident) + len(gallery.least_confident) for gallery in galleries
    )
