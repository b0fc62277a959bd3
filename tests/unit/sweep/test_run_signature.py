"""`sweep.run`, `sweep run` and `RunOptions` declare the same options."""

import inspect

import typer

import sweep
from sweep.cli.app import app
from sweep.config.options import RunOptions


def test_function_and_command_have_every_option():
    expected_names = set(RunOptions.model_fields)
    assert set(inspect.signature(sweep.run).parameters) == expected_names
    parameters = typer.main.get_command(app).commands["run"].params
    assert {
        parameter.opts[0].removeprefix("--").replace("-", "_") for parameter in parameters
    } == expected_names
