"""A job's data, and the sequence of batches that its seed determines."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainables.batching.distortions import RANDOM_DISTORTIONS
from trainables.batching.splits import FeatureSplit, Network, Split
from trainables.task import Side, Task

MAX_PREFETCH_STEPS = 32


class LabelledTarget(NamedTuple):
    """The target images that the user labelled for training. They are for methods with `uses_labels`."""

    images: Split
    labels: Tensor
    """A negative class index marks an image of no known class."""
    held_out: Tensor
    """A folds×images mask of the images that each fold evaluates on."""


class JobData:
    """The splits and labels that a job may read.

    Attributes:
        source_train, source_validate, target_train, target_validate, target_test: The splits.
        target_adapt: The images to adapt to: `target_train`, or the whole target with `whole_target`.
        extra_test_splits: The test split under each distortion of `also_test_on`, by array name.
        labels_train, labels_validate: The source's labels.
        optical_flow: For a video, the horizontal flow at each target frame, by split name.
        labelled_target: The user-supplied training labels, if the task has any.
    """

    def __init__(self, task: Task, device: torch.device) -> None:
        split_class = FeatureSplit if task.frozen else Split

        def load_split(name: str, distorted_as: Side | None = None) -> Split:
            distortion = task.distortions.get(distorted_as) if distorted_as else None
            return split_class(task, name, device, distortion)

        def load_tensor(name: str) -> Tensor:
            return torch.from_numpy(np.load(task.get_array_path(name))).to(device)

        self.task = task
        self.source_train = load_split("source_train", distorted_as="source")
        self.source_validate = load_split("source_validate")
        self.target_train = load_split("target_train", distorted_as="target")
        self.target_validate = load_split("target_validate")
        self.target_test = load_split("target_test")
        self.target_adapt = self.target_train
        if "target_whole" in task.arrays:
            self.target_adapt = load_split("target_whole", distorted_as="target")
        self.extra_test_splits = {
            name: load_split(name) for name in task.arrays if name.startswith("target_test.")
        }
        self.labels_train = load_tensor("labels_train")
        self.labels_validate = load_tensor("labels_validate")
        self.optical_flow = {
            name.removeprefix("motion_"): load_tensor(name)
            for name in task.arrays
            if name.startswith("motion_")
        }
        self.labelled_target: LabelledTarget | None = None
        if task.has_labelled_target:
            self.labelled_target = LabelledTarget(
                load_split("target_given"), load_tensor("labels_given"), load_tensor("held_out_given")
            )


class BatchSchedule:
    """The image indices of every step of a job. Epochs are concatenated, so every batch is full.

    Args:
        data: The job's data.
        steps: The number of batches.
        batch_size: The number of images of each side in a batch.
        augmentation: The strength of the default view's augmentation.
        seed: Seeds the shuffling. Its first element also selects the fold of the user-supplied labels.
    """

    def __init__(
        self, data: JobData, steps: int, batch_size: int, augmentation: float, seed: tuple[int, ...]
    ) -> None:
        self.data = data
        self.steps = steps
        self.augmentation = augmentation
        self.splits: dict[Side, Split] = {"source": data.source_train, "target": data.target_adapt}

        def shuffle_indices(image_count: int, stream: int) -> Tensor:
            generator = np.random.default_rng((*seed, stream))
            draw_count = steps * batch_size
            epochs = [generator.permutation(image_count) for _ in range(math.ceil(draw_count / image_count))]
            return torch.from_numpy(np.concatenate(epochs)[:draw_count].reshape(steps, batch_size))

        self.indices = {
            side: shuffle_indices(len(split), stream).to(split.tensor.device)
            for stream, (side, split) in enumerate(self.splits.items())
        }
        """Steps × batch size, for each side."""
        if labelled := data.labelled_target:
            is_held_out = labelled.held_out[seed[0] % len(labelled.held_out)]
            self.labelled_training_indices = (~is_held_out).nonzero()[:, 0]
            """The labelled target images that this seed trains on. The others evaluate it."""
            order = shuffle_indices(len(self.labelled_training_indices), stream=len(self.splits))
            self.labelled_indices = self.labelled_training_indices[order]
        self._frozen_outputs: dict[tuple[Side, Network], tuple[Tensor, Tensor]] = {}
        self._prefetched_views: dict[Side, dict[int, tuple[Tensor, Tensor]]] = {}

    def __getitem__(self, step: int) -> "Batch":
        return Batch(self, step)

    @cached_property
    def normalized_flow(self) -> Tensor:
        """The optical flow of the frames to adapt to, scaled to a mean square of 1."""
        flow = self.data.optical_flow.get("whole", self.data.optical_flow["train"])
        return flow / flow.square().mean().sqrt()

    def get_view(
        self, side: Side, indices: Tensor, strength: float, labels: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the augmented inputs at `indices`, and matching `labels` (default: the source's, or 0)."""
        split = self.splits[side]
        if labels is None and side == "source":
            labels = self.data.labels_train[indices]
        elif labels is None:
            labels = torch.zeros(len(indices), device=split.device)
        if not strength:
            return split[indices], labels
        return split.get_augmented(indices, strength, labels)

    def get_default_view(self, side: Side, step: int) -> tuple[Tensor, Tensor]:
        """Return the inputs and labels of `step` under the job's augmentation.

        Several steps are augmented at once, because per-operation overhead dominates on small batches.
        """
        if step not in self._prefetched_views.get(side, ()):
            batch_size = self.indices[side].shape[1]
            step_count = max(1, min(self.splits[side].chunk_size // batch_size, MAX_PREFETCH_STEPS))
            indices = self.indices[side][step : step + step_count].flatten()
            inputs, labels = self.get_view(side, indices, self.augmentation)
            views = zip(inputs.split(batch_size), labels.split(batch_size), strict=True)
            self._prefetched_views[side] = dict(enumerate(views, start=step))
        return self._prefetched_views[side].pop(step)

    def clear_prefetched_views(self) -> None:
        """Call this after reseeding, so that a resumed job draws the same views as an uninterrupted one."""
        self._prefetched_views.clear()

    def has_deterministic_inputs(self, side: Side) -> bool:
        """Return whether an image of `side` is identical each time that it is drawn."""
        distortion = self.splits[side].distortion
        has_random_distortion = distortion is not None and distortion.name in RANDOM_DISTORTIONS
        return not self.augmentation and not has_random_distortion

    def get_frozen_outputs(self, side: Side, network: Network) -> tuple[Tensor, Tensor]:
        """Return the cached outputs of `network` on all drawn images, and each step's indices into them."""
        if (side, network) not in self._frozen_outputs:
            drawn_indices, output_indices = self.indices[side].unique(return_inverse=True)
            outputs = self.splits[side].map(network, drawn_indices)
            self._frozen_outputs[side, network] = outputs, output_indices.to(outputs.device)
        return self._frozen_outputs[side, network]


class Batch:
    """The labelled source images and unlabelled target images of one step. Each part is computed lazily.

    Inputs are N×C×H×W floats from 0 to 1, or N×D frozen features. Several feature inputs are concatenated in
    the order of `Method.inputs`; `task.feature_slices` gives the columns of each.

    Attributes:
        step: The number of updates before this one.
    """

    def __init__(self, schedule: BatchSchedule, step: int) -> None:
        self._schedule = schedule
        self.step = step

    @property
    def progress(self) -> float | Tensor:
        """0 at the job's first update, rising linearly to 1 at its last."""
        return self.step / max(self._schedule.steps - 1, 1)

    @property
    def source(self) -> Tensor:
        """The source's inputs, augmented with the strength of the setting `augmentation`."""
        return self._source_view[0]

    @property
    def labels(self) -> Tensor:
        """The class indices or regression targets of `source`."""
        return self._source_view[1]

    @cached_property
    def target(self) -> Tensor:
        """The target's inputs, augmented like `source`."""
        return self._get_default_view("target")[0]

    @property
    def optical_flow(self) -> Tensor:
        """For a video, the horizontal flow at each target frame, scaled as in `normalized_flow`."""
        return self._schedule.normalized_flow[self._select_step(self._schedule.indices["target"])]

    def view_target(self, strength: float, labels: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Draw another augmented view of this batch's target images.

        Args:
            strength: The strength of the augmentation; 0 for none.
            labels: Pseudo-labels of the unaugmented images.

        Returns:
            The inputs, and `labels` transformed to match them: mirroring a frame negates its steering angle.
        """
        indices = self._select_step(self._schedule.indices["target"])
        return self._schedule.get_view("target", indices, strength, labels)

    def whole_target(self, network: Network) -> Tensor:
        """Return the outputs of `network` on all the target images to adapt to, without gradients."""
        return self._schedule.splits["target"].map(network)

    def whole_source(self, network: Network) -> tuple[Tensor, Tensor]:
        """Return the outputs of `network` on the source's training split (no gradients), and its labels."""
        return self._schedule.splits["source"].map(network), self._schedule.data.labels_train

    def view_labelled_target(self, strength: float) -> tuple[Tensor, Tensor]:
        """Return an augmented batch of user-labelled target images and its labels, for `uses_labels`."""
        labelled = self._schedule.data.labelled_target
        assert labelled
        indices = self._select_step(self._schedule.labelled_indices)
        return labelled.images.get_augmented(indices, strength, labelled.labels[indices])

    def whole_labelled_target(self, network: Network) -> tuple[Tensor, Tensor]:
        """Return the outputs of `network` on this seed's user-labelled training images, and their labels."""
        labelled = self._schedule.data.labelled_target
        assert labelled
        indices = self._schedule.labelled_training_indices
        return labelled.images.map(network, indices), labelled.labels[indices]

    def frozen(self, side: Side, network: Network) -> Tensor:
        """Return the outputs of a frozen `network` on this batch's images of `side`, without gradients.

        Without augmentation or a random distortion, each image's output is computed once per job.
        """
        if self._schedule.has_deterministic_inputs(side):
            outputs, output_indices = self._schedule.get_frozen_outputs(side, network)
            return outputs.index_select(0, self._select_step(output_indices))
        with torch.no_grad():
            return network(self.source if side == "source" else self.target)

    @cached_property
    def _source_view(self) -> tuple[Tensor, Tensor]:
        return self._get_default_view("source")

    def _get_default_view(self, side: Side) -> tuple[Tensor, Tensor]:
        return self._schedule.get_default_view(side, self.step)

    def _select_step(self, values_by_step: Tensor) -> Tensor:
        return values_by_step[self.step]


class GraphBatch(Batch):
    """A batch that reads its step from a device tensor, so that one CUDA graph serves every step.

    It has no `step` attribute, and `progress` is a tensor.
    """

    def __init__(self, schedule: BatchSchedule, step_counter: Tensor) -> None:
        self._schedule = schedule
        self._step_counter = step_counter

    @property
    def progress(self) -> Tensor:
        return self._step_counter[0] / max(self._schedule.steps - 1, 1)

    def _get_default_view(self, side: Side) -> tuple[Tensor, Tensor]:
        indices = self._select_step(self._schedule.indices[side])
        return self._schedule.get_view(side, indices, self._schedule.augmentation)

    def _select_step(self, values_by_step: Tensor) -> Tensor:
        return values_by_step.index_select(0, self._step_counter)[0]
