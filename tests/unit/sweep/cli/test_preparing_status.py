"""`sweep status` while a run is being prepared, before its directory exists."""

import pytest

from search_spaces.errors import BadInput
from sweep.cli.commands.status import describe_status
from sweep.driver import runner
from sweep.driver.preparation import Preparation, announce_preparation
from tests.support.helpers import write_study
from trainables.datasets.cache import get_cache_directory


@pytest.mark.parametrize(
    ("options", "location"), [(["--out", "./a [1]/"], "a [1]"), ([], "runs/study-source-to-target-smoke")]
)
def test_status_reports_preparation_and_failure_leaves_no_files(
    run_cli, tmp_path, monkeypatch, options, location
):
    study = write_study(tmp_path / "study")
    working_directory = tmp_path / "empty"
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)
    status_lines = []

    def fail_preparation(study):
        status_lines.extend(describe_status(location))
        with pytest.raises(BadInput, match="not a run directory"):
            describe_status("runs/study-full")
        raise BadInput("injected failure")

    monkeypatch.setattr(runner, "prepare_run", fail_preparation)
    assert "injected failure" in run_cli("run", study, *options, status=2)
    assert status_lines[0].startswith("study at budget smoke: preparing")
    assert "not a run directory" in run_cli("status", location, status=2)
    assert not list(working_directory.iterdir())


def test_status_removes_marker_of_killed_driver(run_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    run_directory = tmp_path / "run"
    with announce_preparation(Preparation("a", "smoke", str(run_directory))):
        assert "preparing" in run_cli("status", run_directory)
        (marker_path,) = (get_cache_directory() / "preparations").glob("*.json")
        content = marker_path.read_text()
    marker_path.write_text(content)
    assert "not a run directory" in run_cli("status", run_directory, status=2)
    assert not marker_path.exists()
