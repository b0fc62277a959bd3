"""Choose the decoder for a file, and name the cause where none can read it."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from search_spaces.errors import BadInput
from trainables.datasets.image_formats import tiff
from trainables.datasets.image_formats.raster import Raster
from trainables.datasets.spec import AmbiguousDatasetError

# Pillow's limit of 1 MB also applies to color profiles, which scanners and printers exceed.
PngImagePlugin.MAX_TEXT_CHUNK = 16 << 20

COMMON_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF")
"""Downloads often mix up these formats' suffixes, so they are read under any image suffix."""
RARE_FORMATS = {
    ".avif": "AVIF",
    ".jp2": "JPEG2000",
    ".tga": "TGA",
    **dict.fromkeys((".pbm", ".pgm", ".ppm", ".pnm"), "PPM"),
    **dict.fromkeys((".heic", ".heif"), "HEIF"),
}
"""These formats are read only under a matching suffix, to limit the decoders that a file can reach."""
SIGNATURE_SUFFIXES = {b"ftypavi": ".avif", b"ftyphei": ".heic", b"ftypmif1": ".heif", b"jP  \r\n": ".jp2"}
"""The suffix that the bytes at offset 4 imply."""


class MissingDecoderError(AmbiguousDatasetError):
    """An optional decoder is not installed. The file itself may be valid."""


@contextmanager
def open_image(file: BinaryIO, suffix: str) -> Iterator[Image.Image | Raster]:
    """Yield an 8-bit Pillow image that is not yet decoded, or the samples of a TIFF or deeper image.

    Args:
        file: The encoded image, at position 0.
        suffix: The file name's suffix, or "" for an image without a name.

    Raises:
        MissingDecoderError: For HEIC without pillow-heif.
        BadInput: If the content is not of a format that `suffix` allows.
    """
    header = file.read(64)
    file.seek(0)
    raster = tiff.read_tiff(file) if header.startswith(tiff.SIGNATURES) else None
    if raster:
        yield raster
        return
    try:
        image = Image.open(file, formats=_select_formats(suffix, header))
    except UnidentifiedImageError as error:
        raise BadInput(_describe_content(header)) from error
    with image:
        yield _read_high_bit_depth(image, file) or image


def get_orientation(image: Image.Image) -> int:
    """Decode `image` and return its EXIF orientation. Malformed EXIF data counts as upright."""
    image.load()  # Pillow applies a TIFF's orientation here, and removes the tag.
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, OSError, struct.error):
        return 1


def _select_formats(suffix: str, header: bytes) -> tuple[str, ...]:
    if not suffix:
        return (*COMMON_FORMATS, "AVIF", "JPEG2000", "PPM")
    rare_format = RARE_FORMATS.get(suffix.lower())
    if rare_format != "HEIF":
        return (*COMMON_FORMATS, rare_format) if rare_format else COMMON_FORMATS
    if header[4:8] != b"ftyp":
        return COMMON_FORMATS
    try:
        _register_heif()
    except ImportError as error:
        raise MissingDecoderError(
            "HEIC images need the extra `heif`; run `pip install pillow-heif`",
            {f"skip=*{suffix}": "to skip them"},
        ) from error
    return ("HEIF",)


@cache
def _register_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


def _read_high_bit_depth(image: Image.Image, file: BinaryIO) -> Raster | None:
    if image.mode.startswith(("I", "F")):
        return Raster(np.atleast_3d(np.asarray(image)), orientation=get_orientation(image))
    if isinstance(image, PngImagePlugin.PngImageFile) and ";16" in str(image.tile[0].args):
        orientation = get_orientation(image)
        file.seek(0)
        samples = imagecodecs.png_decode(file.read())  # Pillow keeps only the upper byte of 16-bit color.
        return Raster(samples, has_alpha=samples.shape[2] in (2, 4), orientation=orientation)
    return None


def _describe_content(header: bytes) -> str:
    if not header:
        return "the file is empty"
    for signature, suffix in SIGNATURE_SUFFIXES.items():
        if header[4:].startswith(signature):
            return f"the content is that of a {suffix} file, and is corrupt or needs that suffix"
    if header.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer; run `git lfs pull`"
    if header.lstrip().startswith(b"<"):
        return "the content is HTML or XML, probably from a failed download"
    return "the header is corrupt or of no supported image format"
