"""Messages and progress on a terminal and in a pipe."""

import logging

import pytest

import sweep
from search_spaces.progress import report_progress, track_progress
from sweep.cli.console import open_console
from sweep.formatting import TextTable

logger = logging.getLogger("sweep.test")

HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


@pytest.fixture
def terminal(monkeypatch):
    """Make rich treat the captured output as a color terminal."""
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)


def test_messages_are_plain_redacted_lines_printed_once(capsys):
    with open_console():
        logger.debug("hidden")
        logger.info("[bold]%s[/bold] :smile:", "s3://key:secret@bucket/run")
        logger.warning("\x1b[2Jcafé")
    assert capsys.readouterr() == ("[bold]s3://bucket/run[/bold] :smile:\n\\x1b[2Jcafé\n", "")


def test_table_escapes_control_characters(capsys):
    with open_console():
        logger.info(TextTable(["\x1b]0;class"], [["\x9b31m猫"]]))
    output = capsys.readouterr().out
    assert r"\x9b31m猫" in output
    assert not {"\x1b", "\x9b"} & set(output)


def test_terminal_shows_warnings_and_verdicts_in_color(terminal, capsys):
    with open_console():
        logger.warning("careful")
        logger.info(TextTable(["verdict"], [["supported"]]))
    output = capsys.readouterr().out
    assert "\x1b[33mcareful" in output
    assert "\x1b[32msupported" in output


def test_live_display_releases_terminal_after_outermost_operation(terminal, capsys):
    with open_console(), report_progress() as update_progress:
        update_progress("3 of 9 jobs", 3, 9)
        assert list(track_progress(2, "Reading")) == [0, 1]
        assert SHOW_CURSOR not in capsys.readouterr().out
    output = capsys.readouterr().out
    assert "3 of 9 jobs" in output
    assert SHOW_CURSOR in output


def test_pipe_gets_throttled_progress_lines(capsys):
    with open_console(), report_progress() as update_progress:
        for completed in range(3):
            update_progress(f"{completed} of 3 jobs", completed, 3)
    assert capsys.readouterr().out == "0 of 3 jobs\n"


@pytest.mark.parametrize(("executor", "expects_live_display"), [("tune", True), ("in-process", False)])
def test_in_process_executor_has_no_live_display(
    run_cli, terminal, monkeypatch, executor, expects_live_display
):
    def report_one_job(study, **options):
        assert options["executor"] == executor
        with report_progress() as update_progress:
            update_progress("0 of 1 jobs", 0, 1)

    monkeypatch.setattr(sweep, "run", report_one_job)
    output = run_cli("run", "hypotheses", "--executor", executor)
    assert "0 of 1 jobs" in output
    assert (HIDE_CURSOR in output) == expects_live_display
