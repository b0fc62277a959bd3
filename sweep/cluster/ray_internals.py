"""Every use of Ray's private API. Check these first when Ray is upgraded."""

import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import psutil
import ray
from ray._private import ray_constants
from ray._private.accelerators import NvidiaGPUAcceleratorManager
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.experimental.internal_kv import internal_kv_get_gcs_client
from ray.util.placement_group import PlacementGroup

from search_spaces.redaction import remove_credentials
from sweep.cluster.environment import override_attribute

set_process_title: Callable[[str], None] = ray._raylet.setproctitle  # type: ignore[attr-defined]
"""Pickled by its name in Ray, so it can be sent to workers that lack the `sweep` package."""


def bind_to_loopback() -> AbstractContextManager[None]:
    """Apply RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 to this process. Ray reads that variable only on import."""
    return override_attribute(ray_constants, "ENABLE_RAY_CLUSTER", False)


def disable_uv_runtime_env() -> AbstractContextManager[None]:
    """Stop Ray from uploading the working directory under `uv run`, unless the user has set its variable."""
    name = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
    return nullcontext() if name in os.environ else override_attribute(ray_constants, name, False)


def redact_command_line() -> None:
    """Remove credentials from this process's command line, which Ray's dashboard and `ps` show."""
    arguments = psutil.Process().cmdline()
    redacted_arguments = [remove_credentials(argument) for argument in arguments]
    if redacted_arguments != arguments:
        set_process_title(" ".join(redacted_arguments).encode(errors="backslashreplace").decode())


def count_nvidia_gpus() -> int:
    """Return how many GPUs NVIDIA's driver reports on this machine, whether or not torch can use them."""
    return NvidiaGPUAcceleratorManager.get_current_node_num_accelerators()


def get_trial_actor(trial: Any) -> Any:
    """Return the handle of the actor that runs a started Tune trial."""
    return trial.temporary_state.ray_actor


def release_spare_actor(controller: Any) -> None:
    """Stop the idle actor that Tune caches while any trial runs. A scheduler's hooks receive `controller`."""
    controller._tune_controller._cleanup_cached_actors(force_all=True)


class AutoscalerResponse(NamedTuple):
    """The autoscaler's response to a request. Both flags are False until it has seen the request."""

    is_starting: bool = False
    is_refused: bool = False
    failure: str = ""
    """The cloud provider's error, if it has failed to start a node."""


def get_autoscaler_response(request: PlacementGroup) -> AutoscalerResponse:
    """Return the autoscaler's current response to `request`. Ray does not expose its configured node types."""
    gcs_client = internal_kv_get_gcs_client()
    if v1_status := gcs_client.internal_kv_get(ray_constants.DEBUG_AUTOSCALING_STATUS.encode(), None):
        return _parse_v1_status(json.loads(v1_status), request)
    v2_state = GetClusterStatusReply.FromString(gcs_client.get_cluster_status()).autoscaling_state
    return _parse_v2_state(v2_state, request)


def _parse_v1_status(status: dict[str, Any], request: PlacementGroup) -> AutoscalerResponse:
    """Autoscaler v1, which a fixed-size cluster also runs, refuses a request by starting no node."""
    pending_bundles = [group["bundles"][0][0] for group, _ in status["load_metrics_report"]["pg_demand"]]
    report = status.get("autoscaler_report")
    if request.bundle_specs[0] not in pending_bundles or not report:
        return AutoscalerResponse()
    failures = [
        node_type["unavailable_node_information"]["description"]
        for node_type in report["node_availability_summary"]["node_availabilities"].values()
        if not node_type["is_available"]
    ]
    is_starting = bool(report["pending_launches"] or report["pending_nodes"] or failures)
    return AutoscalerResponse(
        is_starting=is_starting, is_refused=not is_starting, failure=failures[0] if failures else ""
    )


def _parse_v2_state(state: Any, request: PlacementGroup) -> AutoscalerResponse:
    if any(request.id.hex() in infeasible.details for infeasible in state.infeasible_gang_resource_requests):
        return AutoscalerResponse(is_refused=True)
    failures = [failed_request.reason for failed_request in state.failed_instance_requests]
    is_starting = bool(state.pending_instance_requests or state.pending_instances or failures)
    return AutoscalerResponse(is_starting=is_starting, failure=failures[0] if failures else "")
