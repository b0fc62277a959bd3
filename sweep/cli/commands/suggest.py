"""`sweep suggest`: selects the images to label next, and writes a table and a labelling page for them."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analysis.evaluation.loader import TaskEvaluator
from analysis.evaluation.sample_index import SampleIndex
from analysis.model_selection.loader import (
    load_recommendation,
    suggest_evaluation_images,
    suggest_training_images,
)
from analysis.report.templates import render_template
from analysis.report.typesetting import escape_csv_formula, to_csv
from analysis.run_store.job_records import compute_digest
from analysis.run_store.label_store import LabelChange, LabelLogEntry, LabelRole
from analysis.run_store.migrations import check_resumable
from analysis.run_store.output_directory import OutputDirectory
from analysis.run_store.run_directory import RunDirectory
from search_spaces.errors import BadInput
from search_spaces.labels import NO_CLASS
from search_spaces.text import pluralize
from sweep.cli.arguments import select_task
from sweep.config.options import replace_options
from sweep.labels.changes import describe_changes, get_labels
from sweep.labels.matching import compute_paths_digest

logger = logging.getLogger(__name__)

CLASS_SHORTCUT_KEYS = "123456789abcdefghijklmnopqrstuvwxyz"

Indices = NDArray[np.int64]


def suggest_images(location: str, count: int, random: int, out: Path, task: str | None) -> None:
    """Write a table of images to label, and record their roles in the label store.

    Args:
        location: The run directory.
        count: The number of images to select for training labels.
        random: The number of images to draw at random for evaluation labels.
        out: The CSV file to write. If the run stores previews, a labelling page is written next to it.
        task: The task to label. It may be None if the run has only one.

    Raises:
        BadInput: If an argument is invalid, or too few unlabelled images are left.
    """
    if out.suffix.lower() != ".csv":
        raise BadInput(f"--out must name a CSV file, such as to-label.csv, not {out}")
    if count == 0 and random == 0:
        raise BadInput("--count and --random are both 0")
    page = out.with_suffix(".html")
    output_directory = OutputDirectory.for_file(out)
    output_directory.check_writable(page.name)
    run = RunDirectory.open(location)
    evaluator = select_task(run, task)
    check_resumable(run.manifest, run.store.location)
    sample_index = evaluator.sample_index
    if run.manifest.stores_images and not sample_index:
        raise BadInput(f"{run.store.location} holds no previews of its images; run its study again")

    training_indices = np.empty(0, np.int64)
    if count:
        training_indices = suggest_training_images(evaluator, load_recommendation(evaluator), count)
    # Images of the random sample that already have a label get their role, but are not listed.
    evaluation_indices, labelled_indices = suggest_evaluation_images(evaluator, random)
    listed_indices = np.concatenate([training_indices, evaluation_indices])

    paths = _get_paths(evaluator, listed_indices)
    command = replace_options(run.manifest.command, {"--labels": str(out), "--out": run.store.location})
    files = {out.name: to_csv(pd.DataFrame({"path": pd.Series(paths, dtype=object), "label": ""}))}
    if sample_index and sample_index.has_previews:
        files[page.name] = _render_page(evaluator, sample_index, listed_indices, out, command)
    _record_roles(
        evaluator,
        indices_by_role={
            "training": training_indices,
            "evaluation": np.append(evaluation_indices, labelled_indices),
        },
        listed_indices=listed_indices,
    )
    output_directory.write(files)

    labels = get_labels(run.get_label_state(evaluator.task))
    logger.info(
        "Wrote %s: %s for training, then %s drawn at random for evaluation.",
        out,
        pluralize(count, "image"),
        f"{random:,}",
    )
    logger.info(describe_changes(labels, labels))
    if page.name in files:
        logger.info(
            "Fill in its labels, or open %s in a browser and save the table from there. Then run:", page
        )
    else:
        output_directory.remove(page.name)
        logger.info(
            "The run holds no images to show on a page, so open each file to fill in its label. Then run:"
        )
    logger.info("  %s", command)


def _get_paths(evaluator: TaskEvaluator, indices: Indices) -> list[str]:
    return evaluator.run.get_labels(evaluator.task)["names"][indices].tolist()


def _record_roles(
    evaluator: TaskEvaluator, indices_by_role: dict[LabelRole, Indices], listed_indices: Indices
) -> None:
    run, task = evaluator.run, evaluator.task
    # A round ends when one of its images gets a label, so repeating the command does not start a new one.
    records = run.get_label_state(task).labels.values()
    round_number = 1 + max((record.round or 0 for record in records if record.label is not None), default=0)
    image_index = run.get_labels(task)
    image_ids, paths = image_index["image_ids"].tolist(), image_index["names"].tolist()
    changes = [
        LabelChange(image_id=image_ids[index], path=paths[index], role=role, round=round_number)
        for role, indices in indices_by_role.items()
        for index in indices
    ]
    ids_by_path = {paths[index]: image_ids[index] for index in listed_indices}
    entry = LabelLogEntry(
        command="suggest",
        changes=changes,
        table_digest=compute_paths_digest(ids_by_path),
        table_ids=ids_by_path,
    )
    label_store = run.open_label_store(task)
    with label_store.lock():
        label_store.append(entry)


def _render_page(
    evaluator: TaskEvaluator, sample_index: SampleIndex, indices: Indices, out: Path, command: str
) -> str:
    info = evaluator.info
    paths = _get_paths(evaluator, indices)
    previews = [sample_index.get_preview(index) for index in indices]
    cells = [(text, escape_csv_formula(text)) for text in (*paths, *info.classes)]
    return render_template(
        "labelling",
        target=info.target,
        images=[{"path": path, "jpeg": preview} for path, preview in zip(paths, previews, strict=True)],
        classes=info.classes,
        no_class=NO_CLASS,
        keys=CLASS_SHORTCUT_KEYS,
        file=out.name,
        cells=[(text, escaped) for text, escaped in cells if escaped != text],
        storage_key=f"sweep {compute_digest(info.digest, paths)}",
        command=command,
    )
