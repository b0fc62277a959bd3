"""TIFF's sample layouts: any depth and number of bands, planar or interleaved, with a no-data value."""

import logging
import math
from typing import BinaryIO

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from search_spaces.errors import BadInput
from trainables.datasets.image_formats.raster import Raster

# tifffile logs malformed tags that do not affect the pixels, without the file's name.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PILLOW_COMPRESSIONS = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.OJPEG)
NODATA_TAG = 42113
MAX_BYTES = 2 << 30


def read_tiff(file: BinaryIO) -> Raster | None:
    """Decode the first page, or return None for one that Pillow converts.

    Those are palette, CMYK, YCbCr and bilevel pages, and 8-bit gray or RGB without further bands.

    Raises:
        BadInput: If the page is too large, has no pixels or holds complex numbers.
    """
    with tifffile.TiffFile(file) as tiff:
        if not tiff.pages:
            raise BadInput("the TIFF file is truncated or has no pages")
        page = tiff.pages.first
        is_gray_or_rgb = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
        color_count = 3 if page.photometric == PHOTOMETRIC.RGB else 1
        is_supported_by_pillow = (
            page.dtype == np.uint8
            and page.samplesperpixel == color_count
            and page.compression in PILLOW_COMPRESSIONS
        )
        if not is_gray_or_rgb or is_supported_by_pillow or np.min(page.bitspersample) < 8:
            return None
        max_pixels = 2 * (Image.MAX_IMAGE_PIXELS or math.inf)
        if page.imagewidth * page.imagelength > max_pixels or page.nbytes > MAX_BYTES:
            raise BadInput(f"more than {max_pixels / 1e6:.0f} megapixels or {MAX_BYTES >> 30} GB")
        if page.dtype is None or page.dtype.kind not in "iuf" or not page.size:
            raise BadInput(f"unsupported TIFF samples of type {page.dtype} and shape {page.shape}")
        # Bands are either planes or interleaved, so one of the two band axes has length 1.
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
        last_band_type = page.extrasamples[-1] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
        nodata = page.tags.valueof(NODATA_TAG)
        return Raster(
            samples,
            has_alpha=last_band_type != EXTRASAMPLE.UNSPECIFIED and samples.shape[2] in (2, 4),
            is_rgb=page.photometric == PHOTOMETRIC.RGB,
            is_premultiplied=last_band_type == EXTRASAMPLE.ASSOCALPHA,
            is_white_zero=page.photometric == PHOTOMETRIC.MINISWHITE,
            nodata=float(str(nodata).replace(",", ".")) if nodata else None,
            orientation=page.tags.valueof("Orientation", 1),
        )
