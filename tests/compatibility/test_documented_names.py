"""Every import path, option, setting and column that a release documented still exists."""

import pkgutil
import re
from pathlib import Path

import pytest
import typer
import yaml

import analysis
from search_spaces import schema
from sweep.cli.app import app
from tests.support.helpers import ROOT, STORED
from trainables.batching.batches import Batch
from trainables.data.settings import DataSettings
from trainables.datasets.spec import DatasetSpec
from trainables.registry import METHODS

NAMES = yaml.safe_load((Path(__file__).parent / "releases/documented_names.yaml").read_text())


@pytest.mark.parametrize("module", NAMES["attributes"])
def test_import_paths_resolve(module):
    for name in NAMES["attributes"][module]:
        pkgutil.resolve_name(f"{module}:{name}")


def test_batch_keeps_its_methods():
    assert set(NAMES["batch_methods"]) <= set(dir(Batch))


@pytest.mark.parametrize("command", NAMES["command_options"])
def test_command_keeps_its_options(command):
    parameters = typer.main.get_command(app).commands[command].params
    options = {option for parameter in parameters for option in (*parameter.opts, *parameter.secondary_opts)}
    assert {f"--{name}" for name in NAMES["command_options"][command]} <= options


def test_dataset_options_parse():
    for option in NAMES["dataset_options"]:
        assert DatasetSpec.parse(f"photos,{option}").location == "photos", option


def test_data_settings_exist():
    assert set(NAMES["data_settings"]) <= set(DataSettings.model_fields)


@pytest.mark.parametrize("task_type", NAMES["method_settings"])
def test_methods_keep_their_settings(task_type):
    for method, settings in NAMES["method_settings"][task_type].items():
        settings_class = pkgutil.resolve_name(METHODS[task_type][method]).settings_class
        assert {*settings, *NAMES["training_settings"]} <= set(settings_class.model_fields), method


def test_study_keys_exist():
    for class_name, keys in NAMES["study_keys"].items():
        assert set(keys) <= set(getattr(schema, class_name).model_fields), class_name


def test_built_in_names_are_listed(run_cli):
    assert set(NAMES["listed_names"]) <= set(re.findall(r"[\w-]+", run_cli("list")))


def test_tables_keep_their_columns():
    results = analysis.load(STORED / "format-2-two-tasks/run")
    for table, columns in NAMES["columns"].items():
        assert set(columns) <= set(getattr(results, table).columns), table


def test_environment_variables_are_read():
    paths = [*(ROOT / "sweep").rglob("*.py"), *(ROOT / "trainables").rglob("*.py")]
    source = "".join(path.read_text(encoding="utf-8") for path in paths)
    assert [name for name in NAMES["environment_variables"] if f'"{name}"' not in source] == []
