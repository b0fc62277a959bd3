"""Synthetic data sets, and functions that run a study."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from analysis.results import Results
from analysis.run_store.filesystem import FileStore
from sweep.config.options import RunOptions
from sweep.config.prepare import prepare_run
from sweep.config.study import load_study
from sweep.driver import resume
from sweep.driver.session import open_driver
from sweep.engine.executor import InProcessExecutor

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "stored"
REAL_DATA = Path(os.environ.get("SWEEP_TEST_DATA", ROOT.parent / "shared" / "data"))
needs_real_data = pytest.mark.skipif(
    not REAL_DATA.is_dir(), reason="SWEEP_TEST_DATA names no directory of real images"
)
CLASSES = ("cat", "dog", "fox")
PROBES = ("linear-probe", "label-shift", "aligned-probe", "graph", "aligned-graph", "anchored-mixture")


def can_unshare():
    has_tools = shutil.which("unshare") and shutil.which("ip")
    return (
        has_tools
        and subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode == 0
    )


needs_namespaces = pytest.mark.skipif(not can_unshare(), reason="needs root, unshare and ip")


def generate_stripes(count, seed, side=16, classes=3, contrast=14):
    """Return noisy gray images and their labels. The position of a bright band determines the class."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    band = np.arange(side) * classes // side == labels[:, None]
    pixels = 90 + contrast * band[:, :, None] + random.normal(10 * seed, 45, (count, side, side))
    return pixels.clip(0, 255).astype(np.uint8), labels


def draw_noise(count):
    """Return tiny, distinct images."""
    return np.random.default_rng(0).integers(0, 256, (count, 4, 4), np.uint8)


def write_class_directories(root, count=60, seed=0, classes=CLASSES, flat=False, contrast=14):
    """Write stripes as PNG files, and return the class of each by its path under `root`."""
    class_by_path = {}
    images, labels = generate_stripes(count, seed, classes=len(classes), contrast=contrast)
    for index, (pixels, label) in enumerate(zip(images, labels, strict=True)):
        path = root / ("" if flat else classes[label]) / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
        class_by_path[path.relative_to(root).as_posix()] = classes[label]
    return class_by_path


def write_study(directory, settings=None, **sections):
    """Write a study of toy methods on stripes, with its data, and return its path."""
    directory.mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("toys.py"), directory)
    for seed, side in enumerate(("source", "target")):
        images, labels = generate_stripes(300, seed)
        np.savez(directory / f"{side}.npz", images=images, labels=labels)
    study = {
        "tasks": {"stripes": {"source": "source.npz", "target": "target.npz"}},
        "define": {"source-only": "toys:Baseline", "toy": "toys:Toy", "child": "toys:Child"},
        "budget": "smoke",
        "search": {"child.lr": {"low": 0.02, "high": 0.1}},
        "settings": {"steps": 16, "noise": 0.0, "child.lr": 0.02} | (settings or {}),
        "hypotheses": {"noise": {"claim": "Right labels help.", "vary": "child.noise", "levels": [1.0, 0.0]}},
    }
    (directory / "study.yaml").write_text(yaml.safe_dump(study | sections, sort_keys=False))
    return directory / "study.yaml"


def prepare_study(study, **options):
    with load_study(RunOptions(study=str(study), **options)) as loaded:
        return prepare_run(loaded)


class RecordingExecutor(InProcessExecutor):
    """Lists the method of each attempt."""

    def __init__(self):
        super().__init__(capture_output=True)
        self.methods = []

    def run(self, dispatcher, poll=lambda: None):
        dispatcher.callbacks = [*dispatcher.callbacks, self]
        super().run(dispatcher, poll)

    def on_evaluation(self, job, metrics, outputs):
        pass

    def on_attempt_end(self, job):
        self.methods.append(job.method)


def run_in_process(study, out, shares_gpus=False, before_training=None, **options):
    """Run a study without Ray or a report, with a checkpoint at every evaluation.

    Returns its `Results`, in which `trained` lists the method of each attempt.
    """
    store, executor = FileStore(out), RecordingExecutor()
    with load_study(RunOptions(study=str(study), out=str(out), **options)) as loaded:
        prepared = prepare_run(loaded)
        resume.check_run_directory(store, prepared)
        with open_driver(store, prepared) as driver:
            driver.dispatcher.shares_gpus = shares_gpus
            driver.dispatcher.checkpoint_interval = 0
            if before_training:
                before_training()
            executor.run(driver.dispatcher)
            driver.dispatcher.checkpoints.delete_orphans()
    results = Results(driver.run)
    results.trained = executor.methods
    return results


def build_command(*arguments):
    return [sys.executable, "-m", "sweep", *map(str, arguments)]


def run_subprocess(*arguments, status=0, **options):
    process = subprocess.run(
        build_command(*arguments), capture_output=True, text=True, timeout=400, **options
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process


def collect_job_results(results):
    """Return each job's status, metrics and outputs by key, without timings."""
    return {
        key: (
            record.status,
            [{name: value for name, value in row.items() if "seconds" not in name} for row in record.curve],
            {name: array.tobytes() for name, array in results.run.read_outputs(key).items()},
        )
        for key, record in results.run.records.items()
    }


def have_equal_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout} s"
        time.sleep(0.05)
