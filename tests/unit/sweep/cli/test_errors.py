"""Input errors exit with status 2 and one line. Any other exception is a system error or a bug."""

import shutil
import sys

import pytest
from pydantic import ValidationError

import sweep
from sweep.cli import main
from sweep.driver import runner
from tests.support.exported_models import TWO_TASKS
from tests.support.helpers import write_study


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("run hypothesis", "did you mean hypotheses"),
        ("run gone.yaml", "gone.yaml"),
        ("run hypotheses --budget quik", "did you mean quick"),
        ("run hypotheses --only activaton", "did you mean activation"),
        ("run hypotheses --set step=3", "did you mean steps"),
        ("run hypotheses --set steps=-3", "-3"),
        ("run hypotheses --set steps", "KEY=VALUE"),
        ("run hypotheses --seeds 1", "seeds"),
        ("run hypotheses --source optdigits", "--target"),
        ("run hypotheses --source optdigits --target no/such/folder", "no/such/folder"),
        ("run hypotheses --source optdigits --target roads-game", "but roads-game with numbers"),
        ("run hypotheses --budget smoke --only adaptation --select-by infomx", "did you mean infomax"),
        ("run hypotheses --budget smoke --only adaptation --set image_size=8", "16×16"),
        ("run methods --source mnist-5k --target mnist-5k", "also in the test split"),
        ("run methods --source optdigits --target mnist-5k --set backbone=resnet81", "resnet81"),
        ("run paper1", "--data"),
        ("inspect --source mnist-5k --target usps --target optdigits", "--target was given 2 times"),
        ("score run --labels a.csv --labels b.csv", "--labels was given 2 times"),
        (
            "run methods --source roads-game --target roads-dashcam --set backbone=resnet18",
            "cannot use the backbone",
        ),
        ("run hypotheses --budget smoke --source mnist-5k --target optdigits --only adabn", "no batch norm"),
        ("list corral", "did you mean coral"),
        ("status nowhere", "nowhere is not a run directory"),
        ("report nowhere", "nowhere is not a run directory"),
        ("predict nowhere images", "nowhere is not an exported model"),
    ],
)
def test_invalid_argument_gives_one_line_error(run_cli, tmp_path, monkeypatch, command, expected_text):
    monkeypatch.chdir(tmp_path)
    (line,) = run_cli(*command.split(), status=2).splitlines()
    assert expected_text in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        ("method: [coral]", "did you mean methods"),
        ("methods: [coral]\nselect_by: infomx", "did you mean infomax"),
        ("methods: [corral]", "did you mean coral"),
        ("methods: [coral]\nmethods: [adda]", "line 2"),
        ("methods: [coral]\nsearch: {lr: {low: 2, high: 1}}", "search.lr"),
        ("methods: [coral]\nsettings: {coral.coral_wieght: 1}", "did you mean coral.coral_weight"),
        ("hypotheses: {h: {claim: c, vary: coral.lrr, levels: [1, 2]}}", "did you mean lr"),
        ("methods: [mine]\ndefine: {mine: 'nowhere:Mine'}", "nowhere:Mine"),
        ("methods: !!python/object/apply:os.getcwd []", "line 1"),
    ],
)
def test_invalid_study_gives_error_that_locates_it(run_cli, tmp_path, content, expected_text):
    (tmp_path / "study.yaml").write_text(content)
    assert expected_text in run_cli(
        "run", tmp_path / "study.yaml", "--budget", "smoke", "--dry-run", status=2
    )


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("export run --out model", "--task digits or roads"),
        ("export run --task digit --out model", "did you mean digits"),
        ("export run --task digits --method adab --out model", "did you mean adabn"),
        ("export run --task digits --method adabn --out run", "already holds other files"),
        ("translate run --task digits --out frames", "--task roads"),
        ("translate run --method cyclic --out frames", "cyclic-gan"),
    ],
)
def test_invalid_selection_from_run_gives_error(run_cli, tmp_path, monkeypatch, command, expected_text):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(TWO_TASKS / "run", "run")
    assert expected_text in run_cli(*command.split(), status=2)


@pytest.mark.parametrize("command", ["run", "translate"])
def test_output_path_below_a_file_is_an_input_error(run_cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("trainables.datasets.builtin.roads.SCENE_COUNT", 10)
    shutil.copytree(TWO_TASKS / "run", "run")
    argument = write_study(tmp_path / "study") if command == "run" else "run"
    (tmp_path / "notes.txt").touch()
    assert "notes.txt" in run_cli(command, argument, "--out", "notes.txt/output", status=2)


@pytest.mark.parametrize(
    ("error", "expected_status", "expected_start"),
    [
        (sweep.BadInput("no\nsuch data"), 2, "error: no such data"),
        (sweep.BadInput("caf\udce9\x1b"), 2, r"error: caf\udce9\x1b"),
        (ValueError("shapes differ"), 1, "error: ValueError: shapes differ (a bug"),
        (ValidationError.from_exception_data("Task", []), 1, "error: ValidationError: "),
        (OSError(28, "No space left"), 1, "error: [Errno 28] No space left (a system error"),
        (FileNotFoundError(2, "No such file"), 1, "error: [Errno 2] No such file (a system error"),
    ],
)
def test_only_bad_input_is_attributed_to_user(monkeypatch, capsys, error, expected_status, expected_start):
    def fail_preparation(study):
        raise error

    def run_cli(*global_options):
        monkeypatch.setattr(sys, "argv", ["sweep", *global_options, "run", "hypotheses"])
        with pytest.raises(SystemExit) as exit_info:
            main()
        assert exit_info.value.code == expected_status
        return capsys.readouterr().err

    monkeypatch.setattr(runner, "prepare_run", fail_preparation)
    assert "in fail_preparation" in run_cli("--verbose")
    (line,) = run_cli().splitlines()
    assert line.startswith(expected_start)
