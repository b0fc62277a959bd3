"""When a run plans for GPUs, how it shares them, and what it reports about an unusable one."""

import re

import pytest
import torch

from sweep.cluster.connection import choose_gpu_fraction
from sweep.config.hardware import expects_gpu
from sweep.config.options import RunOptions
from sweep.config.study import load_study
from sweep.config.tasks import resolve_tasks
from tests.support.helpers import write_study
from trainables.execution import gpu
from trainables.execution.process import is_out_of_memory


@pytest.mark.parametrize(
    ("core_count", "gpu_count", "expected"), [(8, 4, 1 / 2), (2, 4, 1), (64, 1, 1 / 4), (8, 0, 0)]
)
def test_default_gpu_fraction_spreads_trials_over_all_gpus(tasks, core_count, gpu_count, expected):
    gpu_nodes = [{"Resources": {"CPU": core_count, "GPU": gpu_count}}] if gpu_count else []
    assert choose_gpu_fraction([tasks["steering"]], gpu_nodes) == expected


@pytest.mark.parametrize(
    ("nvidia_smi_output", "expected"),
    [
        ("550.54.15, 8.0", "'torch<2.15' .*/cu126$"),
        ("580.1, 9.0", "'torch' .*/cu130$"),
        pytest.param("580.82.07, 7.0", "'torch<2.15' .*/cu126$", id="V100"),
        pytest.param("570.133.20, 12.0", "'torch<2.12' .*/cu128$", id="RTX 5090"),
        pytest.param("570.133.20, 10.0", "'torch<2.12' .*/cu128$", id="B200"),
        ("565.57, 12.0", "upgrade the driver to 570"),
        ("515.65, 8.6", "upgrade the driver to 525"),
        pytest.param("535.1, 3.7", "no build of torch supports .* 3.7$", id="Kepler"),
        ("Field compute_cap is not a valid field to query.", "no NVIDIA driver of version 525"),
    ],
)
def test_unusable_gpu_error_names_a_build_for_its_driver_and_architecture(
    tmp_path, monkeypatch, nvidia_smi_output, expected
):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {nvidia_smi_output}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert re.search(expected, gpu.check_device("cuda:99"))
    assert not gpu.check_device("cpu")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("CUDA error: out of memory", True),
        ("CUBLAS_STATUS_ALLOC_FAILED when calling", True),
        ("shapes differ", False),
    ],
)
def test_allocation_failures_of_cuda_libraries_count_as_out_of_memory(message, expected):
    assert is_out_of_memory(RuntimeError(message)) == expected


@pytest.mark.parametrize("is_full_budget", [True, False])
def test_gpu_expectation_on_a_cluster_ignores_the_drivers_gpu(monkeypatch, is_full_budget):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert expects_gpu(RunOptions(study="hypotheses"), is_full_budget)
    assert expects_gpu(RunOptions(study="hypotheses", address="auto"), is_full_budget) == is_full_budget
    monkeypatch.setenv("RAY_ADDRESS", "10.8.0.1:6379")
    assert expects_gpu(RunOptions(study="hypotheses"), is_full_budget) == is_full_budget
    assert not expects_gpu(RunOptions(study="hypotheses", gpus_per_trial=0), is_full_budget)


def test_full_budget_fine_tunes_both_with_an_address_and_in_a_submitted_job(tmp_path, monkeypatch):
    study = write_study(tmp_path, {"backbone": "test_resnet", "image_size": 32}, budget="full")

    def is_frozen(**options):
        with load_study(RunOptions(study=str(study), **options)) as loaded_study:
            return next(resolve_tasks(loaded_study)).data_settings.frozen

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert is_frozen()
    assert not is_frozen(address="auto")
    monkeypatch.setenv("RAY_ADDRESS", "10.8.0.1:6379")
    assert not is_frozen()
