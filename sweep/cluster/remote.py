"""Joins an existing Ray cluster, checks that its nodes share the run directory, and serves them input files."""

import logging
import socket
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import search_spaces
import trainables
from analysis.run_store.filesystem import FileStore
from search_spaces.errors import BadInput
from search_spaces.filesystem import open_filesystem
from sweep.cluster.nodes import Node
from sweep.cluster.ray_internals import disable_uv_runtime_env, redact_command_line
from trainables.execution.process import get_thread_variables
from trainables.user_code import CodeClosure

CHUNK_BYTES = 32 << 20
CONNECT_TIMEOUT_SECONDS = 10
PROBE_TIMEOUT_SECONDS = 120


@contextmanager
def join_cluster(address: str, code: Iterable[CodeClosure]) -> Iterator[str]:
    """Connect to a Ray cluster, unless the calling program has already connected to one.

    Args:
        address: HOST:PORT of the cluster's head, or `auto`.
        code: Its user code is uploaded for the workers, along with `trainables` and `search_spaces`.

    Yields:
        A sentence that tells the user how to open the dashboard; empty if that is unknown.

    Raises:
        BadInput: If the connection fails.
    """
    redact_command_line()
    if ray.is_initialized():
        yield ""
        return
    _check_address(address)
    user_roots = {root for closure in code for root in closure.user_roots}
    package_roots = [Path(str(package.__file__)).parent for package in (trainables, search_spaces)]
    runtime_env = {
        "py_modules": [str(root) for root in (*package_roots, *sorted(user_roots))],
        "env_vars": get_thread_variables(1),
    }
    try:
        with disable_uv_runtime_env():
            context = ray.init(
                address, runtime_env=runtime_env, logging_level=logging.CRITICAL, log_to_driver=False
            )
    except (ConnectionError, ray.exceptions.RayError) as error:
        raise BadInput(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield f"Ray dashboard: http://{context.dashboard_url}" if context.dashboard_url else ""
    finally:
        ray.shutdown()


def check_shared_storage(store: FileStore, nodes: list[Node]) -> None:
    """Check that a file written to `store` by each node is visible to the driver.

    It is not enough that the path exists on every node, since each may have a separate directory there.

    Raises:
        BadInput: For the first node that fails the check.
    """

    # A local function is pickled by value, so workers do not need the `sweep` package.
    def write_probe(uri: str) -> None:
        filesystem, path = open_filesystem(uri)
        filesystem.open_output_stream(path).close()

    remote_function: Any = ray.remote(write_probe)
    probes = []
    for node in nodes:
        name = f"probe-{uuid.uuid4().hex}"
        pinned_function = remote_function.options(**_pin_to_node(node["NodeID"]))
        probes.append((node, name, pinned_function.remote(store.get_uri(name))))

    errors = [(node, _collect_probe(store, name, future)) for node, name, future in probes]
    for node, error in errors:
        if error:
            raise BadInput(
                f"the node {node['NodeManagerAddress']} cannot reach {store.format_path('')} ({error}); "
                "set --out to a shared path or an s3:// URI"
            )


@contextmanager
def serve_files(paths: Iterable[Path]) -> Iterator[str]:
    """Put files in Ray's object store, in chunks of CHUNK_BYTES.

    Yields:
        The name of an actor whose `list_chunks(filename)` returns the object references of a file's chunks.
    """

    # A local class is pickled by value, so workers do not need the `sweep` package.
    class FileServer:
        def __init__(self, chunks_by_filename: dict[str, list[Any]]) -> None:
            self.chunks_by_filename = chunks_by_filename

        def list_chunks(self, filename: str) -> list[Any]:
            return self.chunks_by_filename[filename]

    chunks_by_filename = {path.name: _put_chunks(path) for path in paths}
    name = f"sweep-data-{uuid.uuid4().hex}"
    driver_node_id = ray.get_runtime_context().get_node_id()
    actor_class: Any = ray.remote(FileServer)
    actor = actor_class.options(name=name, **_pin_to_node(driver_node_id)).remote(chunks_by_filename)
    try:
        yield name
    finally:
        ray.kill(actor)


def _check_address(address: str) -> None:
    """Raise BadInput if nothing listens at `address`, where `ray.init` would retry for many minutes."""
    if address.startswith(("ray://", "http://", "https://")):
        raise BadInput(
            f"--address takes HOST:PORT or auto on a node of the cluster; for {address}, use ray job submit"
        )
    if address in ("auto", "local"):
        return
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, ValueError, OverflowError) as error:
        raise BadInput(f"no Ray cluster is listening at {address} (HOST:PORT): {error}") from error


def _pin_to_node(node_id: str) -> dict[str, Any]:
    """Return the options that run a task or an actor on one node, even if all its cores are reserved."""
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}


def _collect_probe(store: FileStore, name: str, future: Any) -> str | None:
    """Wait for a node to write the file `name`, delete the file, and return an error message or None."""
    try:
        ray.get(future, timeout=PROBE_TIMEOUT_SECONDS)
        message = None if store.exists(name) else "it has a different directory at that path"
    except ray.exceptions.TaskUnschedulableError:
        message = None  # The autoscaler has just removed the node.
    except ray.exceptions.RayError as error:
        message = str(error).strip().splitlines()[-1]
    store.delete(name)
    return message


def _put_chunks(path: Path) -> list[Any]:
    with path.open("rb") as file:
        return [ray.put(chunk) for chunk in iter(partial(file.read, CHUNK_BYTES), b"")]
