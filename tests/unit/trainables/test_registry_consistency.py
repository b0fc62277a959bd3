"""The registry agrees with what the method classes declare and what evaluation computes."""

import pytest

from tests.support.trainers import build_trainer, train_to_completion
from trainables.method import load_method_class
from trainables.registry import METHODS, get_score_names
from trainables.task_types import TASK_TYPES


@pytest.mark.parametrize("task_type", TASK_TYPES)
def test_registry_lists_methods_that_declare_task_type(task_type):
    all_paths = {path for paths in METHODS.values() for path in paths.values()}
    expected = {path for path in all_paths if task_type in load_method_class(path).problems}
    assert set(METHODS[task_type].values()) == expected


@pytest.mark.parametrize("task_type", TASK_TYPES)
def test_registry_lists_scores_that_evaluation_computes(tasks, task_type):
    metrics = train_to_completion(build_trainer(tasks[task_type], "source-only")).evaluation.metrics
    assert set(metrics) - {"source-mse"} == set(get_score_names(task_type, has_motion=False))
