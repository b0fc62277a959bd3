"""Sample layouts, transparency, EXIF data and corrupt files, checked against the pixels that were written."""

import io
import struct
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from search_spaces.errors import BadInput
from tests.support.dataset_files import get_suggested_specs, read_domain
from trainables.datasets.image_formats import decoders
from trainables.datasets.images import UnreadableImagesError
from trainables.task import Crop, Shape

RGB = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
GRAY = RGB[..., 0]
RGB_12_BIT = np.round(RGB / 255 * 4095).astype(np.uint16)


def read_pixels(path, options=""):
    return np.asarray(read_domain(path, options).images.open(0))


def write_tiff(directory, samples, **options):
    tifffile.imwrite(directory / "0.tif", samples, **options)
    return directory


LAYOUTS = {
    "float RGB": (RGB / np.float32(255), {"photometric": "rgb"}, RGB),
    "12-bit RGB": (RGB_12_BIT, {"photometric": "rgb", "compression": "lzw"}, RGB),
    "planar": (np.moveaxis(RGB_12_BIT, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}, RGB),
    "8-bit planar": (np.moveaxis(RGB, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}, RGB),
    "unmarked bands": (RGB_12_BIT, {"photometric": "minisblack", "planarconfig": "contig"}, RGB),
    "8-bit unmarked bands": (RGB, {"photometric": "minisblack", "planarconfig": "contig"}, RGB),
    "fourth band": (RGB[..., [0, 1, 2, 0]], {"photometric": "rgb", "extrasamples": ["unspecified"]}, RGB),
    "8-bit white is zero": (255 - GRAY, {"photometric": "miniswhite"}, GRAY),
    "16-bit white is zero": (65535 - GRAY.astype(np.uint16) * 257, {"photometric": "miniswhite"}, GRAY),
    "float white is zero": (1 - GRAY / 255, {"photometric": "miniswhite"}, GRAY),
    "tiled big-endian": (RGB_12_BIT, {"tile": (16, 16), "byteorder": ">", "bigtiff": True}, RGB),
    "zstd": (GRAY, {"compression": "zstd"}, GRAY),
    "rotated": (np.rot90(RGB_12_BIT), {"extratags": [(274, "H", 1, 6)]}, RGB),
    "8-bit rotated": (np.rot90(RGB), {"extratags": [(274, "H", 1, 6)]}, RGB),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tiff_layout_decodes_to_written_pixels(tmp_path, layout):
    samples, options, expected = LAYOUTS[layout]
    assert np.array_equal(read_pixels(write_tiff(tmp_path, samples, **options)), expected)


@pytest.mark.parametrize(
    ("dtype", "white", "nodata", "tag"),
    [
        (np.float32, 1, -9999, "-9999"),
        (np.float32, 1, -5, "-5"),
        (np.float32, 1, np.nan, "nan"),
        (np.float32, 1, np.finfo(np.float32).min, "-3.40282e+38"),
        (np.uint16, 4095, 60000, "60000"),
        (np.float32, 1, -9999, None),
        (np.float32, 1, 9.96921e36, None),
        (np.int16, 4095, -32768, None),
    ],
)
def test_nodata_is_excluded_from_pixel_range(tmp_path, dtype, white, nodata, tag):
    samples = (GRAY / 255 * white).astype(dtype)
    samples[:3] = nodata
    images = read_domain(
        write_tiff(tmp_path, samples, extratags=[(42113, "s", 0, tag)] if tag else [])
    ).images
    assert images.pixel_range == (0, white)
    assert np.array_equal(np.asarray(images.open(0))[3:], GRAY[3:])


def test_multispectral_images_need_bands(tmp_path):
    samples = np.zeros((12, 16, 13), np.uint16)
    samples[..., [3, 2, 1]] = RGB_12_BIT
    write_tiff(tmp_path, samples, photometric="minisblack", planarconfig="contig")
    assert "bands=1:2:3" in get_suggested_specs("have 13 bands", read_domain, tmp_path)
    assert np.array_equal(read_pixels(tmp_path, "bands=4:3:2"), RGB)
    assert np.array_equal(read_pixels(tmp_path, "bands=4"), GRAY)
    assert len({read_domain(tmp_path, f"bands={band}").images.compute_fingerprint() for band in (3, 4)}) == 2
    with pytest.raises(BadInput, match="band 14 of 13"):
        read_pixels(tmp_path, "bands=14")


@pytest.mark.parametrize("suffix", ["tif", "png"])
@pytest.mark.parametrize("fourth_band", [GRAY // 2, GRAY, 0 * GRAY], ids=["dim", "saturating", "zero"])
def test_alpha_band_without_opaque_pixels_requires_an_option(tmp_path, suffix, fourth_band):
    Image.fromarray(np.dstack([RGB, fourth_band])).save(tmp_path / f"0.{suffix}")
    suggested_specs = get_suggested_specs("no pixel is opaque", read_domain, tmp_path)
    assert np.array_equal(read_pixels(suggested_specs["bands=1:2:3"]), RGB)
    opacity = fourth_band[..., None] / 255
    assert read_pixels(suggested_specs["alpha=white"]) == pytest.approx(
        RGB * opacity + 255 * (1 - opacity), abs=1
    )


def test_premultiplied_alpha_is_composited_once(tmp_path):
    samples = np.full((4, 4, 4), (200, 0, 0, 255), np.uint8)
    samples[0] = (100, 0, 0, 128)
    pixels = read_pixels(write_tiff(tmp_path, samples, photometric="rgb", extrasamples=["assocalpha"]))
    assert pixels[0, 0] == pytest.approx([227, 127, 127], abs=1)


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
@pytest.mark.parametrize(("stroke", "background"), [(255, 0), (250, 0), (0, 255)])
def test_strokes_on_transparency_stay_visible(tmp_path, mode, stroke, background):
    mask = GRAY > 127
    samples = np.dstack([np.full(mask.shape, stroke), 255 * mask]).astype(np.uint8)
    Image.fromarray(samples).convert(mode).save(tmp_path / "0.png")
    assert np.array_equal(read_pixels(tmp_path)[..., 0], np.where(mask, stroke, background))


@pytest.mark.parametrize("with_alpha", [False, True])
def test_16_bit_color_png_keeps_its_precision(tmp_path, with_alpha):
    samples = np.dstack([RGB_12_BIT, np.full(GRAY.shape, 65535, np.uint16)]) if with_alpha else RGB_12_BIT
    (tmp_path / "0.png").write_bytes(imagecodecs.png_encode(samples))
    assert np.array_equal(read_pixels(tmp_path), RGB)


def test_large_color_profile_is_read(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "0.png", icc_profile=bytes(2_000_000))
    assert np.array_equal(read_pixels(tmp_path), RGB)


def test_exif_with_a_mistyped_tag_or_corrupt_header_is_read(tmp_path):
    entries = struct.pack("<HHII", 274, 3, 1, 6) + struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "0.png", exif=exif)
    assert np.array_equal(read_pixels(tmp_path), RGB)
    Image.fromarray(RGB).save(tmp_path / "0.png", exif=b"Exif\0\0not a TIFF header")
    assert np.array_equal(read_pixels(tmp_path), RGB)


def encode_image(image_format):
    buffer = io.BytesIO()
    Image.fromarray(RGB).save(buffer, image_format)
    return buffer.getvalue()


def test_each_unreadable_image_is_named_with_its_cause(tmp_path):
    files = {
        "a.jpg": (encode_image("JPEG")[:-20], "truncated"),
        "b.jpg": (b"", "empty"),
        "c.jpg": (b"<!DOCTYPE html>", "HTML"),
        "d.jpg": (encode_image("JPEG2000"), r"\.jp2 file"),
        "e.jpg": (encode_image("PCX"), "no supported image format"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "f.jpg").write_bytes(encode_image("PNG"))
    with pytest.raises(UnreadableImagesError) as raised:
        read_domain(tmp_path).images.read(np.arange(6), Shape(3, 8, 8), Crop())
    assert [path.name for path in raised.value.paths] == list(files)
    for name, (_, cause) in files.items():
        assert raised.match(rf"{name} \([^)]*{cause}")


def test_corrupt_tiff_is_read_or_reported_as_unreadable(tmp_path):
    content = (write_tiff(tmp_path, RGB_12_BIT, compression="zlib") / "0.tif").read_bytes()
    images, failure_count = read_domain(tmp_path, "range=0:4095").images, 0
    for offset in range(4, 220):
        (tmp_path / "0.tif").write_bytes(content[:offset] + b"\x07" + content[offset + 1 :])
        try:
            images.read(np.arange(1), Shape(3, 8, 8), Crop())
        except UnreadableImagesError:
            failure_count += 1
    assert failure_count > 10


def test_heic_requires_matching_suffix_and_pillow_heif(tmp_path, monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    pillow_heif.from_pillow(Image.new("RGB", (16, 16), (200, 30, 30))).save(tmp_path / "0.HEIC")
    assert read_pixels(tmp_path)[4, 4] == pytest.approx([200, 30, 30], abs=8)
    (tmp_path / "1.jpg").write_bytes((tmp_path / "0.HEIC").read_bytes())
    with pytest.raises(UnreadableImagesError, match=r"\.heic file"):
        read_pixels(tmp_path / "1.jpg")
    decoders._register_heif.cache_clear()
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    suggested_specs = get_suggested_specs("pip install pillow-heif", read_domain, tmp_path)
    assert len(read_domain(suggested_specs["skip=*.HEIC"])) == 1
