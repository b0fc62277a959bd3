"""The default executor: one Ray Tune Tuner, whose searcher, scheduler and callback delegate to the dispatcher.

A Tune trial is one attempt at a job. Tune starts its pending trials in no fixed order, and may starve one. So a
trial only requests an actor, and is assigned the most urgent job once it has one.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ray import cloudpickle, tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from search_spaces.errors import BadInput
from sweep.cluster import ray_internals
from sweep.cluster.connection import Cluster
from sweep.cluster.environment import override_environment
from sweep.engine.dispatcher import MAX_LOST_WORKERS, Dispatcher
from trainables.execution.actor import JobActor

IDLE_ACTOR_TIMEOUT_SECONDS = 5
"""An actor that has been idle for this long is stopped, so that an autoscaler can remove its node."""
SHORT_JOB_SECONDS = 1
"""After a job this short, its trial takes the next job, since starting a trial would dominate the time."""
TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # The searcher sets the limit, which grows with the cluster.
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1e9",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # The newer output prints even at verbosity 0.
}


class TuneExecutor:
    """Runs jobs as Tune trials on a Ray cluster, with reused actors."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def count_slots(self) -> int:
        return self.cluster.count_slots()

    def describe_hardware(self) -> str:
        return self.cluster.describe_hardware()

    def run(self, dispatcher: Dispatcher, poll: Callable[[], None] = lambda: None) -> None:
        """Run jobs until none is left, and call `poll` several times a second.

        Raises:
            OSError: If no worker can train, or the run directory cannot be written.
        """
        dispatcher.shares_gpus = 0 < self.cluster.gpus_per_trial < 1
        searcher = _JobSearcher(dispatcher, self.cluster)
        tuner = tune.Tuner(
            JobActor,
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=_JobScheduler(dispatcher, self.cluster),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=str(self.cluster.scratch_directory),
                callbacks=[_TrialCallback(searcher, poll)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        )
        try:
            with override_environment(**TUNE_ENVIRONMENT):
                tuner.fit()
        except _FatalError as fatal:
            cause = fatal.cause
            if not isinstance(cause, BadInput | OSError):
                raise cause from None
            error_class = BadInput if isinstance(cause, BadInput) else OSError
            raise error_class(f"{cause}. Finished jobs are kept, and the same command resumes.") from cause


class _FatalError(BaseException):
    """Carries an exception out of a Tune hook. Tune would log an `Exception` and continue."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(cause)
        self.cause = cause


@contextmanager
def _propagate_fatal_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _FatalError(error) from error


class _Unpickled:
    """Keeps an object out of Tune's snapshots. Nothing reads them, since a run resumes from its own records."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ()


def _assign_job(dispatcher: Dispatcher, trial: Any, whole_gpu: bool) -> bool:
    """Send a ready job to a trial's actor, and return whether there was one."""
    spec = dispatcher.start_job(trial.trial_id, whole_gpu)
    if spec is None:
        return False
    # An actor executes its calls in order, so it has the job before its next step. The dashboard shows `name`.
    actor = ray_internals.get_trial_actor(trial)
    actor.assign_job.options(name=spec.name).remote(
        spec.launch.modules, cloudpickle.dumps(spec), ray_internals.set_process_title
    )
    return True


class _JobSearcher(_Unpickled, Searcher):
    """Creates a trial for each ready job, up to the cluster's capacity."""

    def __init__(self, dispatcher: Dispatcher, cluster: Cluster) -> None:
        super().__init__()
        self.dispatcher = dispatcher
        self.cluster = cluster
        self.pending_trials: dict[str, bool] = {}
        """The trials that have no actor yet, and whether each has requested a whole GPU."""

    @_propagate_fatal_errors()
    def suggest(self, trial_id: str) -> Any:
        dispatcher, cluster = self.dispatcher, self.cluster
        if dispatcher.is_finished:
            return Searcher.FINISHED
        if dispatcher.quarantined and len(dispatcher.quarantined) >= cluster.count_slots():
            reason = next(iter(dispatcher.quarantined.values()))
            raise OSError(f"no worker can train: {reason}. Use --gpus-per-trial 0 to train on the CPU")

        # While a job waits for a whole GPU, no fraction is requested, or no GPU would ever become free.
        whole_gpu_job_count = dispatcher.count_whole_gpu_jobs()
        if whole_gpu_job_count:
            needs_trial = whole_gpu_job_count > sum(self.pending_trials.values())
        else:
            pending_count = len(self.pending_trials)
            trial_count = pending_count + len(dispatcher.running) + len(dispatcher.quarantined)
            needs_trial = trial_count < cluster.get_max_trials() and dispatcher.queue.has_more_than(
                pending_count
            )
        if not needs_trial:
            return None
        self.pending_trials[trial_id] = whole_gpu_job_count > 0
        return {
            "file_server": cluster.file_server,
            "gpus": 1 if whole_gpu_job_count else cluster.gpus_per_trial,
        }

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Do nothing: the scheduler has handled the last result."""

    def save(self, checkpoint_path: str) -> None:
        """Do nothing; see `_Unpickled`."""


class _JobScheduler(_Unpickled, FIFOScheduler):
    """Passes each result to the dispatcher, which decides whether the trial continues."""

    def __init__(self, dispatcher: Dispatcher, cluster: Cluster) -> None:
        super().__init__()
        self.dispatcher = dispatcher
        self.cluster = cluster
        self._last_stop_time = 0.0

    @_propagate_fatal_errors()
    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        dispatcher, step_result = self.dispatcher, result["result"]
        running = dispatcher.running.get(trial.trial_id)
        if dispatcher.handle_result(trial.trial_id, step_result):
            return TrialScheduler.CONTINUE
        was_short = (
            step_result.metrics and running and time.monotonic() - running.start_time < SHORT_JOB_SECONDS
        )
        if was_short and not dispatcher.whole_gpu_keys and _assign_job(dispatcher, trial, whole_gpu=False):
            return TrialScheduler.CONTINUE
        self._last_stop_time = time.monotonic()
        return TrialScheduler.STOP

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Choose none, since any trial will do. The inherited method scans all past trials at every iteration."""
        if self.cluster.may_scale and time.monotonic() - self._last_stop_time > IDLE_ACTOR_TIMEOUT_SECONDS:
            ray_internals.release_spare_actor(tune_controller)


class _TrialCallback(_Unpickled, tune.Callback):
    """Assigns a job to each trial that starts, and reports lost workers."""

    def __init__(self, searcher: _JobSearcher, poll: Callable[[], None]) -> None:
        self.searcher = searcher
        self.dispatcher = searcher.dispatcher
        self.poll = poll
        self._failed_start_count = 0

    @_propagate_fatal_errors()
    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._failed_start_count = 0
        _assign_job(self.dispatcher, trial, whole_gpu=self.searcher.pending_trials.pop(trial.trial_id))

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        result.pop("result", None)  # Tune keeps every trial's last result in memory.

    @_propagate_fatal_errors()
    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        # A trial ends while its job is still running only if its actor could not unpickle the job.
        error = "The worker could not unpickle its job. Check that it has the same packages as the driver."
        self.dispatcher.handle_lost_worker(trial.trial_id, error)

    @_propagate_fatal_errors()
    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        error = str(trial.get_error())
        had_started = self.searcher.pending_trials.pop(trial.trial_id, None) is None
        if had_started:
            self.dispatcher.handle_lost_worker(trial.trial_id, error)
        elif not self.dispatcher.running:
            self._failed_start_count += 1
            if self._failed_start_count > MAX_LOST_WORKERS * max(1, self.searcher.cluster.count_slots()):
                raise OSError(f"no worker can start: {error.strip().splitlines()[-1]}")

    @_propagate_fatal_errors()
    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        self.poll()
