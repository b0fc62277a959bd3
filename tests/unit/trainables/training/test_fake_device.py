"""The accelerator code path, on a fake device. That cannot be unregistered, so it runs in a subprocess."""

import json
import subprocess
import sys

from tests.support.helpers import ROOT
from tests.support.trainers import PIXEL_METHODS, add_labels_and_motion, truncate_task

TASK_TYPE_NAMES = ("classification", "steering")
DEFAULT_MAX_KERNELS = 320
MAX_KERNELS = {"source-only": 71, "self-training": 340, "labelled-self-training": 500, "cyclic-gan": 680}
MAX_SYNCS = {"adabn": 4, "translation": 1}
"""A cumulative batch-norm average reads its batch count, and the threshold schedule reads a loss."""


def test_every_pixel_method_stays_within_kernel_and_sync_limits(tasks, tmp_path):
    task_jsons = [
        add_labels_and_motion(truncate_task(tasks[task_type], 24)).model_dump_json()
        for task_type in TASK_TYPE_NAMES
    ]
    command = [sys.executable, "-m", "tests.support.fake_device_jobs", tmp_path / "state.pt", *task_jsons]
    process = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert process.returncode == 0, process.stderr

    costs = json.loads(process.stdout)
    for task_type, name in PIXEL_METHODS:
        if task_type in TASK_TYPE_NAMES:
            cost = costs[f"{task_type} {name}"]
            assert 30 < cost["kernels"] <= MAX_KERNELS.get(name, DEFAULT_MAX_KERNELS), (task_type, name)
            assert cost["syncs"] <= MAX_SYNCS.get(name, 0), (task_type, name)
