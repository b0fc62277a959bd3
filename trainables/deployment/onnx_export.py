"""Conversion of a model to ONNX, and a standalone program that runs the ONNX file without this package."""

import logging
import tempfile
import warnings
from pathlib import Path

import jinja2
import numpy as np
import torch
from PIL import Image

from trainables.datasets.image_formats.raster import MIN_WHITE_LEVEL
from trainables.deployment.exported_model import InferencePipeline
from trainables.task import Task

ONNX_FILE = "model.onnx"
ONNX_DATA_FILE = f"{ONNX_FILE}.data"
MAX_EMBEDDED_BYTES = 1_500_000_000
"""Larger weights go to `ONNX_DATA_FILE`, since a protobuf message is limited to 2 GB."""
TOLERANCE = 0.01
PROGRAM_TEMPLATE = Path(__file__).with_name("onnx_program.py.jinja")


def convert_to_onnx(pipeline: InferencePipeline) -> dict[str, bytes]:
    """Convert `pipeline` with a dynamic batch size, and verify the result under onnxruntime.

    Returns:
        The content of `ONNX_FILE` and, above `MAX_EMBEDDED_BYTES`, of `ONNX_DATA_FILE`, by file name.

    Raises:
        RuntimeError: onnxruntime's output differs from PyTorch's. The exporter's exceptions also propagate.
    """
    channels, height, width = pipeline.task.shape
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            pipeline,
            (torch.zeros(2, height, width, channels, dtype=torch.uint8),),
            input_names=["pixels"],
            output_names=["probabilities" if pipeline.task.classes else "prediction"],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            dynamo=True,
            optimize=False,  # onnxruntime optimizes the graph when it loads it.
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # They hold stack traces with absolute paths.
    weight_bytes = sum(tensor.nbytes for tensor in pipeline.state_dict().values())
    with tempfile.TemporaryDirectory() as directory:
        onnx_path = Path(directory, ONNX_FILE)
        program.save(onnx_path, external_data=weight_bytes > MAX_EMBEDDED_BYTES)
        _verify_onnx_output(onnx_path, pipeline)
        return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def list_requirements(task: Task) -> list[str]:
    """Return the packages that the example program imports."""
    requirements = ["onnxruntime", "numpy", "pillow"]
    if task.pixel_range:
        requirements += ["imagecodecs", "tifffile"]
    return requirements


def render_example_program(task: Task) -> str:
    """Return a program that preprocesses images as `sweep predict` does, and runs the ONNX file on them."""
    crop = task.crops["target"]
    return jinja2.Template(PROGRAM_TEMPLATE.read_text(), trim_blocks=True).render(
        **task.shape._asdict(),
        classes=task.classes,
        crop=crop,
        resampling=Image.Resampling[crop.resampling.upper()].name,
        pixel_range=task.pixel_range,
        min_white_level=MIN_WHITE_LEVEL,
        onnx_file=ONNX_FILE,
    )


def describe_preprocessing(task: Task) -> str:
    """Describe in prose how the ONNX file's input is prepared."""
    channels, height, width = task.shape
    crop = task.crops["target"]
    if crop.center_fraction:
        region = f"the largest center crop with the aspect ratio {width}:{height}"
        if crop.center_fraction < 1:
            region += f", and of that the central {crop.center_fraction:.1%} of each side"
    elif (crop.top, crop.bottom) != (0, 1):
        region = f"the rows from {crop.top:.1%} to {crop.bottom:.1%} of the height"
    else:
        region = "the whole image"
    color_mode = "grayscale" if channels == 1 else "RGB"
    sentences = [
        f"Take {region}, and resize it to {width} pixels wide and {height} high with a "
        f"{crop.resampling} filter.",
        f"The input `pixels` is uint8 {color_mode}, N×{height}×{width}×{channels}.",
        "Normalization and any ensemble are inside the model.",
    ]
    if task.pixel_range:
        sentences.insert(
            0, f"In images of more than 8 bits, first map the values from {task.pixel_range} to 0 to 255."
        )
    return " ".join(sentences)


def _verify_onnx_output(path: Path, pipeline: InferencePipeline) -> None:
    import onnxruntime  # It is slow to import, and `export --no-onnx` does not need it.

    channels, height, width = pipeline.task.shape
    pixels = np.random.default_rng(0).integers(256, size=(3, height, width, channels), dtype=np.uint8)
    (actual,) = onnxruntime.InferenceSession(path).run(None, {"pixels": pixels})
    with torch.no_grad():
        expected = pipeline(torch.from_numpy(pixels)).numpy()
    if not np.allclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE * pipeline.task.label_scale):
        difference = abs(actual - expected).max()
        raise RuntimeError(
            f"ONNX output differs from PyTorch by {difference:.3g} (relative tolerance {TOLERANCE})"
        )
