"""`sweep translate`: write the source's frames in the target's style, as `frames/` and `labels.csv`."""

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

from analysis.evaluation.loader import TaskEvaluator
from analysis.model_selection.loader import load_search_objective
from analysis.report.typesetting import to_csv
from analysis.run_store.run_directory import RunDirectory
from search_spaces.errors import BadInput, UnknownNameError
from sweep.cli.arguments import check_output_directory, select_best_job, select_task
from sweep.cli.checkpoints import read_checkpoint
from sweep.cli.user_code import allow_user_imports
from trainables.batching.distortions import distort_images
from trainables.batching.pixels import Pixels, to_float_images, to_uint8_pixels
from trainables.datasets.decoding import read_chunks
from trainables.datasets.domain import Domain
from trainables.datasets.loading import open_domain
from trainables.datasets.steering_units import convert_to_drive
from trainables.deployment.exported_model import load_method
from trainables.deployment.trust import check_trusted
from trainables.networks.gan.cycle_gan import CycleGan
from trainables.task import Task
from trainables.training.checkpoint import ModelSpec

logger = logging.getLogger(__name__)

GENERATOR_METHODS = ("cyclic-gan", "translation")
"""In order of preference."""
FRAME_DIRECTORY = "frames"
LABELS_FILE = "labels.csv"


def translate_source(
    location: str,
    output_directory: Path,
    *,
    task_name: str | None = None,
    method: str | None = None,
    source: str | None = None,
    data_directory: Path | None = None,
    trust_code: bool = False,
) -> None:
    """Translate a drive with the best generator of the run at `location`, at the size it was trained at.

    Args:
        location: The run's directory or URI.
        output_directory: A new or empty directory.
        task_name: Required if several of the run's tasks have a generator.
        method: One of `GENERATOR_METHODS`. By default, the first that the run has trained.
        source: The drive to translate. By default, the task's source domain.
        data_directory: Where built-in domains and relative paths are also looked up.
        trust_code: Import a method outside this package.

    Raises:
        BadInput: The run has no usable generator, a frame has no angle, or `output_directory` is not empty.
    """
    evaluator, method = _select_generator(RunDirectory.open(location), task_name, method)
    info = evaluator.info
    check_output_directory(output_directory)
    if not source and "\n" in info.source_location:
        raise BadInput(f"{location} has several sources ({info.source}); choose one with --source")

    with allow_user_imports(trust_code):
        domain = open_domain(source or info.source_location, data_directory, "numbers")
        if domain.label_type != "numbers" or not domain.is_labelled.all():
            raise BadInput(f"{domain.name} has frames without a steering angle")
        job = select_best_job(load_search_objective(evaluator, method), method)
        state = read_checkpoint(evaluator.run, job.key)
        spec = ModelSpec(**state["recipe"])
        task = Task(**state["task"] | {"directory": None})
        if not trust_code:
            check_trusted(spec, task, f"the checkpoint of {job.name}")
        gan = load_method(spec, task, state["weights"]).get_submodule("gan")
        assert isinstance(gan, CycleGan)
        _write_drive(output_directory, convert_to_drive(domain), _translate_frames(gan, domain, task))
    logger.info(
        f"Wrote {len(domain):,} frames of {domain.name} in the style of {info.target} to {output_directory}, "
        f"by {job.name}"
    )


def _select_generator(
    run: RunDirectory, task_name: str | None, method: str | None
) -> tuple[TaskEvaluator, str]:
    """Apply the defaults of `--task` and `--method`, and return the evaluator and the method's name."""
    task_names = [
        name for name, info in run.manifest.tasks.items() if info.methods.keys() & GENERATOR_METHODS
    ]
    if not task_names:
        raise BadInput(f"{run.store.location} has trained no generator; `run hypotheses` on two drives does")
    if not task_name and len(task_names) == 1:
        task_name = task_names[0]
    evaluator = select_task(run, task_name)
    trained_methods = [name for name in GENERATOR_METHODS if name in evaluator.info.methods]
    if not trained_methods:
        raise BadInput(f"the task {evaluator.task} has no generator; give --task {' or '.join(task_names)}")
    method = method or trained_methods[0]
    if method not in trained_methods:
        raise UnknownNameError("generator method", method, trained_methods)
    return evaluator, method


def _translate_frames(gan: CycleGan, domain: Domain, task: Task) -> Iterator[Pixels]:
    indices = np.arange(len(domain))
    for pixels in read_chunks(domain.images, indices, task.shape, task.crops["source"], "Translating"):
        frames = to_float_images(pixels)
        with torch.no_grad():
            if domain.distortion:
                frames = distort_images(frames, domain.distortion)
            translated_frames = gan.translate(frames, "target")
        yield from to_uint8_pixels(translated_frames)


def _write_drive(directory: Path, drive: Domain, frames: Iterator[Pixels]) -> None:
    """Write to a hidden staging directory first, so that a failure leaves no partial drive."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except (NotADirectoryError, PermissionError) as error:
        raise BadInput(f"cannot create {directory}: {error.strerror}; give another --out") from error
    frame_names = [f"{FRAME_DIRECTORY}/{index:07d}.png" for index in range(len(drive))]
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory) as staging_directory:
        Path(staging_directory, FRAME_DIRECTORY).mkdir()
        for name, frame in zip(frame_names, frames, strict=True):
            Image.fromarray(frame).save(Path(staging_directory, name), compress_level=1)
        labels = pd.DataFrame({"path": frame_names, "steering_radians": drive.labels})
        Path(staging_directory, LABELS_FILE).write_text(to_csv(labels))
        for name in (FRAME_DIRECTORY, LABELS_FILE):
            Path(staging_directory, name).rename(directory / name)
