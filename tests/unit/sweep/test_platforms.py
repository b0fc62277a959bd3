"""Supported operating systems, Python versions and GPUs."""

import platform
import shutil
import subprocess
import sys

import pytest
import torch

import sweep
from sweep.cluster import nodes
from sweep.platforms import get_platform_error
from tests.support.helpers import ROOT


def simulate_platform(monkeypatch, system, machine):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)


@pytest.mark.parametrize(
    ("system", "machine", "expected"),
    [("Windows", "AMD64", "WSL"), ("Darwin", "x86_64", "Rosetta"), ("FreeBSD", "amd64", "not on FreeBSD")],
)
def test_unsupported_platform_is_refused_in_one_line(run_cli, monkeypatch, system, machine, expected):
    simulate_platform(monkeypatch, system, machine)
    (line,) = run_cli("run", "hypotheses", status=2).splitlines()
    assert expected in line
    with pytest.raises(sweep.BadInput, match=expected):
        sweep.run("hypotheses")


@pytest.mark.parametrize(("system", "machine"), [("Darwin", "arm64"), ("Linux", "aarch64")])
def test_arm_platforms_are_supported(monkeypatch, system, machine):
    simulate_platform(monkeypatch, system, machine)
    assert get_platform_error() == ""


def test_platform_is_refused_before_heavy_imports():
    script = """
import atexit, platform, sys
platform.system = lambda: "Windows"
atexit.register(lambda: print(sorted({"numpy", "pyarrow", "ray", "torch"} & set(sys.modules))))
from sweep.cli import main
main()
"""
    process = subprocess.run(
        [sys.executable, "-c", script, "run", "hypotheses"], capture_output=True, text=True, cwd=ROOT
    )
    assert (process.returncode, process.stdout) == (2, "[]\n")


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_skips_outdated_python3(tmp_path):
    def run_make():
        command = [shutil.which("make"), "--dry-run", "--always-make", "--directory", ROOT, "run"]
        process = subprocess.run(command, capture_output=True, text=True, env={"PATH": str(tmp_path)})
        return process.stdout + process.stderr

    (tmp_path / "python3").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "python3").chmod(0o755)
    assert "needs Python 3.11 or later" in run_make()
    (tmp_path / "python3.12").symlink_to(sys.executable)
    assert "python3.12 -m venv .venv" in run_make()


@pytest.mark.parametrize(
    ("accelerator", "rocm_version", "expected_count"),
    [
        ("M2-Pro", None, 0),
        ("Intel-GPU-Max-1550", None, 0),
        ("AMD-Instinct-MI210", None, 0),
        ("AMD-Instinct-MI210", "7.0", 1),
        ("M60", None, 1),
        ("H100", None, 1),
    ],
)
def test_only_cuda_compatible_gpus_get_trials(monkeypatch, accelerator, rocm_version, expected_count):
    node = {"Alive": True, "Resources": {"CPU": 8, "GPU": 1, f"accelerator_type:{accelerator}": 1}}
    monkeypatch.setattr(nodes.ray, "nodes", lambda: [node])
    monkeypatch.setattr(torch.version, "hip", rocm_version)
    monkeypatch.setattr(nodes, "placement_group", None)  # Requesting one is an error: Ray would grant it.
    with nodes.acquire_nodes(1) as gpu_nodes:
        assert len(gpu_nodes) == expected_count
    assert nodes.count_slots(node, 0) == 8
