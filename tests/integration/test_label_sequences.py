"""Model-based test: random sequences of commands and changes to the target never lose or move a label."""

import os
import random

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import analysis
from tests.support.labelled_runs import (
    TASK,
    LabelledRun,
    get_class,
    get_evaluation_labels,
    get_training_labels,
)

OPERATIONS = (
    "add_images",
    "remove_images",
    "rename_images",
    "shuffle_images",
    "suggest_images",
    "run_with_new_labels",
    "run_with_suggested_labels",
    "score_new_labels",
)
EXAMPLE_COUNT = int(os.environ.get("SWEEP_TEST_SEQUENCES", 3))
MIN_IMAGE_COUNT = 60


class ReferenceModel:
    """Applies each operation to a real run, and tracks each image's expected label, role and split."""

    def __init__(self, directory, seed):
        self.rng = random.Random(seed)
        self.numbers = list(range(80))
        self.removed_numbers = []
        self.next_number = 80
        self.name_pattern = "{index:03}.png"
        self.labels, self.roles, self.splits = {}, {}, {}
        self.pending_suggestion = None
        # With this `max_images`, the training split is subsampled from the first run on.
        self.run = LabelledRun(directory, self.numbers, max_images=40)
        self.run_and_check()

    def add_images(self):
        new_numbers = range(self.next_number, self.next_number + 15)
        self.next_number = new_numbers.stop
        self.numbers = [*new_numbers, *self.removed_numbers[:5], *self.numbers]
        del self.removed_numbers[:5]
        self._write_target()

    def remove_images(self):
        self.removed_numbers += self.rng.sample(self.numbers, min(10, len(self.numbers) - MIN_IMAGE_COUNT))
        self.numbers = [number for number in self.numbers if number not in self.removed_numbers]
        self._write_target()

    def rename_images(self):
        self.name_pattern = self.rng.choice(["{index:03}.png", "image-{number}.png", "{index}-b.bmp"])
        self._write_target()

    def shuffle_images(self):
        self.rng.shuffle(self.numbers)
        self._write_target()

    def suggest_images(self):
        self.run_and_check()
        table, training_paths, evaluation_paths = self.run.suggest(5, 1)
        numbers = self.run.read_numbers()
        for role, paths in (("training", training_paths), ("evaluation", evaluation_paths)):
            for path in paths:
                assert self.roles.setdefault(numbers[path], role) == role
        # The table is filled in now, and only read after later operations may have renamed its files.
        suggested_numbers = [numbers[path] for path in training_paths + evaluation_paths]
        self.pending_suggestion = self.run.fill_in_table(table), suggested_numbers

    def run_with_suggested_labels(self):
        if self.pending_suggestion:
            table, numbers = self.pending_suggestion
            self.pending_suggestion = None
            self.labels |= {number: get_class(number) for number in numbers}
            self.run_and_check(table)

    def run_with_new_labels(self):
        self.run_and_check(self._write_new_labels())

    def score_new_labels(self):
        self.run.score(self._write_new_labels())
        assert len(self.run.read_labels()) == len(self.labels)

    def run_and_check(self, table=None):
        assert self.run.run(table).is_complete
        numbers = self.run.read_numbers()
        splits = self.run.read_splits()
        for number, split in splits.items():
            assert self.splits.setdefault(number, split) == split
        assert self.labels.keys() & self.numbers <= splits.keys()
        self._check_stored_labels(numbers)
        self._check_used_labels(numbers)

    def _write_target(self):
        self.run.write_target(self.numbers, self.name_pattern)

    def _write_new_labels(self):
        """Write a table that lists every image, and gives four unlabelled ones a random class."""
        numbers = self.run.read_numbers()
        unlabelled_numbers = [number for number in numbers.values() if number not in self.labels]
        new_labels = {
            number: get_class(number, self.rng.randrange(3))
            for number in self.rng.sample(unlabelled_numbers, 4)
        }
        self.labels |= new_labels
        return self.run.write_table({path: new_labels.get(number) for path, number in numbers.items()})

    def _check_stored_labels(self, numbers):
        stored = self.run.read_labels()
        assert sorted(stored["label"]) == sorted(self.labels.values())
        present = stored[stored.index.isin(numbers)]
        expected = {number: label for number, label in self.labels.items() if number in self.numbers}
        assert {numbers[path]: label for path, label in present["label"].items()} == expected
        for path, role in present["role"].dropna().items():
            assert self.roles.setdefault(numbers[path], role) == role

    def _check_used_labels(self, numbers):
        results = analysis.load(self.run.location)
        classes = results.manifest.tasks[TASK].classes
        training_labels, evaluation_labels = get_training_labels(results), get_evaluation_labels(results)
        for path, class_index in [*training_labels.items(), *evaluation_labels.items()]:
            assert classes[int(class_index)] == self.labels[numbers[path]]
        assert all(self.roles[numbers[path]] == "training" for path in training_labels.index)
        assert training_labels.index.intersection(evaluation_labels.index).empty


@pytest.fixture(autouse=True)
def skip_reports(monkeypatch):
    monkeypatch.setattr("sweep.cli.commands.score.publish_results", lambda results: None)


@settings(
    max_examples=EXAMPLE_COUNT,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.permutations(OPERATIONS * 2), st.integers(0, 1000))
def test_labels_roles_and_splits_are_preserved(tmp_path_factory, operations, seed):
    model = ReferenceModel(tmp_path_factory.mktemp("sequence"), seed)
    for operation in operations:
        getattr(model, operation)()
    model.run_with_suggested_labels()
    model.run_and_check()
    assert len(model.labels) >= 16
