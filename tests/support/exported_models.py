"""Stored runs to export, and edits to a model's config."""

import copy
import json
import shutil

import numpy as np

from tests.support.helpers import STORED
from trainables.datasets.images import ImageArray
from trainables.deployment.model_config import CONFIG_FILE

PHOTOS = STORED / "format-2-labels"
TWO_TASKS = STORED / "format-2-two-tasks"
NOISE_IMAGES = ImageArray(np.random.default_rng(0).integers(0, 256, (2, 20, 20, 3), np.uint8))
DELETE = ...


def replace_field(fields, keys, value):
    """Return a copy of `fields` with `value` at the path `keys`, or without that field for DELETE."""
    fields = copy.deepcopy(fields)
    parent = fields
    for key in keys[:-1]:
        parent = parent[key]
    if value is DELETE:
        del parent[keys[-1]]
    else:
        parent[keys[-1]] = value
    return fields


def copy_with_edit(model_directory, destination, keys, value):
    """Copy a model to `destination`, with `replace_field` applied to its config."""
    shutil.copytree(model_directory, destination, dirs_exist_ok=True)
    fields = json.loads((model_directory / CONFIG_FILE).read_text())
    (destination / CONFIG_FILE).write_text(json.dumps(replace_field(fields, keys, value)))
    return destination
