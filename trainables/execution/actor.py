"""The Ray actor that runs a sweep's jobs, and the resources that Ray has assigned to an actor."""

import os
import pickle
import socket
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import ray
from ray import tune

from trainables.execution.attempt import Attempt
from trainables.execution.messages import JobSpec, StepResult
from trainables.execution.process import GPU_DEVICE, configure_allocator, free_memory, limit_threads
from trainables.user_code.pinning import ModuleSources, pin_modules

QUARANTINE_POLL_SECONDS = 2
"""The interval between two checks of an unusable GPU."""


def get_assigned_device() -> str:
    """Return the torch device of the current Tune trial. A trial that was assigned no GPU may still see some."""
    return GPU_DEVICE if ray.is_initialized() and ray.get_gpu_ids() else "cpu"


def configure_actor() -> None:
    """If this process is a Ray actor, limit it to its assigned resources and tune its allocator."""
    if ray.is_initialized() and ray.get_runtime_context().get_actor_id():
        _configure_actor_process()


@cache
def _configure_actor_process() -> None:
    configure_allocator()
    # Ray leaves an inherited OMP_NUM_THREADS unchanged, and lets an actor without a GPU see all of them.
    core_count = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
    limit_threads(max(1, int(core_count)))
    if not ray.get_gpu_ids():
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


class JobActor(tune.Trainable):
    """Hosts the Trainable of each job that it is assigned.

    Tune reuses an actor only for trials of the same class, and starting one takes seconds. So all trials of a sweep
    are of this class. Its config has `gpus` and `file_server`.
    """

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": 1, "GPU": config.get("gpus", 0)}])

    def setup(self, config: dict[str, Any]) -> None:
        configure_actor()
        self._spec: JobSpec | None = None
        self._attempt: Attempt | None = None
        self._has_run_job = False
        self._is_quarantined = False

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self._spec = None
        self._is_quarantined = False
        free_memory()
        return True

    def cleanup(self) -> None:
        if self._attempt:
            self._attempt.close()
            self._attempt = None

    def assign_job(
        self, modules: ModuleSources, pickled_spec: bytes, set_process_title: Callable[[str], None]
    ) -> None:
        """Set the job of the next steps.

        Args:
            modules: The job's code. It is pinned first, because unpickling the job imports some of it.
            pickled_spec: The `JobSpec`.
            set_process_title: Names this process in the dashboard and in `ps`.
        """
        self.cleanup()
        self._spec = None
        pin_modules(modules)
        self._spec = pickle.loads(pickled_spec)
        self._set_process_title = set_process_title

    def step(self) -> dict[str, Any]:
        spec = self._spec
        if spec is None:
            return {"done": True}  # The job for which this trial was created is no longer ready.
        completed_steps = self._attempt.completed_steps if self._attempt else 0
        # Ray resets the title at each call.
        self._set_process_title(f"ray::{spec.name}: step {completed_steps} of {spec.step_count}")

        if self._attempt is None:
            device = get_assigned_device()
            if refusal := self._check_quarantine(device):
                return {"result": refusal}
            self._has_run_job = True
            self._attempt = Attempt(spec, device=device, file_server=self.config["file_server"])
        result = self._attempt.step()
        # The dashboard opens an actor's log at this stream.
        print(f"{result.captured_output}{spec.name}: {result.summary}", file=sys.stderr, flush=True)  # noqa: T201
        return {"result": result}

    def _check_quarantine(self, device: str) -> StepResult | None:
        """Return an `unusable` result if this worker must not start its job, else None.

        The driver then sends the job elsewhere, and keeps this trial alive so that the worker gets no other job.
        """
        if device == "cpu":
            return None
        from trainables.execution.gpu import check_device

        error = check_device(device)
        if error and self._has_run_job:
            # Tune replaces an actor that raises.
            raise RuntimeError(f"CUDA context of worker {os.getpid()} is corrupted: {error}")
        if not error and not self._is_quarantined:
            return None
        if self._is_quarantined:
            time.sleep(QUARANTINE_POLL_SECONDS)
        self._is_quarantined = True
        return StepResult("unusable", reason=f"on {socket.gethostname()}, {error}" if error else "")
