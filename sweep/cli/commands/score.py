"""`sweep score`: adds labels after training. They fill in the tables, and never affect model selection."""

import logging
from dataclasses import replace
from pathlib import Path

from analysis.evaluation.loader import TaskEvaluator
from analysis.results import Results
from analysis.run_store.image_index import read_image_index
from analysis.run_store.label_store import LabelStore
from analysis.run_store.manifest import TaskInfo
from analysis.run_store.run_directory import RunDirectory
from search_spaces.errors import BadInput
from search_spaces.text import format_list, pluralize
from sweep.cli.arguments import select_task
from sweep.config.options import replace_options
from sweep.driver.summary import publish_results
from sweep.labels import changes
from sweep.labels.matching import MatchedTable, match_table
from trainables.datasets.domain import Domain
from trainables.datasets.loading import open_domain, parse_spec
from trainables.task_types import TASK_TYPES

logger = logging.getLogger(__name__)


def score_run(location: str, table: Path, task: str | None) -> None:
    """Store the labels of a table, and rewrite the run's tables and report.

    Args:
        location: The run directory.
        table: The label table.
        task: The task that it labels. It may be None if the run has only one.

    Raises:
        BadInput: If the run, the task or the table is invalid.
    """
    run = RunDirectory.open(location)
    evaluator = select_task(run, task)
    info = evaluator.info
    state = run.get_label_state(evaluator.task)
    matched = match_table(
        table, state, _open_target(info), info.target, TASK_TYPES[info.task_type], info.classes
    )
    if evaluator.selects_by_labels:
        matched = _drop_validation_labels(matched, evaluator)

    label_store = run.open_label_store(evaluator.task)
    # The report is also written under the lock, so that after concurrent commands it has every label.
    with label_store.lock():
        _store_labels(run, evaluator.task, label_store, matched)
        results = Results(run)
        publish_results(results)
    _log_untrained_comparisons(run, results.evaluators[evaluator.task])


def _open_target(info: TaskInfo) -> Domain | None:
    """Open the target's current files, which may have been renamed. Return None if they are unavailable."""
    if not Path(parse_spec(info.target_location, None).location).is_absolute():
        return None
    try:
        return open_domain(info.target_location, None, TASK_TYPES[info.task_type].label_type)
    except BadInput:
        return None


def _drop_validation_labels(table: MatchedTable, evaluator: TaskEvaluator) -> MatchedTable:
    """Drop the labels of the validation split, which would change a selection by target labels."""
    image_ids = evaluator.run.get_labels(evaluator.task)["image_ids"]
    validation_ids = set(image_ids[evaluator.info.validation_slice].tolist())
    rows = [(image_id, row) for image_id, row in table.rows if image_id not in validation_ids or row.is_blank]
    if len(rows) < len(table.rows):
        logger.info(
            "Ignored %s of the validation split, whose existing labels selected the models.",
            pluralize(len(table.rows) - len(rows), "label"),
        )
    return replace(table, rows=rows)


def _store_labels(run: RunDirectory, task: str, label_store: LabelStore, table: MatchedTable) -> None:
    """Append the changes in `table`, apply them to `run`, and log them. The caller must hold the lock."""
    state = label_store.refresh(run.get_label_state(task))
    previous_labels = changes.get_labels(state)
    entry, warnings = changes.build_table_entry(state, table, "score")
    if not changes.is_redundant(entry, state):
        label_store.append(entry)
        state.apply(entry)
    index = read_image_index(run.store, run.manifest.tasks[task])
    run.set_labels(task, index, state)

    label_count = sum(row.label is not None for _, row in table.rows)
    logger.info("Read %s for %s.", pluralize(label_count, "label"), task)
    logger.info(changes.describe_changes(previous_labels, changes.get_labels(state)))
    corrected_count = sum(
        state.labels[change.image_id].is_training_label
        for change in entry.changes
        if change.label is not None
    )
    if corrected_count:
        warnings.append(
            f"The next `run` learns from the correction of {pluralize(corrected_count, 'training label')}."
        )
    for warning in (*warnings, *changes.describe_unused_labels(state, index)):
        logger.warning(warning)


def _log_untrained_comparisons(run: RunDirectory, evaluator: TaskEvaluator) -> None:
    """Name the comparisons that `run` did not plan for lack of labels, and that can now be measured."""
    names = [
        hypothesis.name
        for hypothesis, jobs_by_arm in zip(run.manifest.hypotheses, run.plan.arms, strict=True)
        if hypothesis.task == evaluator.task
        and not all(jobs_by_arm.values())
        and any(evaluator.can_measure(metric) for metric in hypothesis.margins)
    ]
    if names:
        command = replace_options(run.manifest.command, {"--out": run.store.location})
        logger.info(
            "The verdicts on %s need jobs that were not trained without labels. To train them, run: %s",
            format_list(names),
            command,
        )
