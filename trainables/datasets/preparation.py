"""Turn a source and a target domain into a task: validate, split, decode, and extract features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainables.datasets import cache, optical_flow, task_setup, validation
from trainables.datasets.backbones.loading import choose_crop, fetch_backbone
from trainables.datasets.decoding import DecodedSplit, decode_splits, distort_split
from trainables.datasets.domain import Domain
from trainables.datasets.duplicates import check_no_test_leakage
from trainables.datasets.features.extraction import extract_features
from trainables.datasets.joining import align_class_names
from trainables.datasets.loading import parse_distortion
from trainables.datasets.settings import DataSettings
from trainables.datasets.splitting import (
    DomainSplit,
    SplitHistory,
    include_all_images,
    partition_images,
    split_domain,
)
from trainables.datasets.steering_units import convert_to_drive
from trainables.task import FEATURES, PIXELS, Shape, Side, Task, TaskInput
from trainables.task_types import TASK_TYPES
from trainables.task_types.base import Labels, TaskType

# The keys of `DomainPair.content_digests`. They are stored in run.json, and quoted in messages.
IMAGE_SIZE = "the image size"
SOURCE_IMAGES = "the source's images"
SOURCE_LABELS = "the source's labels"
TARGET_IMAGES = "the target's images"


@dataclass(frozen=True)
class DomainPair:
    """A prepared task, with the information about it that stays on the driver.

    Attributes:
        full_task: The task with all its inputs. Jobs receive `select_inputs` of it.
        domains: The source and the target.
        splits: The split of each domain.
        content_digests: Digests of the decoded data, so that a resumed run can name the part that changed.
        constant_prediction: The output of the constant baseline.
        constant_metrics: The constant baseline's metrics on the source's validation split.
        label_limit: Target images whose label exceeds this in magnitude are not evaluated.
        caveats: Limitations that the report must state.
        image_index: For the target's images in the order test, validate, train: `names`, `image_ids`,
            `values` (labels, NaN if unknown) and `blocks` (images in one block are not independent). For the
            source's validation split: `source_names`, `source_values` and `source_blocks`. For a video's test
            split: `motion`.
    """

    full_task: Task
    domains: dict[Side, Domain]
    splits: dict[Side, DomainSplit]
    content_digests: dict[str, str]
    constant_prediction: float
    constant_metrics: dict[str, float]
    label_limit: float | None
    caveats: list[str]
    image_index: dict[str, NDArray[Any]]

    @property
    def task(self) -> Task:
        """The task with its default input: `features` if the backbone is frozen, and otherwise `pixels`."""
        return self.select_inputs()

    @property
    def target_split(self) -> DomainSplit:
        return self.splits["target"]

    @property
    def split_sizes(self) -> dict[str, int]:
        """The number of images in each split, by names such as `source_train`."""
        return {
            f"{side}_{name}": len(indices)
            for side, split in self.splits.items()
            for name, indices in split.indices.items()
        }

    def select_inputs(self, names: Sequence[str] = ()) -> Task:
        """Return the task for a method that reads the inputs `names`, or the default input if there are none.

        Raises:
            BadInput: As `Task.select_inputs` does.
        """
        default_name = FEATURES if FEATURES in self.full_task.inputs else PIXELS
        return self.full_task.select_inputs(names or [default_name])


def infer_task_type(source: Domain, target: Domain) -> TaskType:
    """Return the task type that the source's labels imply.

    Raises:
        BadInput: If the source has no labels, or the target's labels have another type or unit.
    """
    validation.check_label_types_match(source, target)
    validation.check_units_match(source, target)
    if source.label_type == "classes":
        return TASK_TYPES["classification"]
    return TASK_TYPES["steering" if source.road_crop else "regression"]


def prepare(
    source: Domain,
    target: Domain,
    settings: DataSettings,
    also_test_on: Sequence[str] = (),
    history: SplitHistory | None = None,
) -> DomainPair:
    """Split and decode two domains into the cache, and compute the features of every frozen backbone.

    Args:
        source: The labelled domain, from `open_domain`.
        target: The domain to adapt to. Its labels, if it has any, do not enter the task.
        settings: The image size, the backbones and the limits.
        also_test_on: Distortions of the target. Each gets an additional test split, as do the clean images.
        history: The splits that a resumed run has already assigned to the target's images.

    Returns:
        The pair. Its `task` suits a method that declares no `inputs`; for any other, use
        `pair.select_inputs(method.inputs)`.

    Raises:
        BadInput: If the data is invalid or unreadable, or a backbone cannot be loaded.
    """
    pair = decode_pair(source, target, settings, also_test_on, history)
    pixels = pair.full_task.inputs[PIXELS]
    inputs = {PIXELS: pixels}
    if settings.backbone:
        inputs |= _build_backbone_inputs(pair.full_task, pixels, settings)
    for name in settings.inputs:
        input_settings = settings.resolve_input(name)
        input_pixels = _decode_pixels(pair.domains, pair.splits, input_settings, also_test_on, channels=3)
        inputs[name] = _build_backbone_inputs(pair.full_task, input_pixels, input_settings)[FEATURES]
    return replace(pair, full_task=pair.full_task.model_copy(update={"inputs": inputs}))


def decode_pair(
    source: Domain,
    target: Domain,
    settings: DataSettings,
    also_test_on: Sequence[str] = (),
    history: SplitHistory | None = None,
) -> DomainPair:
    """Do what `prepare` does without loading a backbone. The task has only the input `pixels`."""
    task_type = infer_task_type(source, target)
    for input_settings in (settings, *(settings.resolve_input(name) for name in settings.inputs)):
        task_setup.check_settings(task_type, input_settings)
    is_digits = task_setup.get_family(task_type, source, target) == "digits"
    is_gray = is_digits and source.is_gray and target.is_gray and not settings.backbone

    source, target = _align_domains(source, target, task_type, settings)
    splits = _split_domains(source, target, settings, history or SplitHistory())
    source_indices, target_indices = splits["source"].indices, splits["target"].indices
    domains: dict[Side, Domain] = {
        "source": replace(source, notes=(*source.notes, *splits["source"].notes)),
        "target": replace(target, notes=(*target.notes, *splits["target"].notes)),
    }

    classes = task_setup.get_classes(task_type, source)
    validation.check_class_count(source, classes)
    validation.check_class_names_utf8(source, classes)
    source_labels = _encode_labels(task_type, source, classes)
    target_labels = _encode_labels(task_type, target, classes)
    train_labels = source_labels[source_indices["train"]]
    validation_labels = source_labels[source_indices["validate"]]
    validation.check_labels_vary(source, train_labels)
    validation.check_classes_known(target, target_labels, classes)
    _check_no_leakage(domains, splits, tested_split="whole" if settings.whole_target else "test")

    pixels = _decode_pixels(domains, splits, settings, also_test_on, channels=1 if is_gray else 3)
    label_arrays = {
        "labels_train": cache.store_array(train_labels.astype(task_type.label_dtype)),
        "labels_validate": cache.store_array(validation_labels.astype(task_type.label_dtype)),
    }
    image_index = _build_image_index(domains, splits, target_labels, validation_labels)

    flow_arrays, caveats = {}, []
    if task_type.is_steering and target.is_video:
        with target.spec.suggest_options():
            flow_arrays = optical_flow.measure_flow(target, target_indices)
        if flow_arrays:
            image_index["motion"] = np.array(cache.load_array(flow_arrays["test"]))
        else:
            caveats.append("too little steady motion for the score motion")

    label_center, label_scale = task_type.compute_label_scaling(train_labels)
    task = Task(
        kind=task_type.name,
        classes=classes,
        label_center=label_center,
        label_scale=label_scale,
        is_video=target.is_video,
        mirror_images=settings.mirror_images,
        pixel_range=target.images.pixel_range,
        inputs={PIXELS: pixels},
        shared_arrays=label_arrays | {f"motion_{name}": digest for name, digest in flow_arrays.items()},
        directory=cache.get_cache_directory(),
    )
    constant = task_type.fit_constant(train_labels)
    return DomainPair(
        full_task=task,
        domains=domains,
        splits=splits,
        content_digests=_collect_content_digests(task),
        constant_prediction=constant,
        constant_metrics=task_type.evaluate_constant(constant, validation_labels),
        label_limit=task_setup.get_label_limit(task_type, target, settings),
        caveats=caveats,
        image_index=image_index,
    )


def _align_domains(
    source: Domain, target: Domain, task_type: TaskType, settings: DataSettings
) -> tuple[Domain, Domain]:
    """Make the domains disjoint, align the target's labels with the source's, and apply the label limit."""
    if (
        source.distortion != target.distortion
        and source.images.compute_fingerprint() == target.images.compute_fingerprint()
    ):
        source, target = partition_images(source, target)
    target = align_class_names(source, target)
    if task_type.is_steering:
        # A target that declares no road crop most likely has the source's camera geometry.
        target = convert_to_drive(target, source.road_crop)
    validation.check_classes_distinct(source)
    validation.check_source_labelled(source)
    label_limit = task_setup.get_label_limit(task_type, source, settings)
    if source.labels is not None and label_limit:
        exceeds_limit = abs(source.labels) > label_limit
        source = source.select(np.flatnonzero(~exceeds_limit))
    return source, target


def _split_domains(
    source: Domain, target: Domain, settings: DataSettings, history: SplitHistory
) -> dict[Side, DomainSplit]:
    source_split = split_domain(source, "source", settings.max_images, SplitHistory())
    target_split = split_domain(
        target, "target", settings.max_images, history, scan_all=settings.whole_target
    )
    if settings.whole_target:
        target_split = include_all_images(target_split, target.is_video)
    return {"source": source_split, "target": target_split}


def _encode_labels(task_type: TaskType, domain: Domain, classes: tuple[str, ...]) -> Labels:
    if domain.labels is None:
        return np.full(len(domain), np.nan)
    return task_setup.encode_labels(task_type, domain.labels, classes)


def _check_no_leakage(
    domains: dict[Side, Domain], splits: dict[Side, DomainSplit], tested_split: str
) -> None:
    source_split, target_split = splits["source"], splits["target"]
    used_indices = np.concatenate(list(source_split.indices.values()))
    check_no_test_leakage(
        domains["source"],
        domains["target"],
        source_scan=source_split.scan.select(source_split.locate(used_indices)),
        test_scan=target_split.scan.select(target_split.locate(target_split.indices[tested_split])),
    )


def _decode_pixels(
    domains: dict[Side, Domain],
    splits: dict[Side, DomainSplit],
    settings: DataSettings,
    also_test_on: Sequence[str],
    channels: int,
) -> TaskInput:
    """Decode every split at the size and crop that `settings` gives."""
    shape = Shape(channels, *settings.size)
    default_crop = choose_crop(settings)
    crops, decoded = {}, {}
    for side, domain in domains.items():
        crops[side] = domain.road_crop if settings.crop_to_road and domain.road_crop else default_crop
        with domain.spec.suggest_options():
            decoded[side] = decode_splits(
                domain.images, splits[side].indices, shape, crops[side], domain.name
            )

    arrays = _build_extra_test_splits(decoded["target"]["test"], also_test_on)
    moments = {}
    for side, domain in domains.items():
        validation.check_images_vary(domain, decoded[side]["train"])
        stored_splits = _distort_evaluation_splits(domain, decoded[side])
        # The stored training split is undistorted, so a distorted domain's moments come from validation.
        reference = stored_splits["validate" if domain.distortion else "train"]
        moments[side] = reference.mean, reference.std
        arrays |= {f"{side}_{name}": split.digest for name, split in stored_splits.items()}
    return TaskInput(
        shape=shape,
        crops=crops,
        pixel_moments=moments,
        recolor_images=not settings.backbone and domains["source"].is_gray != domains["target"].is_gray,
        distortions={side: domain.distortion for side, domain in domains.items() if domain.distortion},
        arrays=arrays,
    )


def _distort_evaluation_splits(domain: Domain, splits: dict[str, DecodedSplit]) -> dict[str, DecodedSplit]:
    """Distort the validation and test splits once. Training images are distorted in each batch instead."""
    if not domain.distortion:
        return splits
    return {
        name: split if name in ("train", "whole") else distort_split(split, domain.distortion)
        for name, split in splits.items()
    }


def _build_extra_test_splits(clean: DecodedSplit, distortion_names: Sequence[str]) -> dict[str, str]:
    if not distortion_names:
        return {}
    digests = {"target_test.on clean": clean.digest}
    for name in distortion_names:
        distortion = parse_distortion(name)
        digests[f"target_test.on {distortion}"] = distort_split(clean, distortion).digest
    return digests


def _build_backbone_inputs(task: Task, pixels: TaskInput, settings: DataSettings) -> dict[str, TaskInput]:
    """Return `pixels` with `settings.backbone` as its encoder and, if that is frozen, its features."""
    grid_size = TASK_TYPES[task.kind].feature_grid_size if settings.feature_map else 0
    backbone = fetch_backbone(settings, pixels.shape, grid_size)
    # These fields affect only frozen features, so they must not enter the key of a job on pixels.
    unfrozen = {"frozen": False, "grid_size": 0, "map_feature_count": 0, "precision": "float32"}
    inputs = {PIXELS: pixels.model_copy(update={"backbone": backbone.model_copy(update=unfrozen)})}
    if backbone.frozen:
        pixel_task = task.model_copy(update={"inputs": {PIXELS: pixels}})
        inputs[FEATURES] = extract_features(pixel_task, backbone, settings.views)
    return inputs


def _build_image_index(
    domains: dict[Side, Domain],
    splits: dict[Side, DomainSplit],
    target_labels: Labels,
    validation_labels: Labels,
) -> dict[str, NDArray[Any]]:
    source_split, target_split = splits["source"], splits["target"]
    source_indices = source_split.indices["validate"]
    target_indices = np.concatenate([target_split.indices[name] for name in ("test", "validate", "train")])
    scan_positions = target_split.locate(target_indices)
    return {
        "names": np.array(domains["target"].get_names(target_indices)),
        "image_ids": target_split.scan.ids[scan_positions],
        "values": target_labels[target_indices],
        "blocks": target_split.units[scan_positions],
        "source_names": np.array(domains["source"].get_names(source_indices)),
        "source_values": validation_labels,
        "source_blocks": source_split.units[source_split.locate(source_indices)],
    }


def _collect_content_digests(task: Task) -> dict[str, str]:
    def join_digests(prefix: str) -> str:
        return " ".join(
            digest
            for name, digest in task.arrays.items()
            if name.startswith(prefix) and not name.startswith("target_test.")
        )

    return {
        IMAGE_SIZE: str(tuple(task.shape)),
        SOURCE_IMAGES: join_digests("source"),
        SOURCE_LABELS: f"{join_digests('labels')} {task.classes}",
        TARGET_IMAGES: join_digests("target"),
    }
