"""The ONNX file and the model card's program give the same results as `sweep predict`."""

import re
import shutil
import subprocess
import sys

import imagecodecs
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import safetensors.torch
import tifffile
import timm
import torch
from PIL import Image

from tests.support.exported_models import TWO_TASKS
from tests.support.helpers import run_in_process, write_class_directories
from trainables.datasets.images import ImageFiles
from trainables.datasets.loading import open_domain
from trainables.deployment import onnx_export
from trainables.deployment.exported_model import Model
from trainables.deployment.onnx_export import ONNX_DATA_FILE, ONNX_FILE
from trainables.task import Crop, PixelRange, Shape

BLOCK_OTHER_LIBRARIES = (
    "import sys; sys.modules.update(torch=None, trainables=None, scipy=None, pandas=None)\n"
)


def write_sample_images(domain_name, directory):
    images = open_domain(domain_name).images
    directory.mkdir()
    for index in range(min(40, len(images))):
        images.open(index).save(directory / f"{index}.png")
    return directory


def assert_card_program_matches_predict(run_cli, model_directory, image_directory):
    predictions_path = model_directory.with_name("predictions.csv")
    run_cli("predict", model_directory, image_directory, "--out", predictions_path)
    expected = pd.read_csv(predictions_path)
    assert expected["prediction"].nunique() > 2

    (program,) = re.findall(r"```python\n(.*)```", (model_directory / "README.md").read_text(), re.DOTALL)
    command = [sys.executable, "-c", BLOCK_OTHER_LIBRARIES + program, *expected["path"]]
    output = subprocess.run(command, cwd=model_directory, capture_output=True, text=True, check=True).stdout
    actual = pd.DataFrame([line.split("\t") for line in output.splitlines()])
    if "confidence" in expected:
        assert actual[1].equals(expected["prediction"].astype(str))
        assert np.allclose(actual[2].astype(float), expected["confidence"], atol=1e-4)
    else:
        assert np.allclose(actual[1].astype(float), expected["prediction"], atol=1e-4)
    assert b"site-packages" not in (model_directory / ONNX_FILE).read_bytes()


def test_frozen_transformer_on_jpeg_photos(run_cli, tmp_path):
    torch.manual_seed(0)
    weights_path = tmp_path / "vit.safetensors"
    safetensors.torch.save_file(
        timm.create_model("test_vit", num_classes=0, img_size=32).state_dict(), weights_path
    )
    domains = {side: tmp_path / side for side in ("source", "target")}
    for seed, directory in enumerate(domains.values()):
        for name in write_class_directories(directory, 60, seed, contrast=120):
            path = directory / name
            Image.open(path).resize((150, 210)).convert("RGB").save(path.with_suffix(".jpg"))
            path.unlink()
    settings = {
        "backbone": "test_vit",
        "weights": str(weights_path),
        "image_size": 32,
        "steps": 5,
        "evaluations": 1,
    }
    run_in_process(
        "methods",
        tmp_path / "run",
        **domains,
        only=["aligned-probe"],
        budget="smoke",
        seeds=2,
        trials=0,
        set=settings,
    )
    run_cli("export", tmp_path / "run", "--method", "aligned-probe", "--out", tmp_path / "model")
    assert_card_program_matches_predict(run_cli, tmp_path / "model", domains["target"])


def test_steering_regressor(run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr("trainables.datasets.builtin.roads.SCENE_COUNT", 10)
    run_directory = shutil.copytree(TWO_TASKS / "run", tmp_path / "run")
    run_cli(
        "export", run_directory, "--task", "roads", "--method", "source-only", "--out", tmp_path / "model"
    )
    image_directory = write_sample_images("roads-dashcam", tmp_path / "images")
    assert_card_program_matches_predict(run_cli, tmp_path / "model", image_directory)


def test_digit_classifier_with_external_weights(run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_export, "MAX_EMBEDDED_BYTES", 1000)
    run_directory = shutil.copytree(TWO_TASKS / "run", tmp_path / "run")
    model_directory = tmp_path / "model"
    export_arguments = [
        "export",
        run_directory,
        "--task",
        "digits",
        "--method",
        "source-only",
        "--out",
        model_directory,
    ]
    run_cli(*export_arguments)
    assert (model_directory / ONNX_DATA_FILE).stat().st_size > 1000
    assert_card_program_matches_predict(
        run_cli, model_directory, write_sample_images("optdigits", tmp_path / "images")
    )

    pipeline = Model(model_directory, "cpu").pipeline
    channels, height, width = pipeline.task.shape
    pixels = np.random.default_rng(0).integers(0, 256, (5, height, width, channels), np.uint8)
    (outputs,) = onnxruntime.InferenceSession(model_directory / ONNX_FILE).run(None, {"pixels": pixels})
    assert np.allclose(outputs, pipeline(torch.from_numpy(pixels)).detach(), atol=1e-5)

    run_cli(*export_arguments, "--no-onnx")
    assert not (model_directory / ONNX_DATA_FILE).exists()


@pytest.fixture
def load_pixel_reader(monkeypatch):
    """Return a function that runs a task's example program without a model, and returns its `read_pixels`."""
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda path: None)
    monkeypatch.setattr(sys, "argv", ["program"])
    task = Model(TWO_TASKS / "roads-model", "cpu").task

    def load_pixel_reader(pixel_range=None, **input_fields):
        changed_task = task.with_input_fields(**input_fields).model_copy(update={"pixel_range": pixel_range})
        namespace = {}
        exec(onnx_export.render_example_program(changed_task), namespace)
        return namespace["read_pixels"]

    return load_pixel_reader


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    """12-bit images in every layout that the example program supports, and two 8-bit images."""
    directory = tmp_path_factory.mktemp("images")
    generator = np.random.default_rng(0)
    rgb = generator.integers(0, 4096, (20, 30, 3), np.uint16)
    rgba = np.dstack([rgb, generator.integers(0, 65536, (20, 30), np.uint16)])
    for name, samples in {"rgb": rgb, "rgba": rgba, "gray": rgb[..., 0], "gray-alpha": rgba[..., 2:]}.items():
        (directory / f"{name}.png").write_bytes(imagecodecs.png_encode(np.ascontiguousarray(samples)))
    tifffile.imwrite(directory / "rgba.tif", rgba, photometric="rgb", extrasamples=["unassalpha"])
    tifffile.imwrite(
        directory / "planar.tif", rgb.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    )
    tifffile.imwrite(directory / "inverted.tif", rgb[..., 0], photometric="miniswhite")
    tifffile.imwrite(directory / "rotated.tif", rgb, photometric="rgb", extratags=[(274, "H", 1, 6)])
    floats = np.where(rgb[..., 0] < 500, 9999, rgb[..., 0]).astype(np.float32)
    tifffile.imwrite(directory / "nodata.tif", floats, extratags=[(42113, "s", 0, "9999")])
    Image.fromarray((rgb // 16).astype(np.uint8)).save(directory / "8-bit.jpg")
    Image.fromarray((rgba | [65535, 65535, 65535, 0]).astype(np.uint8)).save(directory / "white-logo.png")
    return directory


@pytest.mark.parametrize(
    "crop", [Crop(resampling="bicubic"), Crop(center_fraction=0.9), Crop(0.3, 0.8)], ids=str
)
def test_card_program_reads_same_pixels_as_predict(load_pixel_reader, image_directory, crop):
    shape, pixel_range = Shape(3, 8, 12), PixelRange(0, 4095)
    read_pixels = load_pixel_reader(shape=shape, pixel_range=pixel_range, crops={"target": crop})
    paths = sorted(image_directory.iterdir())
    images = ImageFiles(image_directory, paths).with_pixel_range(pixel_range)
    for path, expected in zip(paths, images.read(np.arange(len(paths)), shape, crop), strict=True):
        assert np.array_equal(read_pixels(str(path)), expected), path.name
    assert read_pixels(str(image_directory / "rgb.png")).mean() == pytest.approx(127, abs=10)


def test_card_program_of_8_bit_model_refuses_high_bit_depth(load_pixel_reader, image_directory):
    with pytest.raises(SystemExit, match="more than 8 bits"):
        load_pixel_reader()(str(image_directory / "rgb.png"))
