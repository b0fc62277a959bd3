"""`inspect`, `list`, `prepare`, `report --out` and `run --executor in-process`. None of them starts Ray."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.support.helpers import (
    ROOT,
    STORED,
    generate_stripes,
    run_in_process,
    write_class_directories,
    write_study,
)
from tests.support.plots import skip_plot_rendering
from tests.support.toys import Toy


def test_quick_commands_and_analysis_import_neither_torch_nor_ray(smoke):
    script = f"""
import sys, analysis
from sweep.cli.app import app
for arguments in (["--help"], ["list"], ["status", {str(smoke.directory)!r}]):
    app(arguments, standalone_mode=False)
assert "pandas" not in sys.modules
assert len(analysis.load({str(smoke.directory)!r}).verdicts)
assert not {{"torch", "ray"}} & set(sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert "discriminator-sharing" in output
    assert "finished" in output


def test_list_shows_default_and_search_space_of_each_setting(run_cli):
    output = run_cli("list", "coral")
    assert re.search(r"coral, for .*classification.*, is trainables\.methods\.", output)
    assert re.search(r"coral_weight +[\d.]+ +from [\d.]+ to [\d.]+ \(log\)", output)


def test_inspect_summarizes_domains_and_writes_contact_sheet(run_cli, tmp_path):
    source, target, sheet_path = tmp_path / "a", tmp_path / "b.npz", tmp_path / "sheet.png"
    write_class_directories(source)
    np.savez(target, generate_stripes(40, 1)[0])
    output = run_cli("inspect", "--source", source, "--target", target, "--out", sheet_path)
    assert "format: class directories" in output
    assert "40, of which 0" in output
    assert "fox" in output
    train_count, validation_count = re.search(r"(\d+) train, (\d+) validate", output).groups()
    assert int(train_count) + int(validation_count) == 60
    assert np.asarray(Image.open(sheet_path)).std() > 10


def test_prepare_fills_cache_and_creates_no_run(run_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    assert "Prepared stripes" in run_cli("prepare", write_study(tmp_path / "study"))
    assert list((tmp_path / "cache").rglob("*.npy"))
    assert not (tmp_path / "runs").exists()


class ToyWithBreakpoint(Toy):
    def update(self, batch):
        breakpoint()
        return super().update(batch)


def test_in_process_executor_reaches_breakpoints_and_shows_their_prompt(run_cli, tmp_path, monkeypatch):
    skip_plot_rendering(monkeypatch)
    monkeypatch.setattr(sys, "breakpointhook", lambda: print("(Pdb)"))
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    define = {"source-only": "toys:Baseline", "toy": f"{__name__}:ToyWithBreakpoint", "child": "toys:Child"}
    study = write_study(tmp_path, {"steps": 4, "evaluations": 1}, define=define)
    output = run_cli(
        "run", study, "--executor", "in-process", "--seeds", 2, "--trials", 0, "--out", tmp_path / "run"
    )
    assert "(Pdb)" in output
    assert "Report:" in output


def test_example_study_in_docs_runs(tmp_path):
    study = ROOT / "docs/examples/study.yaml"
    results = run_in_process(
        study, tmp_path / "run", budget="smoke", seeds=2, trials=2, set={"steps": 8, "evaluations": 2}
    )
    assert results.is_complete
    assert list(results.verdicts["hypothesis"]) == ["minimum-entropy", "decay"]


def test_report_compares_methods_of_two_runs(run_cli, smoke, tmp_path):
    run_in_process(write_study(tmp_path), tmp_path / "toys", seeds=2)
    output = run_cli("report", smoke.directory, tmp_path / "toys", "--out", tmp_path / "both")
    assert "Target labels served only to score" in output
    assert "among 3 trials for each seed" in " ".join(output.split())
    assert set(pd.read_csv(tmp_path / "both/comparison.csv")["task"]) == {
        "digits",
        "roads",
        "stripes",
        "average",
    }

    table = (tmp_path / "both/comparison.md").read_text().split("\n\n")[0]
    header, _, *rows = [line.split(" | ") for line in table.splitlines()]
    column_index = header.index("roads, mse, lower is better")
    errors = smoke.methods.query("metric == 'mse'").set_index("method")["mean"]
    errors = errors[~errors.index.str.endswith("(ensemble)")]  # An ensemble is never bold.
    assert [row[0] for row in rows if row[column_index].startswith("**")] == [f"| {errors.idxmin()}"]


def test_report_with_out_compares_tasks_of_one_run(run_cli, tmp_path, monkeypatch):
    skip_plot_rendering(monkeypatch)
    run_directory = shutil.copytree(STORED / "format-2-two-tasks/run", tmp_path / "run")
    run_cli("report", run_directory, "--out", tmp_path / "table")
    assert set(pd.read_csv(tmp_path / "table/comparison.csv")["task"]) == {"digits", "roads"}
