"""Runs on a cluster of four nodes, each with a separate network interface and separate mounts."""

import shutil

import pytest
import torch
import yaml

import analysis
from tests.support import point_clouds
from tests.support.helpers import collect_job_results, needs_namespaces, run_in_process, write_study
from tests.support.private_network import run_in_namespaces

pytestmark = [pytest.mark.slow, needs_namespaces]


def write_frozen_study(directory):
    """Write frozen.yaml, whose backbone is user code in `directory`."""
    shutil.copy(point_clouds.__file__, directory)
    domains = {
        side: point_clouds.write_cloud(directory / f"{side}-cloud.npz", seed)
        for seed, side in enumerate(("source", "target"))
    }
    settings = point_clouds.SETTINGS | {"backbone": "point_clouds:PointBackbone", "views": 1}
    study = {"tasks": {"clouds": domains}, "methods": ["linear-probe"], "settings": settings}
    (directory / "frozen.yaml").write_text(yaml.safe_dump(study))


def collect_results_by_name(results):
    jobs = results.run.plan.jobs
    return {jobs[key].name: job_results for key, job_results in collect_job_results(results).items()}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    study = write_study(directory / "private", {"gate": str(directory / "gate")})
    write_frozen_study(study.parent)
    return run_in_namespaces("namespace_cluster", directory) | {"study": study}


def test_unsatisfiable_resource_request_is_bad_input(cluster):
    exit_status, output = cluster["no-node"]
    assert exit_status == 2 and "no node has 1 CPU" in output


def test_unshared_run_directory_is_bad_input(cluster):
    exit_status, output = cluster["unshared-directory"]
    assert exit_status == 2 and "10.8.0.4 cannot reach" in output


def test_run_fails_if_no_gpu_is_usable(cluster):
    exit_status, output = cluster["unusable-gpu"]
    assert exit_status == 1
    assert "no worker can train" in output and f"torch {torch.__version__}" in output
    assert not any(cluster["directory"].glob("unusable-gpu/jobs/*"))


def test_worker_with_unusable_gpu_is_quarantined(cluster):
    _, output = cluster["node-loss"]
    assert "A worker is quarantined" in output
    assert set(analysis.load(cluster["directory"] / "run").trials["device"]) == {"cpu"}


def test_trials_share_a_gpu_and_use_a_node_that_joins_later(cluster):
    assert cluster["trial_counts"] == [0, 2, 1]


def test_node_loss_does_not_change_results(cluster, tmp_path):
    exit_status, output = cluster["node-loss"]
    assert exit_status == 0, output
    actual = analysis.load(cluster["directory"] / "run")
    expected = run_in_process(cluster["study"], tmp_path, trials=0, seeds=2)
    assert collect_results_by_name(actual) == collect_results_by_name(expected)


def test_sigterm_is_handled_like_sigint(cluster):
    exit_status, output = cluster["sigterm"]
    assert exit_status == 130 and "run the same command again" in output


def test_full_disk_error_names_the_file_and_the_run_resumes(cluster):
    exit_status, output = cluster["full-disk"]
    assert exit_status == 1 and f"{cluster['directory']}/disk/run/" in output
    assert "No space left" in output and "Traceback" not in output

    run_directory = cluster["directory"] / "full-disk-copy"
    run = analysis.load(run_directory).run
    finished_count = sum(run.has_ended(key) for key in run.records)
    results = run_in_process(cluster["study"], run_directory, trials=0, seeds=2)
    assert finished_count > 0 and results.is_complete
    assert len(results.trained) == len(results.trials) - finished_count


def test_usable_gpus_compute_the_features(cluster):
    max_error, output = cluster["features"]
    assert "Computing features on 4 CPU cores, 2 GPUs" in output
    assert max_error == 0
