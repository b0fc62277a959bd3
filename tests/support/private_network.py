"""Runs the programs of tests/cluster/programs that start a multi-node Ray cluster.

Each program has its own network, mount and PID namespaces, so its cluster cannot reach another host and ends
with it. It runs several scenarios on one cluster, and writes what it observed to a JSON file.
"""

import io
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
RAY = str(Path(sys.executable).with_name("ray"))
UNSHARE = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
OBSERVATIONS_FILE = "observations.json"
CLUSTER_VARIABLES = {
    "PYTHONUNBUFFERED": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "only-for-this-test",
    "RAY_worker_niceness": "0",  # Otherwise concurrent tests would starve the workers.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "SWEEP_CHECKPOINT_SECONDS": "0",
}


def build_program_command(name):
    """Return the command that runs a module of tests/cluster/programs. It needs ROOT on PYTHONPATH."""
    return [sys.executable, "-m", f"tests.cluster.programs.{name}"]


def run_in_namespaces(program, directory):
    """Run a program that uses `ClusterHarness`, and return its observations and its `directory`."""
    process = subprocess.run(
        [*UNSHARE, *build_program_command(program), directory],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=900,
    )
    log_tails = [
        f"{log.name}:\n{log.read_text()[-800:]}" for log in directory.glob("*.log") if log.stem != "weed"
    ]
    assert process.returncode == 0, "\n".join([process.stderr, *log_tails])
    return json.loads((directory / OBSERVATIONS_FILE).read_text()) | {"directory": directory}


def wait_until(condition, timeout=300):
    """Poll at a long interval, since listing processes takes CPU time from those being waited for."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was not met within {timeout} s"
        time.sleep(0.25)


def run_ip_commands(*commands):
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)


def enable_loopback():
    """Bring up the loopback interface, after checking that this is a new network namespace."""
    interfaces = psutil.net_if_stats().values()
    assert not any(interface.isup for interface in interfaces), "this program needs a new network namespace"
    run_ip_commands("link set lo up")


class ClusterHarness:
    """The environment, logs and observations of a program. Create it before Ray is imported."""

    def __init__(self, directory, **variables):
        enable_loopback()
        self.directory = Path(directory)
        self.observations = {}
        home = self.directory / "home"
        home.mkdir()
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # Disables Ray's cloud detection.
        os.environ |= CLUSTER_VARIABLES | {"HOME": str(home)} | variables

    def start_process(self, *arguments, log_name, **variables):
        with self._get_log_path(log_name).open("w") as file:
            return subprocess.Popen(
                [str(argument) for argument in arguments],
                stdout=file,
                stderr=file,
                cwd=self.directory,
                env=os.environ | variables,
            )

    def run_cli(self, scenario, *arguments):
        """Run a command in this process, which imports torch only once. Record its exit status and output."""
        from sweep.cli import app

        sys.argv = ["sweep", *map(str, arguments)]
        with self.redirect_output(scenario):
            try:
                app.main()
            except SystemExit as system_exit:
                self.observations[scenario] = system_exit.code, self.read_log(scenario)

    @contextmanager
    def redirect_output(self, log_name):
        file = io.TextIOWrapper(io.FileIO(self._get_log_path(log_name), "w"), "utf-8", write_through=True)
        with file, redirect_stdout(file), redirect_stderr(file):
            yield

    def read_log(self, log_name):
        path = self._get_log_path(log_name)
        return path.read_text() if path.exists() else ""

    def save_observations(self):
        (self.directory / OBSERVATIONS_FILE).write_text(json.dumps(self.observations))

    def _get_log_path(self, log_name):
        return self.directory / f"{log_name}.log"
