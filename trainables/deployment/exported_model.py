"""Assembly of an exported model from a checkpoint, and inference with it."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from search_spaces.errors import BadInput
from trainables.batching.pixels import Pixels, to_float_images
from trainables.batching.splits import get_chunk_size
from trainables.datasets.decoding import read_chunks
from trainables.datasets.image_formats.decoders import MissingDecoderError
from trainables.datasets.images import Images, ImageSubset, Indices, UnreadableImagesError, resize_image
from trainables.deployment.migrations import migrate_weights
from trainables.deployment.model_config import (
    CONFIG_FILE,
    ModelConfig,
    Weights,
    read_model_files,
    serialize_model,  # noqa: F401
)
from trainables.deployment.ood_detection import OodDetector
from trainables.deployment.trust import check_trusted
from trainables.method import Method
from trainables.networks.frozen import FrozenBackbone, disable_tf32
from trainables.networks.geometry import compute_embeddings
from trainables.task import Crop, Shape, Task
from trainables.task_types import TASK_TYPES
from trainables.training import checkpoint
from trainables.training.checkpoint import ModelSpec, State
from trainables.user_code import CodeClosure, describe_error
from trainables.user_code.versions import VERSION_SUFFIX

BUILT_IN_PACKAGE = "trainables"
BACKBONE_PREFIX = "backbone."
OOD_DETECTOR_PREFIX = "sweep-ood-detector."
"""It has hyphens, so that it cannot collide with a method's attribute."""


def assemble_model(
    state: State,
    frozen_backbone: bytes | None,
    ood_detector: OodDetector | None,
    code_digests: dict[str, str],
    *,
    origin: dict[str, Any],
    temperature: float = 1.0,
) -> tuple[ModelConfig, Weights]:
    """Combine a checkpoint with everything else that inference needs. No method is imported.

    Args:
        state: The final checkpoint of a job, or the result of `merge_checkpoints`.
        frozen_backbone: The backbone's safetensors file, if the method was trained on its features.
        ood_detector: The out-of-distribution detector, if one could be fitted.
        code_digests: The digest of each module that trained the model. Only the user's modules are kept.
        origin: See `ModelConfig.origin`.
        temperature: See `ModelConfig.temperature`.

    Returns:
        The model config and all tensors, for `serialize_model` or `InferencePipeline`.
    """
    weights = dict(state["weights"])
    if frozen_backbone:
        for name, tensor in safetensors.torch.load(frozen_backbone).items():
            weights[BACKBONE_PREFIX + name] = tensor
    if ood_detector:
        for name, array in ood_detector._asdict().items():
            weights[OOD_DETECTOR_PREFIX + name] = torch.tensor(array)
    user_code_digests = {
        module: digest
        for module, digest in code_digests.items()
        if not _is_built_in(module) and not module.endswith(VERSION_SUFFIX)
    }
    config = ModelConfig(
        task=state["task"],
        spec=state["recipe"],
        temperature=temperature,
        code_digests=user_code_digests,
        origin=origin,
    )
    if config.task.backbone:
        _remove_network_setting(config.spec)
    return config, weights


def load_method(spec: ModelSpec, task: Task, weights: Weights) -> Method:
    """Build a method for inference with its stored `weights`. This imports the modules that `spec` names."""
    method = spec.build(task)
    checkpoint.load_state(method, {"weights": migrate_weights(weights, method), "optimisers": {}})
    return method.eval()


class InferencePipeline(nn.Module):
    """The whole model as one float32 module: normalization, frozen backbone, method and calibration."""

    def __init__(self, config: ModelConfig, weights: Weights) -> None:
        super().__init__()
        self.task = config.task.model_copy(update={"directory": None})
        self.temperature = config.temperature
        self.backbone: nn.Module = nn.Identity()
        excluded_prefixes: tuple[str, ...] = (OOD_DETECTOR_PREFIX,)
        if self.task.frozen:
            self.backbone = FrozenBackbone(self.task, _select_by_prefix(weights, BACKBONE_PREFIX))
            self.backbone.mixed_precision = False
            excluded_prefixes += (BACKBONE_PREFIX,)
        method_weights = {
            name: tensor for name, tensor in weights.items() if not name.startswith(excluded_prefixes)
        }
        self.method = load_method(config.spec, self.task, method_weights)
        self.eval()

    def forward(self, pixels: Tensor) -> Tensor:
        """Map uint8 `pixels` (N, H, W, C) to probabilities (N, classes) or regression outputs (N,)."""
        return self.compute_outputs(self.compute_inputs(pixels))

    def compute_inputs(self, pixels: Tensor) -> Tensor:
        """Return the method's inputs: the frozen backbone's features, or else float images (N, C, H, W)."""
        return self.backbone(to_float_images(pixels))

    def compute_outputs(self, inputs: Tensor) -> Tensor:
        """Return calibrated probabilities, or regression outputs, for the result of `compute_inputs`."""
        outputs = self.method.predict(inputs)
        return (outputs / self.temperature).softmax(dim=1) if self.task.classes else outputs


class BatchPrediction(NamedTuple):
    """The results for one batch of N images."""

    predictions: NDArray[Any]
    """Class names or regression outputs, of shape (N,)."""
    outputs: NDArray[Any]
    """Class probabilities of shape (N, classes), or the regression outputs."""
    embeddings: NDArray[Any]
    """The inputs of the out-of-distribution detector, of shape (N, D)."""
    indices: Indices
    """Each image's index among all the images that were given."""


class Model:
    """An exported model. It needs neither Ray, nor the run directory, nor network access.

    Args:
        directory: The directory that `sweep export` wrote.
        device: A torch device. By default CUDA, if it is available.
        trust_code: Import a method or backbone outside this package, if the model names one. This executes
            that module's code.

    Attributes:
        task: The class names and the preprocessing.
        ood_detector: The out-of-distribution detector, or None if the model was exported without one.
        edited_modules: The user's modules that have changed since training. Only checked with `trust_code`.

    Raises:
        BadInput: A file is corrupt or invalid, `device` is unusable, or the model needs `trust_code`.

    Example:
        ```python
        from trainables.data.readers import open_domain
        from trainables.export import Model

        Model("model").predict(open_domain("photos/new").images)
        ```
    """

    def __init__(self, directory: str | Path, device: str | None = None, *, trust_code: bool = False) -> None:
        directory = Path(directory)
        self.device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        _check_device(self.device)
        config, weights = read_model_files(directory)
        if not trust_code:
            check_trusted(config.spec, config.task, str(directory / CONFIG_FILE))

        # Only building and running the networks shows whether the config is consistent with the weights, and
        # torch, timm and Pillow raise arbitrary exception types if it is not.
        try:
            self.pipeline = InferencePipeline(config, weights)
            self.task = self.pipeline.task
            self.ood_detector = _load_ood_detector(weights)
            self._check_prediction()
        except BadInput as error:
            raise BadInput(f"cannot load {directory}: {error}") from error
        except Exception as error:
            cause = textwrap.shorten(describe_error(error), 300)
            raise BadInput(
                f"{directory / CONFIG_FILE} does not describe the weights beside it: {cause}"
            ) from error

        self.pipeline.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.edited_modules = _find_edited_modules(config) if trust_code else []

    def predict(self, images: Images) -> NDArray[Any]:
        """Predict a class name or a regression target for each image.

        Args:
            images: The `images` of a domain that `open_domain` returned.

        Returns:
            An array of shape (len(images),).

        Raises:
            BadInput: An image is unreadable.
        """
        return np.concatenate([batch.predictions for batch in self.predict_batches(images)])

    def predict_batches(self, images: Images) -> Iterator[BatchPrediction]:
        """Yield the results for all readable images, in order, while other threads decode the next ones.

        Raises:
            UnreadableImagesError: After the last batch, if any image could not be decoded.
        """
        task = self.task
        indices = np.arange(len(images))
        tolerant_images = _ErrorTolerantImages(images.with_pixel_range(task.pixel_range), indices)
        errors = tolerant_images.errors
        batch_size = get_chunk_size(task.shape.height, task.shape.width, self.device)
        chunk_start = 0
        for pixels in read_chunks(tolerant_images, indices, task.shape, task.crops["target"], "Predicting"):
            readable_offsets = np.flatnonzero(
                [chunk_start + offset not in errors for offset in range(len(pixels))]
            )
            for batch_start in range(0, len(readable_offsets), batch_size):
                offsets = readable_offsets[batch_start : batch_start + batch_size]
                yield self._predict_batch(pixels[offsets], chunk_start + offsets, self.device)
            chunk_start += len(pixels)
        if errors:
            raise UnreadableImagesError.merge(errors.values())

    @torch.inference_mode()
    def _predict_batch(self, pixels: Pixels, indices: Indices, device: str) -> BatchPrediction:
        with disable_tf32():
            inputs = self.pipeline.compute_inputs(torch.from_numpy(pixels).to(device))
            outputs = self.pipeline.compute_outputs(inputs)
            embeddings = compute_embeddings(inputs, self.task)
        return BatchPrediction(
            predictions=TASK_TYPES[self.task.kind].decode_outputs(self.task, outputs),
            outputs=outputs.cpu().numpy(),
            embeddings=embeddings.cpu().numpy(),
            indices=indices,
        )

    def _check_prediction(self) -> None:
        """Predict one synthetic image, so that an inconsistent config fails before a user's image is read."""
        task = self.task
        pixels = np.stack([resize_image(Image.linear_gradient("L"), task.shape, task.crops["target"])])
        batch = self._predict_batch(pixels, np.arange(1), "cpu")
        expected_shape = (1, len(task.classes)) if task.classes else (1,)
        if batch.outputs.shape != expected_shape or not np.isfinite(batch.outputs).all():
            raise ValueError(f"the output for one image is not a finite array of shape {expected_shape}")
        if self.ood_detector:
            self.ood_detector.find_outliers(batch.embeddings)
        if self.ood_detector and task.classes:
            self.ood_detector.compute_strangeness(batch.embeddings, batch.outputs)


@dataclass(frozen=True)
class _ErrorTolerantImages(ImageSubset):
    """Reads an unreadable image as black pixels, and records its error by index."""

    errors: dict[int, UnreadableImagesError] = field(default_factory=dict)

    def read(self, indices: Indices, shape: Shape, crop: Crop) -> Pixels:
        try:
            return super().read(indices, shape, crop)
        except (UnreadableImagesError, MissingDecoderError) as error:
            if len(indices) > 1:
                return np.concatenate([self.read(np.array([index]), shape, crop) for index in indices])
            index = int(indices[0])
            if isinstance(error, UnreadableImagesError):
                self.errors[index] = error
            else:
                path = Path(self.get_name(index))
                self.errors[index] = UnreadableImagesError([path], {path: error.problem})
            return np.zeros((1, shape.height, shape.width, shape.channels), np.uint8)


def _is_built_in(import_path: str) -> bool:
    return import_path.partition(".")[0] == BUILT_IN_PACKAGE


def _remove_network_setting(spec: ModelSpec) -> None:
    """Remove the built-in methods' `network` setting, which has no effect with a backbone."""
    if _is_built_in(spec.method):
        spec.settings.pop("network", None)
    for parent in spec.parents.values():
        _remove_network_setting(parent)


def _select_by_prefix(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def _load_ood_detector(weights: Weights) -> OodDetector | None:
    arrays = {
        name: tensor.numpy() for name, tensor in _select_by_prefix(weights, OOD_DETECTOR_PREFIX).items()
    }
    return OodDetector(**arrays) if arrays else None


def _find_edited_modules(config: ModelConfig) -> list[str]:
    if not config.code_digests:
        return []
    current_digests = CodeClosure(*config.spec.import_paths, *config.task.custom_backbone_paths).digests
    return [module for module, digest in config.code_digests.items() if current_digests.get(module) != digest]


def _check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).cpu()
    except (
        RuntimeError,
        AssertionError,
        ImportError,
    ) as error:  # A CPU-only build of torch asserts on "cuda".
        raise BadInput(f"cannot use the device {device}: {textwrap.shorten(str(error), 200)}") from error
