"""The verdicts that a run reports while it is training."""

from analysis.evaluation.loader import create_evaluators
from analysis.run_store.heartbeat import Heartbeat
from sweep.driver.progress import ProgressMonitor
from sweep.engine.dispatcher import Dispatcher
from tests.support.helpers import run_in_process, write_study


def test_inconclusive_verdict_is_not_reported_before_last_interim_analysis(tmp_path, monkeypatch, capsys):
    heartbeat = Heartbeat(host="", pid=0)
    handle_result = Dispatcher.handle_result
    monitor = None

    def handle_result_and_update(dispatcher, attempt_id, result):
        nonlocal monitor
        if monitor is None:
            monitor = ProgressMonitor(
                dispatcher.jobs, create_evaluators(dispatcher.jobs), dispatcher, heartbeat
            )
        should_continue = handle_result(dispatcher, attempt_id, result)
        monitor.update(slots=1)  # The seeds of the next interim analysis are not planned yet.
        return should_continue

    monkeypatch.setattr(Dispatcher, "handle_result", handle_result_and_update)
    results = run_in_process(write_study(tmp_path), tmp_path / "run", trials=0, seeds=2, max_seeds=8)
    (row,) = results.verdicts.itertuples()
    assert row.seeds > 2
    assert row.verdict == "supported"
    (line,) = heartbeat.verdicts
    assert line.startswith("supported: noise on stripes")
    assert capsys.readouterr().out.count(line) == 1
