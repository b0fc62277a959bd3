"""Rendered road scenes with known steering angles, in two styles.

A scene is a flat road whose center line has the lateral position `offset + heading z + curvature z² / 2` at a
distance of z meters. The label is the angle toward the center line at `LOOK_AHEAD_METERS`. Both styles sample
their scenes from one distribution, so the domains differ only in appearance.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from trainables.datasets.domain import Domain
from trainables.datasets.images import Images
from trainables.task import Crop, Shape

SCENE_COUNT = 6000
SCENE_STDS = (0.5, 0.07, 0.018)
"""The standard deviations of offset, heading and curvature."""
SPLIT_PATTERN = ("train",) * 8 + ("validate",) * 2 + ("test",) * 5
"""Scenes are independent samples, so this pattern repeats over them: 3,200, 800 and 2,000 frames."""
LOOK_AHEAD_METERS = 14.0
ROAD_HALF_WIDTH_METERS = 3.2
FOCAL_LENGTH = 1.2
"""In units of the frame's height, which is half its width."""
DEFAULT_HEIGHT = 80
MIN_HEIGHT = 40
"""Smaller frames are rendered at this height and downsampled, or the road markings would alias."""

Color = tuple[float, float, float]


class RoadStyle(NamedTuple):
    """The appearance of one domain."""

    seed: int
    camera_height: float
    """In meters."""
    horizon: float
    """Its distance from the top, as a fraction of the frame's height."""
    sky_color: Color
    roadside_color: Color
    road_color: Color
    marking_color: Color
    has_center_line: bool
    texture_amplitude: float
    tree_height: float
    """As a fraction of the frame's height."""
    night_probability: float
    noise_std: float


ROAD_STYLES = {
    "roads-game": RoadStyle(
        seed=1,
        camera_height=2.0,
        horizon=0.36,
        sky_color=(0.45, 0.68, 0.95),
        roadside_color=(0.30, 0.62, 0.22),
        road_color=(0.36, 0.36, 0.38),
        marking_color=(0.95, 0.85, 0.25),
        has_center_line=False,
        texture_amplitude=0.03,
        tree_height=0.06,
        night_probability=0.0,
        noise_std=0.0,
    ),
    "roads-dashcam": RoadStyle(
        seed=2,
        camera_height=1.5,
        horizon=0.42,
        sky_color=(0.66, 0.66, 0.68),
        roadside_color=(0.26, 0.24, 0.17),
        road_color=(0.42, 0.41, 0.40),
        marking_color=(0.85, 0.85, 0.85),
        has_center_line=True,
        texture_amplitude=0.12,
        tree_height=0.25,
        night_probability=0.3,
        noise_std=0.03,
    ),
}


def load_roads(name: str) -> Domain:
    """Return the domain of the style `name`, a key of ROAD_STYLES. Its frames are rendered on demand."""
    style = ROAD_STYLES[name]
    scenes = np.random.default_rng(style.seed).normal(0, SCENE_STDS, (SCENE_COUNT, 3))
    return Domain(
        name=name,
        format="rendered",
        label_type="numbers",
        images=RenderedRoads(style, scenes),
        labels=np.arctan(_compute_center_line(scenes.T, LOOK_AHEAD_METERS) / LOOK_AHEAD_METERS),
        predefined_splits=np.resize(SPLIT_PATTERN, SCENE_COUNT),
        road_crop=Crop(top=style.horizon),
        is_rendered=True,
    )


@dataclass(frozen=True)
class RenderedRoads(Images):
    """The frames of N×3 `scenes`. Each is a deterministic function of its style, index and size."""

    style: RoadStyle
    scenes: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.scenes)

    def compute_fingerprint(self) -> str:
        return repr(self.style)

    def open(self, index: int, size_hint: Shape | None = None) -> Image.Image:
        height = max(size_hint.height, MIN_HEIGHT) if size_hint else DEFAULT_HEIGHT
        generator = np.random.default_rng((self.style.seed, index))
        return Image.fromarray(_render_frame(self.style, self.scenes[index], height, generator))


def _compute_center_line(scene: NDArray[Any], distance: Any) -> NDArray[Any]:
    offset, heading, curvature = scene
    return offset + heading * distance + curvature * distance**2 / 2


def _render_frame(
    style: RoadStyle, scene: NDArray[Any], height: int, generator: np.random.Generator
) -> NDArray[np.uint8]:
    width = 2 * height
    is_night = generator.random() < style.night_probability
    brightness = generator.uniform(0.8, 1.15)
    phase = generator.uniform(0, 100)
    tree_frequencies = generator.uniform((2, 5, 11), (4, 9, 19))

    # Image coordinates: y is 0 at the horizon and increases downward, and x runs from -1 to 1.
    y = ((np.arange(height) + 0.5) / height - style.horizon)[:, None]
    x = (np.arange(width) + 0.5) / width * 2 - 1
    distance = FOCAL_LENGTH * style.camera_height / np.maximum(y, 0.01)
    lateral_offset = x * distance / FOCAL_LENGTH - _compute_center_line(scene, distance)
    ground = _render_ground(style, distance, lateral_offset, phase)

    tree_profile = np.sin(np.outer(x, tree_frequencies) + phase * tree_frequencies).mean(axis=1)
    is_tree = -y < style.tree_height * (0.5 + tree_profile / 2)
    background = np.where(is_tree[..., None], 0.7 * np.array(style.roadside_color), style.sky_color)
    frame = brightness * np.where((y > 0.02)[..., None], ground, background)
    if is_night:
        headlights = np.exp(-((distance / 22) ** 2) - 1.2 * x**2) * (y > 0)
        frame *= (0.15 + 0.75 * headlights)[..., None] * (1.0, 0.92, 0.75)
    if style.noise_std:
        frame += generator.normal(0, style.noise_std, (height, width, 1))
    return (frame.clip(0, 1) * 255).round().astype(np.uint8)


def _render_ground(
    style: RoadStyle, distance: NDArray[Any], lateral_offset: NDArray[Any], phase: float
) -> NDArray[Any]:
    """Return the color at each point of the ground plane, given in meters along and across the road."""
    is_road = abs(lateral_offset) < ROAD_HALF_WIDTH_METERS
    ground = np.where(is_road[..., None], style.road_color, style.roadside_color)
    is_marking = abs(abs(lateral_offset) - ROAD_HALF_WIDTH_METERS + 0.2) < 0.14
    if style.has_center_line:
        is_marking |= (abs(lateral_offset) < 0.08) & ((distance + phase) % 6 < 3)
    ground[is_marking] = style.marking_color
    patches = np.sin(1.7 * lateral_offset + phase) * np.sin(0.9 * distance + 2 * phase)
    texture = patches + np.sin(0.5 * distance + phase)
    return ground * (1 + style.texture_amplitude * texture[..., None])
