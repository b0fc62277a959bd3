"""Runs on the local Ray cluster that `sweep run` starts, with real processes and signals."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from playwright.sync_api import sync_playwright

import analysis
from search_spaces.errors import BadInput
from sweep.cli.commands.status import describe_status
from tests.support.helpers import (
    ROOT,
    build_command,
    can_unshare,
    collect_job_results,
    needs_namespaces,
    run_in_process,
    write_study,
)
from tests.support.private_network import build_program_command, wait_until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
SINGLE_WORKER_VARIABLES = {
    "SLURM_CPUS_PER_TASK": "1",  # Each additional worker would spend seconds importing torch.
    "SWEEP_CHECKPOINT_SECONDS": "0",
    "RAY_worker_niceness": "0",  # Otherwise concurrent tests would starve the worker.
}
STEPS_PER_EVALUATION = 4
INSPECTOR_MODULE = """
import os
from pathlib import Path

import psutil
import ray
import torch
from threadpoolctl import threadpool_info
from toys import Toy


class Inspector(Toy):
    def update(self, batch):
        if batch.step == 1:
            pool_sizes = [pool["num_threads"] for pool in threadpool_info()]
            (job,) = ray._private.state.jobs()
            print("home:", Path.home())
            print("threads:", max(torch.get_num_threads(), *pool_sizes))
            print("driver:", job["Entrypoint"], psutil.Process(job["DriverPid"]).cmdline())
            print("visible GPUs:", repr(os.environ.get("CUDA_VISIBLE_DEVICES")))
        return super().update(batch)
"""


def read_records(run_directory):
    return {path.name: path.read_bytes() for path in run_directory.glob("jobs/*.json")}


def list_finished_jobs(run_directory):
    records = read_records(run_directory)
    return {name for name, content in records.items() if json.loads(content)["status"] != "running"}


def test_results_in_reused_actors_equal_in_process_results(smoke, tmp_path):
    """Two actors ran the smoke run, so all but two of its jobs ran in a reused actor."""
    hypotheses = ["encoder-interval", "joint-training"]
    expected = collect_job_results(
        run_in_process("hypotheses", tmp_path, budget="smoke", seeds=2, only=hypotheses)
    )
    actual = collect_job_results(smoke)
    assert len(expected) > 30
    assert {key: actual[key] for key in expected} == expected


def test_job_keys_are_equal_across_processes(smoke, tmp_path):
    run_directory = shutil.copytree(smoke.run.store.root, tmp_path / "run")
    assert run_in_process("hypotheses", run_directory, budget="smoke", seeds=2).trained == []


def test_finished_run_does_not_start_ray(run_cli, tmp_path):
    study = write_study(tmp_path, hypotheses={}, methods=["toy"])
    run_directory = tmp_path / "run"
    run_in_process(study, run_directory, trials=0, seeds=2)
    records = read_records(run_directory)
    assert "Training on" not in run_cli("run", study, "--trials", 0, "--seeds", 2, "--out", run_directory)
    assert read_records(run_directory) == records


def write_faulty_study(directory):
    """Write a study in which one worker dies, one method raises, and the baseline prints its environment."""
    hypotheses = {
        "dies": {"claim": "", "vary": "toy.fault", "levels": ["", "die"]},
        "raises": {
            "claim": "",
            "arms": {
                "valid": {"method": "child"},
                "orphan": {"method": "child", "settings": {"toy.fault": "raise"}},
            },
        },
    }
    methods = {"source-only": "inspector:Inspector", "toy": "toys:Toy", "child": "toys:Child"}
    write_study(directory, {"log": str(directory / "steps")}, hypotheses=hypotheses, define=methods)
    (directory / "inspector.py").write_text(INSPECTOR_MODULE)


def simulate_uv_run(directory):
    """Return a command prefix that Ray detects as `uv run`, from the command line of an ancestor process."""
    (directory / "uv").symlink_to(shutil.which("sh"))
    (directory / "run").write_text('"$@"; exit $?')
    with (directory / "photos.bin").open("wb") as file:
        file.truncate(600 << 20)  # Above Ray's limit for uploading the working directory.
    return [directory / "uv", "run"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """The observations of calling_program.py under `uv run`, with a long TMPDIR and an unwritable HOME."""
    directory = tmp_path_factory.mktemp("program")
    write_faulty_study(directory)
    (directory / "file").touch()
    long_tmpdir = directory / ("long" * 16)
    long_tmpdir.mkdir()

    command = [
        *simulate_uv_run(directory),
        *build_program_command("calling_program"),
        "s3://key:planted-secret@bucket/run",
    ]
    if can_unshare():
        command = ["unshare", "--net", *build_program_command("monitored_run"), *command]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "AWS_"))}
    environment |= SINGLE_WORKER_VARIABLES | {
        "PYTHONPATH": str(ROOT),
        "HOME": str(directory / "file/home"),
        "TMPDIR": str(long_tmpdir),
        "OMP_NUM_THREADS": "8",
        "OPENBLAS_NUM_THREADS": "8",
    }
    process = subprocess.run(
        command, capture_output=True, text=True, timeout=600, cwd=directory, env=environment
    )
    assert process.returncode == 0, process.stdout + process.stderr
    worker_log = next(directory.glob("out/logs/stripes/source-only/confirm/*.log"))
    return SimpleNamespace(
        **json.loads((directory / "program.json").read_text()),
        directory=directory,
        output=process.stdout,
        worker_lines=worker_log.read_text().splitlines(),
    )


def test_named_trainables_run_in_a_custom_tuner(program):
    assert len(set(program.scores["tune"])) == 4
    assert program.scores["tune"] == program.scores["direct"]


@needs_namespaces
def test_local_ray_listens_on_loopback_requires_a_token_and_sends_no_request(program):
    network = json.loads((program.directory / "network.json").read_text())
    assert network["proxy_requests"] == ["GET http://control.invalid/"]
    assert network["listening_addresses"] == ["127.0.0.1"]
    assert network["unauthenticated_status"] == 401


def test_run_ends_ray_processes_but_not_other_children(program):
    assert program.children == ["sleep"]


def test_workers_use_the_users_home_and_ray_uses_the_users_tmpdir(program):
    assert f"home: {program.directory}/file/home" in program.worker_lines
    assert any(program.directory.glob("long*/ray/session_*/logs"))


def test_workers_ignore_an_inherited_thread_count(program):
    assert "threads: 1" in program.worker_lines


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_simulated_apple_gpu_is_not_used_as_cuda(program):
    trials = analysis.load(program.directory / "out").trials
    assert set(trials.query("status == 'complete'")["device"]) == {"cpu"}
    assert "visible GPUs: ''" in program.worker_lines


def test_command_line_credentials_reach_neither_the_dashboard_nor_ray_logs(program):
    (driver_line,) = (line for line in program.worker_lines if line.startswith("driver"))
    assert driver_line.count("s3://bucket/run") == 2 and "planted-secret" not in driver_line
    log_paths = [path for path in program.directory.glob("long*/ray/session_2*/logs/**/*") if path.is_file()]
    assert log_paths
    assert not [path for path in log_paths if b"planted-secret" in path.read_bytes()]


def test_dead_worker_is_replaced_without_changing_results(program):
    assert (program.directory / "steps.died").exists()
    results = analysis.load(program.directory / "out")
    job_results = collect_job_results(results)
    arms = results.run.plan.arms[0]
    assert [job_results[key] for (key,) in arms["die"]] == [job_results[key] for (key,) in arms["none"]]


def test_method_exception_fails_its_job_and_skips_only_its_children(program):
    statuses = analysis.load(program.directory / "out").trials["status"]
    assert statuses.value_counts().to_dict() == {"complete": 8, "failed": 2, "skipped": 2}
    assert program.exit_status == 1
    assert re.search(r"Failed: .*toys.py, line \d+: RuntimeError: planted <b>error</b>", program.output)
    assert re.search(
        r"RuntimeError in toys.py, line \d+", (program.directory / "out/report.html").read_text()
    )


class DriverProcess(subprocess.Popen):
    """A `sweep` command in a new session. An environment variable identifies its descendants."""

    def __init__(self, arguments, variables):
        self.marker = uuid.uuid4().hex
        self.output = None
        super().__init__(
            build_command(*arguments),
            env=os.environ | SINGLE_WORKER_VARIABLES | variables | {"SWEEP_TEST_MARKER": self.marker},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def list_processes(self):
        """Return the driver and its descendants that are still running, including orphans."""
        return [
            process
            for process in psutil.process_iter(["environ", "status"])
            if (process.info["environ"] or {}).get("SWEEP_TEST_MARKER") == self.marker
            and process.info["status"] != "zombie"
        ]

    def wait_for(self, condition):
        wait_until(lambda: condition() or self.poll() is not None)
        assert self.poll() is None, f"the driver exited early:\n{self.stdout.read()}"


@contextmanager
def start_driver(*arguments, **variables):
    """Yield a `DriverProcess`. On exit, kill its remaining processes and set its `output`."""
    driver = DriverProcess(arguments, variables)
    try:
        yield driver
    finally:
        for process in driver.list_processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        driver.output, _ = driver.communicate()


def signal_during_training(driver, run_directory, signal_number):
    """Signal the driver's process group, as a terminal does, shortly after two more jobs have finished."""
    finished_count = len(list_finished_jobs(run_directory))
    driver.wait_for(lambda: len(list_finished_jobs(run_directory)) >= finished_count + 2)
    time.sleep(random.Random(signal_number).random() / 4)
    os.killpg(driver.pid, signal_number)
    driver.wait(30)


def read_dashboard_pages(url, job_name):
    """Return the text of the cluster page and of the only actor's page, once each shows `job_name`."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(60_000)
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.goto(f"{url}/#/cluster")
        token = Path(os.environ["RAY_AUTH_TOKEN_PATH"]).read_text()
        page.get_by_placeholder("authentication token").fill(token)
        page.get_by_role("button", name="Submit").click()
        page.get_by_text(f"ray::{job_name}: step 8").first.wait_for()
        cluster_text = page.inner_text("body")

        page.goto(f"{url}/#/actors")
        page.locator("a[href*='#/actors/']").first.click()
        page.get_by_text(f"{job_name}: running, step 8").first.wait_for()
        page.get_by_text("Tasks History").click()
        page.get_by_role("cell", name=job_name, exact=True).first.wait_for()
        return cluster_text, page.inner_text("body")


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    """The observations of a run that is inspected while one job is stalled, and then receives SIGINT."""
    directory = tmp_path_factory.mktemp("interrupted")
    gate, step_log, run_directory = directory / "gate", directory / "steps.log", directory / "run"
    study = write_study(directory, {"pause": 0.01, "log": str(step_log), "gate": str(gate)})
    arguments = ("run", study, "--out", run_directory, "--trials", 3, "--seeds", 2)
    observed = SimpleNamespace(
        home=directory, study=study, step_log=step_log, run_directory=run_directory, arguments=arguments
    )

    def get_status():
        return "\n".join(describe_status(str(run_directory)))

    with start_driver(*arguments, SWEEP_SILENT_SECONDS="2", HOME=str(directory)) as driver:
        # A job is stalled relative to its peers' report interval, so some must finish first.
        driver.wait_for(lambda: len(list_finished_jobs(run_directory)) > 1)
        gate.touch()
        driver.wait_for(lambda: "step 8 of 16, silent" in get_status())
        observed.status = get_status()
        observed.finished_jobs = list_finished_jobs(run_directory)
        observed.stalled_job = re.search(r"  (.*): step 8", observed.status)[1]
        if CHROMIUM:
            dashboard_url = re.search(r"http://\S+", observed.status)[0]
            observed.dashboard_pages = read_dashboard_pages(dashboard_url, observed.stalled_job)
        with pytest.raises(BadInput) as exception_info:
            run_in_process(study, run_directory, trials=3, seeds=2)
        observed.second_driver_error = str(exception_info.value)

        gate.unlink()
        signal_during_training(driver, run_directory, signal.SIGINT)
        with suppress(AssertionError):
            wait_until(lambda: not driver.list_processes(), timeout=2)
        observed.remaining_processes = driver.list_processes()
    observed.exit_status, observed.output = driver.returncode, driver.output
    return observed


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
def test_dashboard_accepts_the_token_and_shows_job_step_and_log(interrupted):
    cluster_text, actor_text = interrupted.dashboard_pages
    assert re.search(r"ray::stripes \S+ .*seed \d: step 8 of 16", cluster_text)
    assert re.search(r"running, step 8, .*infomax [\d.]+, .*loss/source [\d.]+", actor_text)


def test_stalled_job_is_reported_and_no_remaining_time_is_estimated(interrupted):
    assert f"This job may hang: {interrupted.stalled_job}: step 8 of 16, silent for" in interrupted.output
    assert "running" in interrupted.status and "left" not in interrupted.status


def test_pending_trial_is_assigned_no_job(interrupted):
    assert interrupted.status.count(": step ") == 1


def test_second_driver_is_rejected(interrupted):
    assert "another driver" in interrupted.second_driver_error


def test_sigint_ends_every_process_and_leaves_no_ray_config_in_home(interrupted):
    assert interrupted.exit_status == 130 and "run the same command again" in interrupted.output
    assert not interrupted.remaining_processes
    assert not (interrupted.home / "ray_bootstrap_config.yaml").exists()


def test_sigint_and_sigkill_lose_no_checkpointed_work(interrupted, tmp_path):
    study, run_directory, step_log = interrupted.study, interrupted.run_directory, interrupted.step_log
    finished_after_sigint = list_finished_jobs(run_directory)
    with start_driver(*interrupted.arguments, "--executor", "in-process") as driver:
        signal_during_training(driver, run_directory, signal.SIGKILL)
    assert interrupted.finished_jobs <= finished_after_sigint <= list_finished_jobs(run_directory)
    assert run_in_process(study, run_directory, trials=3, seeds=2).trained
    actual_steps = Counter(step_log.read_text().splitlines())

    step_log.unlink()
    expected = run_in_process(study, tmp_path / "uninterrupted", trials=3, seeds=2)
    assert collect_job_results(analysis.load(run_directory)) == collect_job_results(expected)
    # Each of the two signals repeats at most the steps since the last evaluation.
    repeated_steps = actual_steps - Counter(step_log.read_text().splitlines())
    assert repeated_steps.total() <= 2 * STEPS_PER_EVALUATION
