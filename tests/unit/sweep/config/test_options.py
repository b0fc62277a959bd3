"""Validation of run options, and the default run directory."""

from fnmatch import fnmatchcase

import pytest

from analysis.run_store.filesystem import FileStore
from sweep import BadInput
from sweep.config.hardware import get_cluster_address
from sweep.config.location import get_default_location, get_location_pattern
from sweep.config.options import RunOptions


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"address": "auto"}, "cannot be used with --address"), ({"gpus_per_trial": 0.5}, "must be 0 or 1")],
)
def test_in_process_executor_rejects_cluster_options(arguments, message):
    with pytest.raises(BadInput, match=message):
        RunOptions.from_arguments(study="methods", executor="in-process", **arguments)


@pytest.mark.parametrize("gpus_per_trial", [0, 1])
def test_in_process_executor_ignores_ray_address_variable(monkeypatch, gpus_per_trial):
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    options = RunOptions.from_arguments(study="methods", executor="in-process", gpus_per_trial=gpus_per_trial)
    assert get_cluster_address(options) is None


@pytest.mark.parametrize(("task_names", "replicate"), [([], 0), (["a b-to-[c]"], 2)])
def test_location_pattern_matches_default_location_of_same_study_and_budget(task_names, replicate):
    location = FileStore(get_default_location("my study?", task_names, "quick", replicate)).absolute_location
    assert fnmatchcase(location, get_location_pattern(None, "my study?", "quick"))
    assert not fnmatchcase(location, get_location_pattern(None, "my study?", "full"))
    assert not fnmatchcase(location, get_location_pattern(None, "other", "quick"))
