"""Apply the options `bands=` and `alpha=`, and reject images whose bands are ambiguous without them."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from PIL import Image

from search_spaces.errors import BadInput
from trainables.datasets.domain import Domain
from trainables.datasets.image_formats.raster import BandOptions, Raster
from trainables.datasets.images import EncodedImages, UnreadableImagesError
from trainables.datasets.pixel_range import sample_indices
from trainables.datasets.spec import AmbiguousDatasetError, DatasetSpec

SAMPLE_SIZE = 16
MIN_OPAQUE_FRACTION = 0.05
"""If a smaller fraction of the visible pixels is opaque, the alpha band may hold data such as infrared."""


def apply_band_options(domain: Domain, spec: DatasetSpec) -> Domain:
    """Return `domain` with the options `bands=` and `alpha=` applied to its images.

    Raises:
        AmbiguousDatasetError: If most sampled images are multispectral or have an ambiguous alpha band, and
            no option says how to read them.
        BadInput: If the options are given for images that are not encoded files.
    """
    bands = tuple(int(band) for band in spec["bands"].split(":") if band)
    options = BandOptions(bands, spec["alpha"])
    if not isinstance(domain.images, EncodedImages):
        if any(options):
            raise BadInput(f"bands= and alpha= apply to image files, and {domain.name} is {domain.format}")
        return domain
    notes = () if bands else _check_sample(domain.images, domain.name, options)
    return replace(domain, images=replace(domain.images, band_options=options), notes=domain.notes + notes)


def _check_sample(images: EncodedImages, name: str, options: BandOptions) -> tuple[str, ...]:
    """Return notes on the bands of a sample of `images`, or raise AmbiguousDatasetError."""
    indices = sample_indices(len(images), SAMPLE_SIZE)
    multispectral_band_counts, ambiguous_band_counts, notes = [], [], set()
    for index in indices:
        with suppress(UnreadableImagesError), images.open_stored(index) as stored:
            raster = stored if isinstance(stored, Raster) else _get_alpha_raster(stored)
            if raster is None:
                continue
            if raster.is_multispectral:
                multispectral_band_counts.append(raster.band_count)
            elif raster.has_alpha and _is_alpha_ambiguous(raster):
                ambiguous_band_counts.append(raster.band_count)
            elif not raster.has_alpha and raster.band_count > (3 if raster.is_rgb else 1):
                notes.add(f"bands 1 to 3 of {raster.band_count} are read as RGB; bands= selects others")
    if 2 * len(multispectral_band_counts) > len(indices):
        band_count = min(multispectral_band_counts)
        rgb_choice = {"bands=1:2:3": "with the numbers of red, green and blue"} if band_count >= 3 else {}
        raise AmbiguousDatasetError(
            f"the images of {name} have {band_count} bands, and a network takes one or three",
            rgb_choice | {"bands=1": "with the number of one band, for gray"},
        )
    if 2 * len(ambiguous_band_counts) > len(indices) and not options.background:
        band_count = min(ambiguous_band_counts)
        raise AmbiguousDatasetError(
            f"band {band_count} of the images of {name} is marked as alpha, but no pixel is opaque, or "
            "hardly any; it may hold infrared or depth",
            {
                "bands=1:2:3" if band_count == 4 else "bands=1": "to drop that band",
                "alpha=white": "if it is transparency",
            },
        )
    return tuple(sorted(notes))


def _get_alpha_raster(image: Image.Image) -> Raster | None:
    return Raster(np.asarray(image), has_alpha=True) if image.mode in ("LA", "RGBA") else None


def _is_alpha_ambiguous(raster: Raster) -> bool:
    opacity = raster.opacity
    visible_colors = raster.samples[..., :-1][opacity > 0] if opacity.any() else raster.samples[..., :-1]
    is_one_color = (visible_colors == visible_colors[:1]).all()
    if is_one_color:  # A drawing whose shape is entirely in the alpha band.
        return False
    return bool(np.count_nonzero(opacity == 255) <= MIN_OPAQUE_FRACTION * np.count_nonzero(opacity))
