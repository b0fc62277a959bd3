"""A run on a directory of small images, whose files a test can change between commands.

Tests identify an image by its number, which is its index in `PIXELS` and is independent of its file name.
"""

import contextlib
import io
import shutil
from functools import cache

import numpy as np
import pandas as pd
from PIL import Image

import analysis
from analysis.report.model_description import describe_model
from sweep.cli.commands.labels import write_labels
from sweep.cli.commands.score import score_run
from sweep.cli.commands.suggest import suggest_images
from tests.support import point_clouds
from tests.support.helpers import CLASSES, generate_stripes, run_in_process, write_class_directories

TASK = "source-to-target"
SETTINGS = point_clouds.SETTINGS | {"source-only.steps": 10, "evaluations": 1}
PIXELS, CLASS_INDICES = generate_stripes(600, 1, contrast=120)
NUMBERS_BY_PIXELS = {pixels.tobytes(): number for number, pixels in enumerate(PIXELS)}


def get_class(number, offset=0):
    """Return the true class of an image, or with a nonzero `offset` a wrong one."""
    return CLASSES[(CLASS_INDICES[number] + offset) % len(CLASSES)]


@cache
def encode_image(number, suffix):
    buffer = io.BytesIO()
    Image.fromarray(PIXELS[number]).save(buffer, suffix.removeprefix("."))
    return buffer.getvalue()


@cache
def decode_number(content):
    return NUMBERS_BY_PIXELS[np.asarray(Image.open(io.BytesIO(content)).convert("L")).tobytes()]


class LabelledRun:
    """Writes a source and a target under `directory`, and runs commands on them in this process."""

    def __init__(self, directory, numbers=range(100), **settings):
        self.directory = directory
        self.settings = SETTINGS | settings
        self.target_directory = directory / "target"
        self.location = directory / "run"
        self._table_count = 0
        write_class_directories(directory / "source", 60, 0, contrast=120)
        self.write_target(numbers)

    def write_target(self, numbers, name_pattern="{index:03}.png"):
        """Replace the target's files by the images `numbers`, indexed in that order."""
        shutil.rmtree(self.target_directory, ignore_errors=True)
        self.target_directory.mkdir()
        for index, number in enumerate(numbers):
            name = name_pattern.format(index=index, number=number)
            path = self.target_directory / name
            path.write_bytes(encode_image(number, path.suffix))

    def read_numbers(self):
        """Return the image number of each target file, by file name."""
        return {
            path.name: decode_number(path.read_bytes()) for path in sorted(self.target_directory.iterdir())
        }

    def write_table(self, labels_by_path, name=None):
        path = self.directory / (name or self._create_table_name())
        pd.Series(labels_by_path, dtype=object).to_csv(path, index_label="path", header=["label"])
        return path

    def fill_in_table(self, table):
        """Give each row of `table` its true label."""
        numbers = self.read_numbers()
        labels = {path: get_class(numbers[path]) for path in pd.read_csv(table)["path"]}
        return self.write_table(labels, table.name)

    def run(self, labels=None, **options):
        return run_in_process(
            "methods",
            self.location,
            source=self.directory / "source",
            target=self.target_directory,
            only=["source-only"],
            seeds=2,
            set=self.settings,
            labels=labels,
            **options,
        )

    def suggest(self, training_count, evaluation_count):
        """Return the suggested table, its paths for training, and its paths for evaluation."""
        table = self.directory / self._create_table_name()
        suggest_images(str(self.location), training_count, evaluation_count, table, None)
        paths = pd.read_csv(table)["path"].tolist()
        return table, paths[:training_count], paths[training_count:]

    def score(self, table):
        score_run(str(self.location), table, None)

    def export_labels(self, name="stored.csv"):
        """Return the file that `sweep labels` writes."""
        with contextlib.redirect_stdout(io.StringIO()):
            write_labels(str(self.location), self.directory / name, None)
        return self.directory / name

    def read_labels(self):
        return pd.read_csv(self.export_labels(), index_col="path")

    def read_splits(self):
        """Return the split of each image that the run uses, by image number."""
        results = analysis.load(self.location)
        numbers = self.read_numbers()
        key = results.run.plan.methods[TASK]["source-only"][0]
        return {
            numbers[path]: split
            for split in ("target_test", "target_validate", "target_train")
            for path in results.predictions(key, split).index
        }

    def _create_table_name(self):
        self._table_count += 1
        return f"table-{self._table_count}.csv"


def get_evaluation_labels(results):
    """Return the encoded labels that score the run's models, by path."""
    evaluation_set = results.evaluators[TASK].evaluation_set
    paths = results.run.get_labels(TASK)["names"]
    return pd.Series(evaluation_set.labels, paths[evaluation_set.indices])


def get_training_labels(results):
    """Return the encoded labels that the semi-supervised method trained on, by path."""
    paths = results.run.get_labels(TASK)["names"]
    return pd.Series(results.evaluators[TASK].training_labels.values, paths).dropna()


def get_model_description(results):
    """Return the report's text about the recommended model."""
    return " ".join(describe_model(results.assessments[TASK]))
