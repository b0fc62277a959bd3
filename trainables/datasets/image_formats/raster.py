"""An image's stored samples, and their conversion to 8-bit gray or RGB."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from search_spaces.errors import BadInput
from trainables.datasets.pixel_range import scale_to_uint8
from trainables.task import PixelRange

MIN_WHITE_LEVEL = 240
"""Content at least this bright in every channel is invisible on a white background."""
TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""The transposition that makes an image upright, by EXIF orientation."""


class BandOptions(NamedTuple):
    """The options `bands=` and `alpha=`."""

    bands: tuple[int, ...] = ()
    """One band for gray or three for RGB, counted from 1."""
    background: str = ""
    """The color behind transparent pixels."""


@dataclass(frozen=True)
class Raster:
    """The samples of an image whose depth or bands Pillow would not preserve."""

    samples: NDArray[Any]
    """Height × width × bands."""
    has_alpha: bool = False
    """Whether the last band is declared as opacity."""
    is_rgb: bool = False
    """Whether the first three bands are declared as red, green and blue."""
    is_premultiplied: bool = False
    is_white_zero: bool = False
    nodata: float | None = None
    """The declared marker of missing data."""
    orientation: int = 1
    """The EXIF orientation."""

    @property
    def band_count(self) -> int:
        return self.samples.shape[2]

    @property
    def is_multispectral(self) -> bool:
        """Whether it is unknown which bands to show."""
        return not self.is_rgb and self.band_count - self.has_alpha not in (1, 3)

    @property
    def opacity(self) -> NDArray[np.uint8]:
        """The last band, scaled to 0 to 255."""
        alpha = self.samples[..., -1]
        opaque = np.iinfo(alpha.dtype).max if alpha.dtype.kind in "iu" else 1
        return scale_to_uint8(alpha, PixelRange(0, opaque)) if alpha.dtype != np.uint8 else alpha

    def select_colors(self, bands: tuple[int, ...]) -> NDArray[Any]:
        """Return the gray band or the three color bands, with NaN for the no-data value above 8 bits.

        Raises:
            BadInput: If `bands` exceeds the image's bands, or is empty for a multispectral image.
        """
        if max(bands, default=0) > self.band_count:
            raise BadInput(f"bands= names band {max(bands)} of {self.band_count}")
        if bands:
            colors = self.samples[..., [band - 1 for band in bands]]
        elif self.is_multispectral:
            raise BadInput(f"{self.band_count} bands; choose one or three with bands=")
        else:
            colors = self.samples[..., : 3 if self.band_count >= 3 else 1]
        if self.nodata is None or colors.dtype == np.uint8:
            return colors
        # The tag holds the value as rounded text.
        tolerance = 1e-5 if colors.dtype.kind == "f" else 0
        return np.where(np.isclose(colors.astype(float), self.nodata, rtol=tolerance, atol=0), np.nan, colors)

    def render(self, pixel_range: PixelRange | None, options: BandOptions) -> Image.Image:
        """Return the upright image in 8-bit gray or RGB. Raises as `select_colors` does."""
        colors = self.select_colors(options.bands)
        pixels = colors if colors.dtype == np.uint8 else scale_to_uint8(colors, pixel_range)
        if self.is_white_zero:
            pixels = 255 - pixels
        if self.has_alpha and not options.bands:
            opacity = self.opacity[..., None]
            if self.is_premultiplied:
                pixels = (pixels * 255.0 / opacity.clip(1)).round().clip(0, 255).astype(np.uint8)
            pixels = np.concatenate([pixels, opacity], axis=2)
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        return apply_orientation(flatten_image(image, options.background), self.orientation)


def flatten_image(image: Image.Image, background: str = "") -> Image.Image:
    """Return `image` in 8-bit gray or RGB, with the color `background` behind transparent pixels.

    The default background is white, or black where all visible content is white.
    """
    if image.has_transparency_data:
        image = image.convert("RGBA")
        background = background or ("black" if _is_visibly_white(image) else "white")
        image = Image.alpha_composite(Image.new("RGBA", image.size, background), image)
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def apply_orientation(image: Image.Image, orientation: int) -> Image.Image:
    """Return `image` upright, given its EXIF `orientation`."""
    return image.transpose(TRANSPOSITIONS[orientation]) if orientation in TRANSPOSITIONS else image


def _is_visibly_white(image: Image.Image) -> bool:
    histogram = np.reshape(image.histogram(mask=image.getchannel("A")), (4, 256))[:3]
    return bool(histogram.any() and not histogram[:, :MIN_WHITE_LEVEL].any())
