"""Checks that torch can use a worker's GPU, and recommends a torch build if it cannot."""

import re
import shutil
import subprocess
from typing import NamedTuple

import torch

from trainables.execution.process import is_out_of_memory


class TorchBuild(NamedTuple):
    """A CUDA build of torch, as PyTorch's support matrix lists it for Linux on x86-64."""

    name: str
    min_driver: int
    min_capability: float
    max_capability: float
    requirement: str
    """Excludes the releases of torch that no longer have this build."""


TORCH_BUILDS = (
    TorchBuild("cu130", 580, 7.5, float("inf"), "torch"),
    TorchBuild("cu126", 525, 5.0, 9.0, "torch<2.15"),
    TorchBuild("cu128", 570, 7.5, 12.1, "torch<2.12"),
)
"""In order of preference."""


def check_device(device: str) -> str:
    """Run a small kernel on `device`. Return an error message with a remedy, or "" if it succeeds."""
    try:
        torch.rand(2, device=device).sum().item()
    except (RuntimeError, AssertionError) as error:  # A build without CUDA raises AssertionError.
        first_line = str(error).strip().partition("\n")[0]
        return f"torch {torch.__version__} cannot use the GPU ({first_line}); {_diagnose_error(error)}"
    return ""


def get_device_name(device: str) -> str:
    """Return the product name of a CUDA device, or `device` itself for any other."""
    return torch.cuda.get_device_name(device) if torch.device(device).type == "cuda" else device


def _diagnose_error(error: BaseException) -> str:
    if is_out_of_memory(error):
        return "another process is using all its memory"
    command = ["nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    if not shutil.which(command[0]):
        return "no NVIDIA driver is installed on that node"
    output = subprocess.run(command, capture_output=True, text=True).stdout
    match = re.match(r"(?P<driver>\d+\.[\d.]+), (?P<capability>\d+\.\d+)", output)
    if not match:
        # Drivers that are too old for every build do not support the field compute_cap.
        min_driver = min(build.min_driver for build in TORCH_BUILDS)
        return f"no NVIDIA driver of version {min_driver} or later is running on that node"
    return _recommend_build(match["driver"], float(match["capability"]))


def _recommend_build(driver: str, capability: float) -> str:
    """Recommend a build of torch that has kernels for the GPU and that the driver can load."""
    hardware = f"driver {driver} and compute capability {capability}"
    builds = [build for build in TORCH_BUILDS if build.min_capability <= capability <= build.max_capability]
    if not builds:
        return f"no build of torch supports {hardware}"
    for build in builds:
        if int(driver.partition(".")[0]) >= build.min_driver:
            return (
                f"for {hardware}, install torch's {build.name} build: pip install --force-reinstall "
                f"'{build.requirement}' torchvision --index-url https://download.pytorch.org/whl/{build.name}"
            )
    min_driver = min(build.min_driver for build in builds)
    return f"no build of torch supports {hardware}; upgrade the driver to {min_driver} or later"
