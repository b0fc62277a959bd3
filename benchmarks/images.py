"""JPEG decoding and prediction, against torchvision's ImageFolder and a DataLoader with 2 workers."""

import io
import shutil
from functools import partial

import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from analysis.run_store.filesystem import FileStore
from benchmarks.timing import summarize_ratios, time_interleaved
from benchmarks.trainer_runner import train_checkpoint
from trainables.datasets.builtin.roads import load_roads
from trainables.datasets.cache import get_cache_directory
from trainables.datasets.decoding import decode_splits
from trainables.datasets.loading import open_domain
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings
from trainables.deployment.exported_model import Model, assemble_model
from trainables.deployment.model_config import serialize_model
from trainables.task import Crop, Shape

DECODED_IMAGE_COUNT = 20_000
PREDICTED_IMAGE_COUNT = 400
CLASS_COUNT = 10
INPUT_SIZE = 224
JPEG_WIDTH, JPEG_HEIGHT = 500, 375
"""The most common size in ImageNet."""


def measure(options):
    yield from measure_decoding(options.scratch / "decoded")
    yield from measure_prediction(options.scratch)


def measure_decoding(image_directory):
    write_jpegs(image_directory, DECODED_IMAGE_COUNT)
    contenders = {
        "first": partial(decode_with_sweep, image_directory, clear_cache=True),
        "second": partial(decode_with_sweep, image_directory, clear_cache=False),
        "torchvision": partial(decode_with_torchvision, image_directory),
    }
    times = time_interleaved(contenders, rounds=3, warmup_rounds=0)
    for name, target in (("first", 1.5), ("second", 20)):
        speedups = times["torchvision"] / times[name]
        yield summarize_ratios(f"{name} read of {DECODED_IMAGE_COUNT:,} JPEGs", speedups, target)


def measure_prediction(scratch):
    source, target = scratch / "source", scratch / "target"
    write_jpegs(source, PREDICTED_IMAGE_COUNT)
    write_jpegs(target, 40, first_scene=50)
    network = timm.create_model("resnet18").eval()
    model = export_model(network, source, target, scratch)
    contenders = {
        "sweep": lambda: model.predict(open_domain(str(source)).images),
        "torchvision": partial(predict_with_torchvision, source, network),
    }
    times = time_interleaved(contenders, rounds=3, warmup_rounds=0)
    yield summarize_ratios("predict with ResNet-18", times["torchvision"] / times["sweep"], target=1.3)


def write_jpegs(directory, count, first_scene=0, scene_count=50):
    """Write `count` JPEGs into class directories, cycling through `scene_count` rendered road scenes."""
    frames = load_roads("roads-dashcam").images
    rng = np.random.default_rng(0)
    jpegs = []
    for scene in range(first_scene, first_scene + scene_count):
        # Without noise, a rendered image decodes unrealistically fast.
        noise = rng.normal(0, 6, (JPEG_HEIGHT, JPEG_WIDTH, 3))
        pixels = np.asarray(frames.open(scene).resize((JPEG_WIDTH, JPEG_HEIGHT))) + noise
        buffer = io.BytesIO()
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(buffer, "jpeg", quality=90)
        jpegs.append(buffer.getvalue())
    for index in range(count):
        class_directory = directory / str(index % CLASS_COUNT)
        class_directory.mkdir(parents=True, exist_ok=True)
        (class_directory / f"{index}.jpg").write_bytes(jpegs[index % scene_count])


def export_model(network, source, target, scratch):
    """Return an exported model that has the ResNet-18 `network` as its frozen backbone."""
    weights = scratch / "resnet18.pt"
    torch.save(network.state_dict(), weights)
    settings = DataSettings(
        image_size=INPUT_SIZE, backbone="resnet18", weights=weights, frozen=True, views=0, max_images=20
    )
    task = prepare(open_domain(str(source)), open_domain(str(target)), settings).task
    backbone_weights = (get_cache_directory() / task.backbone.weights_filename).read_bytes()
    checkpoint = train_checkpoint(task, "source-only", {}, 1)
    files = serialize_model(*assemble_model(checkpoint, backbone_weights, None, {}, origin={}))
    FileStore(scratch / "model").write_all(files)
    return Model(scratch / "model", "cpu")


def decode_with_sweep(directory, clear_cache):
    if clear_cache:
        shutil.rmtree(get_cache_directory(), ignore_errors=True)
    images = open_domain(str(directory)).images
    decode_splits(images, {"all": np.arange(len(images))}, Shape(3, INPUT_SIZE, INPUT_SIZE), Crop(), "")


def decode_with_torchvision(directory):
    for _ in create_data_loader(directory, transforms.PILToTensor()):
        pass


@torch.no_grad()
def predict_with_torchvision(directory, network):
    normalize = transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    loader = create_data_loader(directory, transforms.ToTensor(), normalize)
    return [network(images).argmax(dim=1) for images, _ in loader]


def create_data_loader(directory, *extra_transforms):
    transform = transforms.Compose([transforms.Resize((INPUT_SIZE, INPUT_SIZE)), *extra_transforms])
    return DataLoader(datasets.ImageFolder(directory, transform), batch_size=64, num_workers=2)
