"""The files that a user shares contain no source line, credential or absolute path, and images only if allowed."""

import json
import os
import shutil
import sys

import matplotlib.text
import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from sweep.driver.summary import publish_results
from tests.support.helpers import STORED, run_in_process, write_class_directories, write_study
from tests.support.plots import skip_plot_rendering

LEAKY_MODULE = """
from toys import Toy, ToySettings
from trainables.method import setting


class LeakySettings(ToySettings):
    login: str = setting("", "a secret with an ordinary name")
    password: int = setting(0, "a secret that is a number")
    table: str = setting("", "a path")


class Leaky(Toy):
    settings_class = LeakySettings


class Failing(Toy):
    def update(self, batch):
        raise RuntimeError("cannot log in with " + "planted-in-source")
"""
SECRETS = ("planted-in-source", "planted-login", "987654321", "planted-in-uri", "cannot log in")


@pytest.fixture
def drawn_texts(monkeypatch):
    """A list of every text that Matplotlib is given."""
    texts = []
    set_text = matplotlib.text.Text.set_text

    def record_and_set_text(self, text):
        texts.append(str(text))
        set_text(self, text)

    monkeypatch.setattr(matplotlib.text.Text, "set_text", record_and_set_text)
    return texts


def read_files(directory, *patterns):
    paths = [path for pattern in patterns for path in directory.glob(pattern) if path.is_file()]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def load_events(run_directory):
    directories = {path.parent for path in run_directory.glob("tensorboard/**/*tfevents*")}
    return [EventAccumulator(str(directory)).Reload() for directory in sorted(directories)]


def count_files_with_frames(run_directory):
    """Return the number of output files, and of TensorBoard runs, that contain example frames."""
    output_count = sum("frames" in np.load(path) for path in run_directory.glob("outputs/*.npz"))
    return output_count, sum(bool(events.Tags()["images"]) for events in load_events(run_directory))


def test_shared_files_contain_no_secret_source_line_or_absolute_path(tmp_path, drawn_texts, capsys):
    home = tmp_path / "Jane Doe"
    levels = [str(home / "first" / "table.csv"), str(home / "second" / "table.csv")]
    study = write_study(
        home,
        define={"source-only": "toys:Baseline", "leaky": "leaky:Leaky", "failing": "leaky:Failing"},
        methods=["leaky", "failing"],
        search={},
        hypotheses={"tables": {"claim": "One is better.", "vary": "leaky.table", "levels": levels}},
        notes=[f"Copied from '{home}/old data' and s3://key:planted-in-uri@bucket/data."],
    )
    study.write_text(study.read_text().replace("  child.lr: 0.02\n", ""))
    (home / "leaky.py").write_text(LEAKY_MODULE)
    run = home / "run"
    settings = {"leaky.login": "planted-login", "leaky.password": 987654321}
    domains = {domain: str(home / f"{domain}.npz") for domain in ("source", "target")}
    results = run_in_process(study, run, seeds=2, trials=0, set=settings, **domains)
    publish_results(results)

    shared_files = read_files(run, "report.html", "tables/*", "tensorboard/**/*")
    shared_files["text in plots"] = "".join(drawn_texts).encode()
    for name, content in shared_files.items():
        for forbidden in (*SECRETS, "Jane", tmp_path.name):
            assert forbidden not in name
            assert forbidden.encode() not in content, name
    assert any(".../first/table.csv" in text for text in drawn_texts)
    verdict = pd.read_csv(run / "tables/verdicts.csv").set_index("hypothesis").loc["tables"]
    assert (verdict["arm"], verdict["baseline"]) == (".../second/table.csv", ".../first/table.csv")
    assert "RuntimeError in leaky.py, line 18" in (run / "report.html").read_text()
    redacted_means = pd.read_csv(run / "tables/methods.csv")["mean"].to_numpy()
    assert redacted_means == pytest.approx(results.methods["mean"].to_numpy(float), nan_ok=True)

    # The terminal and the job logs are not redacted.
    assert f"{home}/leaky.py, line 18: RuntimeError: cannot log in" in capsys.readouterr().out
    assert b'raise RuntimeError("cannot log in' in b"".join(read_files(run, "logs/**/*").values())


def test_no_images_removes_stored_frames_and_persists(tmp_path, monkeypatch):
    skip_plot_rendering(monkeypatch)
    options = {
        "source": "roads-game",
        "target": "roads-dashcam",
        "only": ["translation"],
        "trials": 0,
        "budget": "smoke",
        "set": {"steps": 2, "max_images": 100},
    }
    report_path = tmp_path / "report.html"
    publish_results(run_in_process("methods", tmp_path, seeds=2, **options))
    report = report_path.read_text()
    assert f"This report contains {report.count('<figure>')} images" in report
    assert "--no-images" in report
    assert count_files_with_frames(tmp_path) == (2, 2)
    scalars = [events.Scalars("seconds") for events in load_events(tmp_path)]

    assert run_in_process("methods", tmp_path, seeds=2, no_images=True, **options).trained == []
    assert count_files_with_frames(tmp_path) == (0, 0)
    assert not report_path.exists()
    assert [events.Scalars("seconds") for events in load_events(tmp_path)] == scalars

    results = run_in_process("methods", tmp_path, seeds=3, **options)
    publish_results(results)
    assert "translation" in results.trained
    assert count_files_with_frames(tmp_path) == (0, 0)
    assert "contains no image" in report_path.read_text()
    assert "<figure>" not in report_path.read_text()


def test_report_no_images_removes_galleries_of_stored_run(run_cli, tmp_path, monkeypatch):
    skip_plot_rendering(monkeypatch)
    run = shutil.copytree(STORED / "format-2-labels/run", tmp_path / "run")
    run_cli("report", run)
    report = (run / "report.html").read_text()
    assert f"This report contains {report.count('data:image/jpeg')} images" in report
    methods_csv = (run / "tables/methods.csv").read_text()

    for flags in (["--no-images"], []):
        run_cli("report", run, *flags)
        assert "data:image/jpeg" not in (run / "report.html").read_text()
    assert not any("previews" in np.load(path) for path in run.glob("surveys/*"))
    assert (run / "tables/methods.csv").read_text() == methods_csv
    assert json.loads((run / "run.json").read_text())["format"] == 2


def test_tensorboard_separates_equal_settings_on_different_tasks(tmp_path):
    tasks = {
        "forward": {"source": "source.npz", "target": "target.npz"},
        "backward": {"source": "target.npz", "target": "source.npz"},
    }
    study = write_study(tmp_path, {"steps": 2}, tasks=tasks, methods=["toy"], hypotheses={})
    results = run_in_process(study, tmp_path / "run", seeds=2, trials=0)
    sessions = [
        parse_session_start_info_plugin_data(content)
        for events in load_events(tmp_path / "run")
        for content in events.PluginTagToContent("hparams").values()
    ]
    assert len({session.group_name for session in sessions}) == len(results.trained) == 8
    assert {session.hparams["task"].string_value for session in sessions} == set(tasks)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that allows non-UTF-8 names")
def test_non_utf8_source_directory_is_bad_input(run_cli, tmp_path):
    source = tmp_path / os.fsdecode(b"caf\xe9")
    write_class_directories(source)
    error = run_cli("run", "methods", "--source", source, "--target", source, "--dry-run", status=2)
    assert r"caf\udce9 is not valid UTF-8" in error
