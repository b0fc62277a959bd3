"""`sweep inspect`: a summary of two domains, and a contact sheet of the networks' inputs."""

import io
import logging
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw

from analysis.run_store.output_directory import OutputDirectory
from search_spaces.errors import BadInput
from sweep.config.options import RunOptions
from sweep.config.study import load_study
from sweep.config.tasks import TaskConfig, resolve_tasks
from sweep.formatting import TextTable, escape_control_characters
from trainables.batching.batches import JobData
from trainables.batching.pixels import to_uint8_pixels
from trainables.datasets import cache
from trainables.datasets.class_names import get_class_indices
from trainables.datasets.domain import Domain
from trainables.datasets.preparation import DomainPair, decode_pair
from trainables.datasets.summary import describe_groups, list_notes
from trainables.datasets.task_setup import describe_labels
from trainables.task import Task
from trainables.task_types import TASK_TYPES
from trainables.task_types.base import TaskType

logger = logging.getLogger(__name__)

COLUMN_COUNT = 12
# Sizes on the contact sheet, in pixels.
TILE_HEIGHT = 72
TILE_GAP = 4
CAPTION_HEIGHT = 16
CHARACTER_WIDTH = 6
TITLE_COLOR = "#2563a8"


def inspect_domains(options: RunOptions, output_path: Path) -> None:
    """Describe the source and target of `options`, and write their contact sheet to `output_path`.

    Raises:
        BadInput: A domain cannot be used, or `output_path` has no image format's suffix.
    """
    image_format = Image.registered_extensions().get(output_path.suffix.lower())
    if not image_format:
        raise BadInput(f"--out must name an image, such as contact-sheet.png, not {output_path}")
    outputs = OutputDirectory.for_file(output_path)
    with load_study(options) as study:
        (task_config,) = resolve_tasks(study)
        pair = decode_pair(task_config.source, task_config.target, task_config.data_settings)
    _log_pair(task_config, pair)

    buffer = io.BytesIO()
    _draw_contact_sheet(pair.task).save(buffer, image_format)
    outputs.write({output_path.name: buffer.getvalue()})
    logger.info(f"Contact sheet: {output_path}. Decoded images are cached in {cache.get_cache_directory()}.")


def _log_pair(task_config: TaskConfig, pair: DomainPair) -> None:
    for side, domain in pair.domains.items():
        for part in domain.parts or [domain]:
            _log_domain(side, part, TASK_TYPES[task_config.task_type])
        splits = ", ".join(
            f"{size:,} {name.removeprefix(f'{side}_')}"
            for name, size in pair.split_sizes.items()
            if name.startswith(side)
        )
        if domain.is_video and domain.predefined_splits is None:
            splits += "; in blocks of video"
        logger.info(f"the sources together: {splits}" if domain.parts else f"  splits: {splits}")
    logger.info("")

    classes = pair.task.classes
    if classes:
        counts = [_count_classes(domain, classes) for domain in pair.domains.values()]
        logger.info(TextTable(["class", *pair.domains], zip(classes, *counts, strict=True)))

    channels, height, width = pair.task.shape
    color = "grey" if channels == 1 else "colour"
    settings = task_config.data_settings
    network = settings.backbone or "a small network"
    if settings.backbone and settings.frozen:
        network = f"frozen {network}"
    logger.info(f"Task: {pair.task.kind}, at {height}×{width} in {color}, with {network}.")


def _log_domain(side: str, domain: Domain, task_type: TaskType) -> None:
    logger.info(f"{side}: {domain.name}")
    description = domain.format
    if domain.sample_images:
        image = domain.sample_images[0]
        color = "grey" if image.mode == "L" else "colour"
        description += f"; the first image is {image.height}×{image.width}, {color}"
    logger.info(f"  format: {description}")
    for note in (domain.caveat, *list_notes(domain)):
        if note:
            logger.warning(f"  {note}")
    logger.info(f"  images: {len(domain):,}, of which {domain.is_labelled.sum():,} have labels")
    if groups := describe_groups(domain):
        logger.info(f"  groups: {groups}")
    logger.info(f"  pixels: from {domain.images.pixel_range or '0 to 255'}")
    labels = np.empty(0) if domain.labels is None else domain.labels[domain.is_labelled]
    logger.info(f"  labels: {describe_labels(task_type, labels) if len(labels) else 'none'}")


def _count_classes(domain: Domain, classes: tuple[str, ...]) -> list[int]:
    class_indices = np.empty(0) if domain.labels is None else get_class_indices(domain.labels, classes)
    known_indices = class_indices[~np.isnan(class_indices)].astype(int)
    return np.bincount(known_indices, minlength=len(classes)).tolist()


def _sample_rows(task: Task) -> list[tuple[str, torch.Tensor, torch.Tensor | None]]:
    """Return the title, images and labels of each row. Target labels are never shown."""
    data = JobData(task, torch.device("cpu"))
    source, target = data.source_train, data.target_train
    source_indices = source.get_spaced_indices(COLUMN_COUNT)
    target_indices = target.get_spaced_indices(COLUMN_COUNT)
    labels = data.labels_train[source_indices]
    augmented_source, augmented_labels = source.get_augmented(source_indices, 1.0, labels)
    augmented_target, _ = target.get_augmented(target_indices, 1.0, torch.zeros(len(target_indices)))
    return [
        ("source", source[source_indices], labels),
        ("source, augmented", augmented_source, augmented_labels),
        ("target", target[target_indices], None),
        ("target, augmented", augmented_target, None),
    ]


def _draw_contact_sheet(task: Task) -> Image.Image:
    rows = _sample_rows(task)
    tile_width = round(TILE_HEIGHT * task.shape.width / task.shape.height)
    column_width, row_height = tile_width + TILE_GAP, TILE_HEIGHT + 2 * CAPTION_HEIGHT
    sheet = Image.new("RGB", (COLUMN_COUNT * column_width, len(rows) * row_height), "white")
    draw = ImageDraw.Draw(sheet)
    for row_index, (title, images, labels) in enumerate(rows):
        draw.text((0, row_index * row_height + 2), title, TITLE_COLOR)
        top = row_index * row_height + CAPTION_HEIGHT
        for column_index, pixels in enumerate(to_uint8_pixels(images.expand(-1, 3, -1, -1))):
            left = column_index * column_width
            tile = Image.fromarray(pixels).resize((tile_width, TILE_HEIGHT), Image.Resampling.NEAREST)
            sheet.paste(tile, (left, top))
            if labels is not None:
                label = TASK_TYPES[task.kind].format_label(task, labels[column_index].item())
                caption = escape_control_characters(label)[: tile_width // CHARACTER_WIDTH]
                draw.text((left, top + TILE_HEIGHT + 1), caption, "black")
    return sheet
