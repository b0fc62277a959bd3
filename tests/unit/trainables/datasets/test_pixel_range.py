"""The pixel range of high bit depth images is inferred once per domain, for files and arrays alike."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.support.dataset_files import draw_seeded_noise, read_domain, read_pair, write_labelled_images
from trainables.datasets.images import ImageFiles
from trainables.task import Crop, Shape, Task

PIXELS = np.stack([draw_seeded_noise(index) for index in range(40)])
ENCODINGS = {
    "12 bits": ((PIXELS / 255 * 4095).round().astype(np.uint16), (0, 4095)),
    "16 bits": (PIXELS.astype(np.uint16) * 257, (0, 65535)),
    "floats from 0 to 255": (PIXELS.astype(np.float32), (0, 255)),
    "floats from 0 to 1": ((PIXELS / 255).astype(np.float32), (0, 1)),
    "floats from -1 to 1": ((PIXELS / 127.5 - 1).astype(np.float32), (-1, 1)),
}


def decode_all(images):
    return images.read(np.arange(len(images)), Shape(1, 8, 8), Crop())[..., 0].astype(int)


def write_images(directory, samples, file_format):
    directory.mkdir(exist_ok=True)
    if file_format == "npz":
        np.savez(directory / "images.npz", images=samples)
    else:
        for index, image in enumerate(samples):
            Image.fromarray(image).save(directory / f"{index}.{file_format}")
    return directory


@pytest.mark.parametrize("file_format", ["tif", "npz"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_bit_depth_decodes_to_same_pixels_despite_outliers(tmp_path, encoding, file_format):
    samples, expected_range = ENCODINGS[encoding]
    samples = samples.copy()
    samples[:, 0, 0] = samples[0] = 65535  # A hot pixel, and one saturated frame.
    samples[:, 0, 1] = np.nan if samples.dtype.kind == "f" else 0
    images = read_domain(write_images(tmp_path, samples, file_format)).images
    assert images.pixel_range == expected_range
    pixels = decode_all(images)
    assert np.array_equal(pixels[1:, 1:], PIXELS[1:, 1:])
    assert (pixels[:, 0, 0] == 255).all()


@pytest.mark.parametrize(
    "samples",
    [PIXELS / 250, PIXELS / 40 - 3, PIXELS + 30_000.0, PIXELS // 16 * 1.0, PIXELS // 128],
    ids=["overshoot", "standardized", "offset", "four bits", "binary mask"],
)
def test_nonstandard_values_span_black_to_white(tmp_path, samples):
    pixels = decode_all(read_domain(write_images(tmp_path, samples, "npz")).images)
    assert pixels.min() < 3
    assert pixels.max() == 255
    assert np.corrcoef(pixels.ravel(), samples.ravel())[0, 1] > 0.999


def test_12_bit_color_png_is_not_black(tmp_path):
    def encode_chunk(chunk_type, data):
        return (
            struct.pack(">I", len(data))
            + chunk_type
            + data
            + struct.pack(">I", zlib.crc32(chunk_type + data))
        )

    scanlines = b"".join(
        b"\0" + (row.repeat(3).astype(int) * 16).astype(">u2").tobytes() for row in PIXELS[0]
    )
    chunks = [
        encode_chunk(b"IHDR", struct.pack(">2I5B", 8, 8, 16, 2, 0, 0, 0)),
        encode_chunk(b"IDAT", zlib.compress(scanlines)),
        encode_chunk(b"IEND", b""),
    ]
    (tmp_path / "0.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    assert abs(decode_all(read_domain(tmp_path).images) - PIXELS[:1]).max() <= 16


def test_task_stores_target_range_for_new_images(tmp_path, run_cli):
    source = tmp_path / "source"
    write_labelled_images(source, "{c}/{i}.png", 21)
    target = write_images(tmp_path / "target", PIXELS.astype(np.uint16) * 16, "tif")
    task = Task(**read_pair(source, target).task.model_dump(mode="json"))
    dark_path = write_images(tmp_path / "new", PIXELS[:1].astype(np.uint16), "tif") / "0.tif"
    dark_images = ImageFiles(tmp_path, [dark_path])
    assert decode_all(dark_images).max() > 200
    assert decode_all(dark_images.with_pixel_range(task.pixel_range)).max() <= 16

    mean, _ = read_pair(source, f"{target},range=0:8190").task.pixel_moments["target"]
    assert mean == pytest.approx(0.25, abs=0.01)
    output = run_cli("inspect", "--source", source, "--target", target, "--out", tmp_path / "samples.png")
    assert "pixels: from 0 to 4095" in output
