"""No command deletes or replaces a file that it did not write, and none leaves a partial file."""

import json
import resource
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from analysis.run_store.filesystem import FileStore
from analysis.run_store.output_directory import OutputDirectory
from sweep import BadInput
from sweep.cli import app
from tests.support.helpers import (
    STORED,
    generate_stripes,
    run_in_process,
    write_class_directories,
    write_study,
)
from tests.support.plots import skip_plot_rendering
from trainables.datasets.loading import open_domain

STORED_RUN = STORED / "format-2-two-tasks/run"
STORED_MODEL = STORED / "format-2-two-tasks/digits-model"
SMALL_STORED_RUN = STORED / "format-1/run"
NOT_WRITTEN_BY_SWEEP = "was edited or not written by sweep"


@pytest.fixture(autouse=True)
def unrendered_plots(monkeypatch):
    skip_plot_rendering(monkeypatch)


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def write_small_study(directory):
    return write_study(directory, {"steps": 4}, methods=["toy"], hypotheses={})


@contextmanager
def limit_file_size(byte_count):
    """Make the operating system fail a write beyond `byte_count`, as a full disk would."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


def test_run_and_report_keep_user_files_in_run_directory(run_cli, tmp_path):
    study, run = write_small_study(tmp_path), tmp_path / "run"
    key = run_in_process(study, run, seeds=2, trials=2).trials["key"][0]
    run_cli("report", run)
    user_files = [
        *("tables/winners.xlsx", "tables/winners.tex", "tables/published.csv", "tables/methods.tex"),
        *("figures/domains.png", "checkpoints/my-best.pt", f"checkpoints/{key}-best-1.pt"),
    ]
    for name in user_files:
        (run / name).write_text("user content")
    orphaned_checkpoint = run / f"checkpoints/{key}-0123abcd-1"
    orphaned_checkpoint.mkdir()
    (orphaned_checkpoint / "state.pt").write_text("left by a killed worker")
    assert (run / "tables/winners.csv").exists()

    run_in_process(study, run, seeds=2, trials=0)
    assert f"tables/methods.tex {NOT_WRITTEN_BY_SWEEP}" in run_cli("report", run)
    assert r"\begin{tabular}" in (run / "regenerated/tables/methods.tex").read_text()
    assert {(run / name).read_text() for name in user_files} == {"user content"}
    assert not orphaned_checkpoint.exists()
    assert not (run / "tables/winners.csv").exists()


def test_report_writes_to_fallback_directory_only_while_a_table_is_edited(run_cli, tmp_path):
    run = shutil.copytree(SMALL_STORED_RUN, tmp_path / "run")
    edited_table = run / "tables/methods.tex"
    edited_table.parent.mkdir()
    edited_table.write_text("edited by hand")
    assert f"Tables: {run}/regenerated/tables" in run_cli("report", run)
    assert edited_table.read_text() == "edited by hand"
    assert r"\begin{tabular}" in (run / "regenerated/tables/methods.tex").read_text()

    edited_table.unlink()
    assert f"Tables: {run}/tables" in run_cli("report", run)
    assert not read_tree(run / "regenerated")


@pytest.mark.parametrize(
    ("arguments", "out", "file"),
    [
        (["export", STORED_RUN, "--no-onnx", "--task", "digits"], "model", "model/model.json"),
        (["predict", STORED_MODEL, "optdigits"], "predictions.csv", "predictions.csv"),
        (["inspect", "--source", "optdigits", "--target", "optdigits"], "sheet.png", "sheet.png"),
        (["report", STORED_RUN, SMALL_STORED_RUN], "both", "both/comparison.tex"),
    ],
    ids=["export", "predict", "inspect", "report"],
)
def test_command_replaces_only_its_unedited_output(run_cli, tmp_path, arguments, out, file):
    arguments = [*arguments, "--out", tmp_path / out]
    run_cli(*arguments)
    run_cli(*arguments)
    with (tmp_path / file).open("ab") as edited_file:
        edited_file.write(b"\n")
    expected = read_tree(tmp_path)
    assert f"{file} exists, and {NOT_WRITTEN_BY_SWEEP}" in run_cli(*arguments, status=2)
    assert read_tree(tmp_path) == expected

    shutil.rmtree((tmp_path / file).with_name(".sweep"))  # Without checksums, it is another program's file.
    assert NOT_WRITTEN_BY_SWEEP in run_cli(*arguments, status=2)


@pytest.mark.parametrize("arguments", [["export", "--task", "digits"], ["translate"]])
def test_output_directory_with_other_files_is_rejected(run_cli, tmp_path, arguments):
    (tmp_path / "labels.csv").write_text("path,label\n1,7")
    assert "other files" in run_cli(*arguments, STORED_RUN, "--out", tmp_path, status=2)
    assert read_tree(tmp_path) == {tmp_path / "labels.csv": b"path,label\n1,7"}


def test_failed_write_of_predictions_keeps_previous_table(run_cli, tmp_path, monkeypatch, capsys):
    arguments = ["predict", str(STORED_MODEL), "optdigits", "--out"]
    run_cli(*arguments, tmp_path / "warm-up.csv")  # Fills the cache, so that only the table is written below.
    table_path = tmp_path / "out/predictions.csv"
    output_directory = OutputDirectory(FileStore(table_path.parent))
    output_directory.write({table_path.name: "path,prediction\n"})

    monkeypatch.setattr(sys, "argv", ["sweep", *arguments, str(table_path)])
    with pytest.raises(SystemExit) as exit_info, limit_file_size(4096):
        app.main()

    assert exit_info.value.code == 1
    error = capsys.readouterr().err
    assert "predictions.csv: " in error
    assert "File too large" in error
    assert sorted(path.name for path in table_path.parent.iterdir()) == [".sweep", "predictions.csv"]
    assert table_path.read_text() == "path,prediction\n"
    assert output_directory.is_writable(table_path.name)


def test_failed_translation_leaves_no_frames(run_cli, tmp_path):
    drive = tmp_path / "drive"
    names = write_class_directories(drive, 300, flat=True)
    (drive / "log.csv").write_text("path,steering_radians\n" + "".join(f"{name},0.5\n" for name in names))
    (drive / "299.png").write_text("not an image")
    assert "299.png" in run_cli(
        "translate", STORED_RUN, "--source", drive, "--out", tmp_path / "out", status=2
    )
    assert not list((tmp_path / "out").iterdir())


def test_run_directory_with_results_rejects_another_target(tmp_path):
    study, run = write_small_study(tmp_path), tmp_path / "run"
    images, _ = generate_stripes(100, seed=2)
    np.savez(tmp_path / "other.npz", images=images)
    options = {"seeds": 2, "trials": 0, "source": str(tmp_path / "source.npz")}
    run_in_process(study, run, target=str(tmp_path / "target.npz"), **options)
    expected = read_tree(run)
    with pytest.raises(BadInput, match=r"another task \(source-to-target\)"):
        run_in_process(study, run, target=str(tmp_path / "other.npz"), **options)
    assert read_tree(run) == expected


@pytest.mark.parametrize("name", ["driver.json", "run.json", "run.json.bak"])
def test_file_of_another_program_is_not_mistaken_for_run_state(tmp_path, name):
    directory = tmp_path / "other"
    directory.mkdir()
    (directory / name).write_text(json.dumps({"other": 1}))
    expected = read_tree(directory)
    with pytest.raises(BadInput, match=name):
        run_in_process(write_small_study(tmp_path), directory)
    assert read_tree(directory) == expected


def test_outputs_inside_dataset_directory_are_not_read_as_data(run_cli, tmp_path, monkeypatch):
    write_class_directories(tmp_path / "source")
    names = write_class_directories(tmp_path / "target", seed=1, flat=True)
    monkeypatch.chdir(tmp_path / "target")
    run_cli("inspect", "--source", "../source", "--target", ".")
    run_cli("inspect", "--source", "../source", "--target", ".", "--out", "other name.jpg")
    run_cli("report", shutil.copytree(SMALL_STORED_RUN, "runs/first"))
    assert Path("runs/first/figures/forest.png").exists()
    domain = open_domain(".")
    assert domain.get_names(np.arange(len(domain))) == list(names)
