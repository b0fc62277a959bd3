"""The default log handler, which shows the messages of `sweep.run`."""

import logging
import logging.handlers

import pytest

import sweep
from tests.support.helpers import write_study

logger = logging.getLogger("trainables.test")


@pytest.fixture(autouse=True)
def restore_defaults():
    yield
    sweep.logging.set_verbosity(logging.INFO)
    sweep.logging.enable_default_handler()
    sweep.logging.disable_propagation()


def test_run_shows_messages_and_tables_until_handler_is_disabled(tmp_path, capsys):
    study = write_study(tmp_path)
    assert sweep.run(study, out=tmp_path / "run", dry_run=True) is None
    output = capsys.readouterr().out
    assert "lr=0.02" in output
    assert "Nothing was trained" in output

    sweep.logging.disable_default_handler()
    sweep.run(study, out=tmp_path / "run", dry_run=True)
    assert capsys.readouterr() == ("", "")


def test_verbosity_filters_messages(capsys):
    sweep.logging.set_verbosity(logging.WARNING)
    logger.info("hidden")
    logger.warning("cannot reach s3://key:secret@bucket/run")
    assert capsys.readouterr().out == "cannot reach s3://bucket/run\n"


def test_root_handlers_get_records_only_with_propagation(monkeypatch):
    handler = logging.handlers.BufferingHandler(capacity=10)
    monkeypatch.setattr(logging.getLogger(), "handlers", [handler])
    logger.info("first")
    sweep.logging.enable_propagation()
    logger.info("second")
    assert [record.getMessage() for record in handler.buffer] == ["second"]


def test_cli_restores_default_handler_and_verbosity(run_cli, capsys):
    run_cli("--verbose", "list")
    logger.debug("hidden")
    logger.info("shown")
    assert capsys.readouterr() == ("shown\n", "")
