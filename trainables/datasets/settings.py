"""The settings that determine how a task's images are prepared. All methods of a task share them."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from trainables.task import FEATURES, PIXELS

SideLength = Annotated[int, Field(ge=8, le=1024)]
ImageSize = SideLength | tuple[SideLength, SideLength]
Precision = Literal["float32", "bfloat16"]
InputName = Annotated[str, Field(pattern=r"^[A-Za-z][\w-]{0,63}$")]
NullableFlag = Annotated[bool, BeforeValidator(lambda value: False if value is None else value)]


class InputSettings(BaseModel):
    """An additional frozen backbone, whose features a method reads by naming it in `Method.inputs`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    backbone: str = Field(description="a timm model, hf-hub:NAME or module:Class", min_length=1)
    weights: Path | None = Field(None, description="a local file of the backbone's weights")
    pretrained: bool | None = Field(None, description="whether its weights are trained; null detects it")
    image_size: ImageSize | None = Field(None, description="the size of its images; null for the task's")
    centre_crop: bool | None = Field(
        None, description="whether to crop to the centre; null for the task's setting"
    )
    feature_map: bool | None = Field(
        None, description="whether to add its feature map; null for the task's setting"
    )
    feature_precision: Precision | None = Field(
        None, description="the precision of its features; null for the task's"
    )


class DataSettings(BaseModel):
    """How images are sampled, resized and encoded. A study sets these under `settings`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    image_size: ImageSize = Field(28, description="the side length in pixels, or [height, width]")
    max_images: int | None = Field(
        None,
        description="the maximum number of training images per domain; it also limits the other splits",
        ge=20,
    )
    whole_target: bool = Field(
        False, description="adapt to every image of the target, and evaluate on all of them"
    )
    crop_to_road: bool = Field(False, description="crop the sky and the bonnet from the frames of a drive")
    max_angle: float | None = Field(
        None, description="exclude larger steering angles, in degrees, from training and evaluation", gt=0
    )
    mirror_images: NullableFlag = Field(
        False, description="let augmentation flip classified images horizontally"
    )
    centre_crop: bool = Field(
        False, description="keep only the centre of each image, as the backbone's publisher does"
    )
    backbone: str | None = Field(
        None, description="a timm model, hf-hub:NAME or module:Class; null for a small network"
    )
    weights: Path | None = Field(None, description="a local file of the backbone's weights")
    pretrained: bool | None = Field(
        None, description="whether the backbone starts from trained weights; null detects it"
    )
    frozen: bool | None = Field(None, description="compute the backbone's features once, and train on those")
    feature_map: bool = Field(False, description="add a frozen backbone's last feature map to its features")
    feature_precision: Precision = Field(
        "float32", description="the precision in which a frozen backbone runs"
    )
    views: int = Field(
        3, description="the number of augmented views per image, for frozen backbones", ge=0, le=100
    )
    inputs: dict[InputName, InputSettings] = Field(
        {}, description="additional frozen backbones by input name, as in {second: {backbone: NAME}}"
    )

    @field_validator("inputs")
    @classmethod
    def _check_input_names(cls, inputs: dict[str, InputSettings]) -> dict[str, InputSettings]:
        for name in (PIXELS, FEATURES):
            if name in inputs:
                raise ValueError(f"the input name {name} is reserved; choose another")
        return inputs

    @property
    def size(self) -> tuple[int, int]:
        """`image_size` as height and width."""
        return (self.image_size, self.image_size) if isinstance(self.image_size, int) else self.image_size

    def resolve_input(self, name: str) -> "DataSettings":
        """Return the settings that prepare `inputs[name]`: its values, and this object's for the rest."""
        changes = {"weights": None, "pretrained": None} | self.inputs[name].model_dump(exclude_none=True)
        return self.model_copy(update=changes | {"frozen": True, "inputs": {}})
