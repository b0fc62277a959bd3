"""A dataset as a reader returns it: labels and metadata in memory, and images that are not yet decoded."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from trainables.datasets.images import Images, ImageSubset, Indices, UnreadableImagesError
from trainables.datasets.spec import DatasetSpec
from trainables.task import Crop, Distortion
from trainables.task_types.base import LabelType

MAX_SMALL_SIDE = 64
MAX_GRAY_CHANNEL_DIFFERENCE = 2
SAMPLE_SIZE = 5


@dataclass(frozen=True)
class Domain:
    """A source or target dataset. Each array has one element per image."""

    name: str
    format: str
    """A description of how it is stored, for messages."""
    label_type: LabelType | None
    """None if it has no labels."""
    images: Images
    labels: NDArray[Any] | None
    """Class names, with "" for none, or numbers, with NaN for none. Angles are radians; right is positive."""
    predefined_splits: NDArray[np.str_] | None = None
    """The split that the dataset's publisher assigned: train, validate or test."""
    road_crop: Crop | None = None
    """For steering, the region of a frame between the horizon and the hood."""
    max_angle: float | None = None
    """The publisher's protocol excludes frames with a larger steering angle, in degrees."""
    is_video: bool = False
    is_rendered: bool = False
    distortion: Distortion | None = None
    caveat: str = ""
    """A limitation that the caption of every table on this data must state."""
    notes: tuple[str, ...] = ()
    """Messages for the user, such as which files were ignored."""
    class_numbers: dict[str, str] = field(default_factory=dict)
    """The number of each class name, if the data gives both. `labels` may hold either."""
    angle_unit: float | None = None
    """For regression targets whose column header names an angular unit, that unit in radians."""
    spec: DatasetSpec = field(default_factory=DatasetSpec)
    """The path and options from which it was read."""
    parts: tuple["Domain", ...] = ()
    """The domains that were concatenated into this one, if there are several."""
    groups: NDArray[np.str_] | None = None
    """Each image's group, such as a patient, with "" for none. The images of a group stay in one split."""
    group_column: str = ""
    """The header of the column that `groups` was read from."""
    missing_labels: dict[str, str] = field(default_factory=dict)
    """By image name, the cells such as `NA` that were read as no label. The source may have such a class."""

    def __len__(self) -> int:
        return len(self.images)

    @property
    def is_labelled(self) -> NDArray[np.bool_]:
        """A mask of the images that have a label."""
        if self.labels is None:
            return np.zeros(len(self), bool)
        return self.labels != "" if self.label_type == "classes" else ~np.isnan(self.labels)

    @property
    def has_predefined_splits(self) -> bool:
        """Whether `predefined_splits` names more than one split."""
        return self.predefined_splits is not None and len(set(self.predefined_splits)) > 1

    @property
    def is_small(self) -> bool:
        """Whether no side of `sample_images` exceeds MAX_SMALL_SIDE."""
        return all(max(image.size) <= MAX_SMALL_SIDE for image in self.sample_images)

    @property
    def is_gray(self) -> bool:
        """Whether all of `sample_images` are grayscale, even if they are stored as RGB."""
        channel_differences = (
            np.ptp(np.asarray(image.convert("RGB")), axis=2) for image in self.sample_images
        )
        return all(difference.max() <= MAX_GRAY_CHANNEL_DIFFERENCE for difference in channel_differences)

    @cached_property
    def sample_images(self) -> list[Image.Image]:
        """The readable ones among a few evenly spaced images of each part."""
        if self.parts:
            return [image for part in self.parts for image in part.sample_images]
        images = []
        for position in np.linspace(0, len(self) - 1, SAMPLE_SIZE):
            with suppress(UnreadableImagesError):  # Decoding later reports all unreadable images together.
                images.append(self.images.open(int(position)))
        return images

    def select(self, indices: Indices) -> Self:
        """Return the domain with only the images at `indices`, which must be increasing."""
        if len(indices) == len(self):
            return self
        return replace(
            self,
            images=ImageSubset(self.images, indices),
            labels=None if self.labels is None else self.labels[indices],
            predefined_splits=None if self.predefined_splits is None else self.predefined_splits[indices],
            groups=None if self.groups is None else self.groups[indices],
        )

    def get_names(self, indices: Indices) -> list[str]:
        """Return the names of the images at `indices`."""
        return [self.images.get_name(index) for index in indices.tolist()]

    def format_notes(self) -> str:
        """Return `notes` as a suffix for an error message, each preceded by a semicolon."""
        return "".join(f"; {note}" for note in self.notes)
