"""Steering's augmentation and collapse detection."""

import numpy as np
import torch

from trainables.task_types import TASK_TYPES, augmentations


def test_augmented_angle_follows_road_position(tasks):
    torch.manual_seed(0)
    frames = torch.zeros(200, 3, 16, 65)
    frames[..., 31:34] = 1
    frames, angles = TASK_TYPES["steering"].augment(tasks["steering"], frames, torch.zeros(200), 1.0)
    top_rows = frames[:, 0, 0]
    road = top_rows - top_rows.min(dim=1, keepdim=True).values
    road_positions = (road * torch.linspace(-1, 1, 65)).sum(dim=1) / road.sum(dim=1)
    assert np.corrcoef(road_positions, angles)[0, 1] > 0.99


def test_flip_negates_angles_of_flipped_frames_only():
    torch.manual_seed(0)
    ramps = torch.linspace(0, 1, 8).expand(50, 3, 4, 8)
    frames, angles = augmentations.random_flip(ramps, torch.ones(50))
    is_flipped = frames[:, 0, 0, 0] == 1
    assert 0 < is_flipped.sum() < 50
    assert torch.equal(is_flipped, angles == -1)


def test_only_constant_angles_count_as_collapsed():
    angles = torch.linspace(0, 6, 200).sin()
    assert TASK_TYPES["steering"].is_constant(torch.full((200,), 0.3), angles)
    assert not TASK_TYPES["steering"].is_constant(angles, angles)
