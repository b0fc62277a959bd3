"""Fixtures and settings for all tests."""

import gc
import os
import sys
from pathlib import Path

import pytest
import sklearn.linear_model  # noqa: F401 - threadpool_limits reaches only what is loaded
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

import analysis
from sweep.cli import app
from tests.support.helpers import run_subprocess
from trainables.datasets.loading import open_domain
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
# One thread, as in a worker; sums depend on it in their last bits.
torch.set_num_threads(1)
threadpool_limits(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Assign the tests that start a local Ray to one xdist worker, so that two never compete for ports.

    Every other module is a group, so that its fixtures are built once.
    """
    for item in items:
        starts_ray = "smoke" in item.fixturenames or item.path.stem == "test_local_ray"
        item.add_marker(pytest.mark.xdist_group("ray" if starts_ray else item.module.__name__))


def pytest_collection_finish():
    """Exclude the imported libraries from garbage collection, which would scan them over and over."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Escape the surrogates of undecodable file names in captured output. xdist cannot send them."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report


@pytest.fixture(scope="session", autouse=True)
def private_directories(tmp_path_factory):
    caches = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    os.environ.setdefault("HF_HOME", str(caches / "huggingface"))
    os.environ.setdefault("MPLCONFIGDIR", str(caches / "matplotlib"))
    os.environ["SLURM_CPUS_PER_TASK"] = "2"  # Two workers, whatever the machine.
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["RAY_AUTH_TOKEN_PATH"] = str(tmp_path_factory.mktemp("ray") / "token")


@pytest.fixture(scope="session")
def tasks(private_directories):
    """A small task of each type."""

    def prepare_task(source, target, size):
        return prepare(
            open_domain(source), open_domain(target), DataSettings(image_size=size, max_images=128)
        ).task

    digits, roads = (
        prepare_task("mnist-5k", "optdigits", 16),
        prepare_task("roads-game", "roads-dashcam", (16, 32)),
    )
    return {
        "classification": digits,
        "steering": roads,
        "regression": roads.model_copy(update={"kind": "regression"}),
    }


@pytest.fixture(scope="session")
def smoke(tmp_path_factory):
    """The main job at its smallest, through the command line and Ray."""
    out = tmp_path_factory.mktemp("smoke") / "run"
    process = run_subprocess("run", "hypotheses", "--budget", "smoke", "--seeds", 2, "--out", out)
    results = analysis.load(out)
    results.directory, results.printed = out, process.stdout + process.stderr
    return results


@pytest.fixture
def run_cli(capsys, monkeypatch):
    """A function that runs a command in this process, checks its exit status, and returns what it printed."""

    def run_cli(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["sweep", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            app.main()
        printed = capsys.readouterr()
        assert exit_info.value.code == status, printed
        return printed.err if status == 2 else printed.out

    return run_cli
