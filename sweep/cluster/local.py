"""Starts a local Ray cluster that listens on loopback only, requires a token, and makes no outbound request."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import ray
import torch

from sweep.cluster.environment import override_environment
from sweep.cluster.ray_internals import (
    bind_to_loopback,
    count_nvidia_gpus,
    disable_uv_runtime_env,
    redact_command_line,
)
from trainables.execution.process import count_cores, get_thread_variables

OBJECT_STORE_BYTES = 200 << 20
"""Images are memory-mapped files, so only results pass through the object store."""
MAX_TMPDIR_BYTES = 28
"""The path of a Unix socket is limited to 103 bytes, and Ray appends up to 75."""
GENERATED_TOKEN = secrets.token_hex(32)
"""Generated once per process, because Ray caches the first token that it reads."""


@contextmanager
def start_local_ray(scratch_directory: Path, use_gpus: bool = True) -> Iterator[str]:
    """Start Ray on this machine. On exit, every process that it has started is ended.

    Args:
        scratch_directory: An existing directory for temporary files.
        use_gpus: Whether to give Ray this machine's CUDA GPUs.

    Yields:
        A sentence that tells the user how to open the dashboard; empty if there is none.
    """
    redact_command_line()
    token_path = _ensure_token_file(scratch_directory)
    preexisting_processes = _find_ray_processes()
    with (
        _shorten_path(tempfile.gettempdir()) as tmpdir,
        _shorten_path(os.environ.get("RAY_TMPDIR") or tmpdir) as ray_tmpdir,
        override_environment(
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
            RAY_USAGE_STATS_ENABLED="0",
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN_PATH=str(token_path),
            RAY_TMPDIR=ray_tmpdir,
        ),
        bind_to_loopback(),
    ):
        try:
            dashboard_address = _initialize_ray(scratch_directory, tmpdir, use_gpus)
            yield _describe_dashboard(dashboard_address, token_path)
        finally:
            started_processes = _find_ray_processes() - preexisting_processes
            ray.shutdown()
            # Ray's agents and workers would keep running for several seconds.
            for process in started_processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def _initialize_ray(scratch_directory: Path, tmpdir: str, use_gpus: bool) -> str | None:
    """Call `ray.init`, and return the dashboard's address."""
    # Ray's head queries three cloud metadata endpoints unless its home directory has this file.
    head_home = scratch_directory / "home"
    head_home.mkdir()
    (head_home / "ray_bootstrap_config.yaml").write_text("{}")
    # Workers get the user's home directory, which has caches and cloud credentials.
    worker_variables = {"HOME": str(Path.home()), **get_thread_variables(1)}
    with (
        override_environment(HOME=str(head_home), TMPDIR=tmpdir, PYTHONPATH=os.pathsep.join(sys.path)),
        disable_uv_runtime_env(),
    ):
        context = ray.init(
            "local",
            num_cpus=count_cores(),
            num_gpus=None if use_gpus and _has_cuda_gpu() else 0,
            object_store_memory=OBJECT_STORE_BYTES,
            runtime_env={"env_vars": worker_variables},
            logging_level=logging.CRITICAL,
            log_to_driver=False,
        )
    return context.dashboard_url


def _describe_dashboard(address: str | None, token_path: Path) -> str:
    if not address:
        return ""
    token_source = "RAY_AUTH_TOKEN" if os.environ.get("RAY_AUTH_TOKEN") else token_path
    return f"Ray dashboard: http://{address} (it asks for the token in {token_source})"


def _has_cuda_gpu() -> bool:
    # Ray's detection also counts the GPUs of Apple, AMD and Intel. An NVIDIA GPU that torch cannot use does
    # count here, so that the run fails with the name of the torch build to install.
    return torch.cuda.is_available() or count_nvidia_gpus() > 0


def _find_ray_processes() -> set[psutil.Process]:
    """Return the child processes that run a file of the `ray` package, and their descendants."""
    package_prefix = f"{Path(ray.__file__).parent}{os.sep}"
    processes = set()
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(argument.startswith(package_prefix) for argument in child.cmdline()):
                processes |= {child, *child.children(recursive=True)}
    return processes


def _ensure_token_file(scratch_directory: Path) -> Path:
    """Return the token file that `ray get-auth-token` reads or, if it cannot be created, a temporary one."""
    default_path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    try:
        return default_path if default_path.exists() else _write_token(default_path)
    except OSError:
        return _write_token(scratch_directory / "auth_token")


def _write_token(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_text(GENERATED_TOKEN)
    return path


@contextmanager
def _shorten_path(directory: str) -> Iterator[str]:
    """Yield `directory` or, if its path exceeds MAX_TMPDIR_BYTES, a temporary symbolic link to it."""
    if len(os.fsencode(directory)) <= MAX_TMPDIR_BYTES:
        yield directory
        return
    Path(directory).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="sweep-", dir="/tmp") as link_directory:
        link = Path(link_directory, "tmp")
        link.symlink_to(Path(directory).absolute())
        yield str(link)
