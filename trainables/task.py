"""A task as a job receives it: the source's labels and named inputs, without the target's test labels."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from search_spaces.errors import BadInput
from search_spaces.task_types import TaskTypeName

Side = Literal["source", "target"]

PIXELS = "pixels"
"""The name of the input that holds images. Every prepared task has it."""
FEATURES = "features"
"""The name of the input that holds the features of the setting `backbone`, if that backbone is frozen."""
BACKBONE_METADATA = {"output_sample", "provenance"}
"""The fields of `Backbone` that no digest covers. `output_sample` differs between machines in its last bits,
and `weights_digest` identifies the weights at any revision."""


class Shape(NamedTuple):
    """The size of an image as a network receives it."""

    channels: int
    height: int
    width: int


class Crop(NamedTuple):
    """The region of an image to keep, and how it is resized.

    Attributes:
        top: The upper edge of the region, as a fraction of the image's height.
        bottom: The lower edge, likewise.
        center_fraction: If set, keep the largest centered region with the output's aspect ratio, scaled by
            this factor. If None, the region is stretched to the output's size.
        resampling: The name of a Pillow resampling filter.
    """

    top: float = 0.0
    bottom: float = 1.0
    center_fraction: float | None = None
    resampling: str = "bilinear"


class PixelRange(NamedTuple):
    """The sample values of a high bit depth image that map to 0 and 255."""

    black: float
    white: float

    def __str__(self) -> str:
        return f"{self.black:g} to {self.white:g}"


class Distortion(NamedTuple):
    """A synthetic image corruption; see `trainables.batching.distortions`."""

    name: str
    level: float

    def __str__(self) -> str:
        return f"{self.name}:{self.level:g}"


class Provenance(BaseModel):
    """The origin of a backbone's weights. A custom class without a weights file has the defaults."""

    model_config = ConfigDict(frozen=True)

    is_local_file: bool = False
    repository: str = ""
    revision: str = ""
    """The commit of `repository` on the Hugging Face Hub."""
    license: str = ""
    """The identifier that the publisher declares, such as `apache-2.0`."""
    license_text: str = ""
    """The repository's license file, unless this package bundles the text."""


class Backbone(BaseModel):
    """Everything needed to rebuild an image encoder without network access."""

    model_config = ConfigDict(frozen=True)

    name: str
    """A timm model, `hf-hub:OWNER/NAME`, or the import path of a custom class."""
    architecture: str = ""
    arguments: dict[str, Any] = {}
    """The keyword arguments from which timm builds a Hub model's `architecture`."""
    weights_digest: str
    """The digest of the initial weights."""
    code_digest: str = ""
    """The digest of a custom class's code; empty for a timm model."""
    pooled_feature_count: int
    """The width of the network's pooled output."""
    grid_size: int = 0
    """If positive, the last feature map is averaged to this many cells per side, and appended."""
    map_feature_count: int = 0
    """The number of values that the averaged feature map adds."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """The precision of the forward pass that computes frozen features."""
    pretrained: bool = True
    """False if the initial weights are random."""
    output_sample: tuple[float, ...] = ()
    """A summary of the output on fixed images (see `networks.fingerprint`), or empty if none was recorded."""
    fingerprint: str = ""
    """For a custom class, a digest of the rounded `output_sample`. It covers files that the class reads."""
    provenance: Provenance | None = None
    """None if it was not recorded."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    """With `mean`, the per-channel normalization that the network expects."""
    frozen: bool
    """Whether its features are precomputed. Otherwise it is trained with the rest of the model."""

    @property
    def feature_count(self) -> int:
        """The length of a frozen feature vector."""
        return self.pooled_feature_count + self.map_feature_count

    @property
    def weights_filename(self) -> str:
        """The name of the file of initial weights, in a task's `directory`."""
        return f"{self.weights_digest}.safetensors"


class TaskInput(BaseModel):
    """One representation of a task's images: pixels, or the features of one frozen backbone.

    All inputs of a task hold the same images in the same order.
    """

    model_config = ConfigDict(frozen=True)

    shape: Shape
    crops: dict[Side, Crop]
    pixel_moments: dict[Side, tuple[float, float]]
    """The mean and standard deviation of each side's training pixels, on a scale of 0 to 1."""
    recolor_images: bool = False
    """Whether augmentation remaps colors, because only one of the domains is in color."""
    distortions: dict[Side, Distortion] = {}
    """Applied to each training batch of pixels. The other splits, and all features, are stored distorted."""
    backbone: Backbone | None = None
    """The network that computed the features or, for pixels, the encoder that methods train."""
    arrays: dict[str, str]
    """The digest of each split's array, by names such as `source_train`. Pixels are N×H×W×C uint8, and
    features are N×views×D float32."""

    @property
    def frozen(self) -> bool:
        """Whether the arrays hold features instead of pixels."""
        return self.backbone is not None and self.backbone.frozen


class Task(BaseModel):
    """A source and a target domain, split and stored as arrays.

    A job receives a task with only the inputs that its method reads; see `select_inputs`. The properties
    `shape`, `crops`, `pixel_moments`, `recolor_images`, `distortions`, `backbone` and `frozen` are those of
    the first input.
    """

    model_config = ConfigDict(frozen=True)

    kind: TaskTypeName
    classes: tuple[str, ...]
    """The class names; empty for regression and steering."""
    label_center: float
    """The mean of the source's regression targets; 0 for steering and classification."""
    label_scale: float
    """The root mean square of the source's regression targets about `label_center`; 1 for classification."""
    is_video: bool
    """Whether consecutive images of the target are consecutive in time."""
    mirror_images: bool = False
    """Whether a horizontal flip preserves an image's class."""
    pixel_range: PixelRange | None = None
    """The range of the target's images if they have more than 8 bits. New images are read with it."""
    inputs: dict[str, TaskInput] = Field(min_length=1)
    shared_arrays: dict[str, str]
    """The digests of the arrays that belong to no input: labels, and a video's optical flow."""
    directory: Path | None = None
    """The directory of the arrays and backbone weights. None for a model that only predicts."""

    @property
    def first_input(self) -> TaskInput:
        """The first, and usually the only, input."""
        return next(iter(self.inputs.values()))

    @property
    def shape(self) -> Shape:
        return self.first_input.shape

    @property
    def crops(self) -> dict[Side, Crop]:
        return self.first_input.crops

    @property
    def pixel_moments(self) -> dict[Side, tuple[float, float]]:
        return self.first_input.pixel_moments

    @property
    def recolor_images(self) -> bool:
        return self.first_input.recolor_images

    @property
    def distortions(self) -> dict[Side, Distortion]:
        return self.first_input.distortions

    @property
    def backbone(self) -> Backbone | None:
        return self.first_input.backbone

    @property
    def frozen(self) -> bool:
        return self.first_input.frozen

    @property
    def arrays(self) -> dict[str, str]:
        """The digests of the first input's arrays and of the shared arrays."""
        return self.first_input.arrays | self.shared_arrays

    @property
    def backbones(self) -> dict[str, Backbone]:
        """The backbone of each input that has one."""
        return {name: task_input.backbone for name, task_input in self.inputs.items() if task_input.backbone}

    @property
    def feature_slices(self) -> dict[str, slice]:
        """The columns of each feature input in a batch, which holds them concatenated."""
        slices, start = {}, 0
        for name, backbone in self.backbones.items():
            if backbone.frozen:
                slices[name] = slice(start, start + backbone.feature_count)
                start += backbone.feature_count
        return slices

    @property
    def feature_count(self) -> int:
        """The number of columns in a batch of features; 0 for pixels."""
        return sum(backbone.feature_count for backbone in self.backbones.values() if backbone.frozen)

    @property
    def has_motion(self) -> bool:
        """Whether the target is a video whose optical flow was measured."""
        return "motion_validate" in self.shared_arrays

    @property
    def has_labelled_target(self) -> bool:
        """Whether it holds target images that the user labelled for training."""
        return "labels_given" in self.shared_arrays

    @property
    def custom_backbone_paths(self) -> list[str]:
        """The import paths of the backbones that are user-defined classes."""
        return [backbone.name for backbone in self.backbones.values() if backbone.code_digest]

    @property
    def backbone_libraries(self) -> list[str]:
        """The libraries that build the other backbones."""
        return ["timm"] if any(not backbone.code_digest for backbone in self.backbones.values()) else []

    @property
    def digest(self) -> str:
        """A hash of everything in this task that a job's results depend on."""
        # The arrays' digests already reflect `pixel_range`.
        excluded: dict[str, Any] = {
            "directory": True,
            "pixel_range": True,
            "inputs": {"__all__": {"backbone": BACKBONE_METADATA}},
        }
        return hashlib.sha256(self.model_dump_json(exclude=excluded).encode()).hexdigest()[:16]

    @property
    def required_files(self) -> list[str]:
        """The names of the files that a node needs in `directory` to train on this task."""
        digests = [digest for task_input in self.inputs.values() for digest in task_input.arrays.values()]
        digests += self.shared_arrays.values()
        weights = [backbone.weights_filename for backbone in self.backbones.values() if not backbone.frozen]
        return [*(f"{digest}.npy" for digest in digests), *weights]

    def get_array_path(self, array_name: str, input_name: str | None = None) -> Path:
        """Return the `.npy` file of a shared array, or of an array of `input_name` (default: the first)."""
        arrays = self.inputs[input_name].arrays if input_name else self.arrays
        return Path(self.directory or "", f"{arrays[array_name]}.npy")

    def select_inputs(self, names: Sequence[str]) -> Self:
        """Return this task with only the named inputs, in that order.

        Args:
            names: `pixels` alone, or one or more feature inputs.

        Raises:
            BadInput: If a name is unknown or repeated, or `pixels` is combined with another input.
        """
        for name in names:
            if name not in self.inputs:
                raise MissingInputError(name, self.inputs)
        if not names or len(set(names)) < len(names) or (PIXELS in names and len(names) > 1):
            raise BadInput(
                f"inputs must be `{PIXELS}` alone, or one or more distinct feature inputs, not {tuple(names)}"
            )
        return self.model_copy(update={"inputs": {name: self.inputs[name] for name in names}})

    def with_input_fields(self, **changes: Any) -> Self:
        """Return a copy in which these fields of the first input are replaced."""
        name = next(iter(self.inputs))
        return self.model_copy(
            update={"inputs": self.inputs | {name: self.first_input.model_copy(update=changes)}}
        )


class MissingInputError(BadInput):
    """A method reads an input that its task lacks. The message says how to add it."""

    def __init__(self, name: str, available: Iterable[str]) -> None:
        if name == PIXELS:  # Every prepared pair has it, so it was deselected.
            remedy = "pass `pair.select_inputs(method.inputs)` instead of `pair.task`"
        elif name == FEATURES:
            remedy = "set `backbone` and `frozen: true`"
        else:
            remedy = f"add the setting `inputs: {{{name}: {{backbone: NAME}}}}`"
        super().__init__(f"the task has no input {name}, only {', '.join(available)}; {remedy}")
