"""The driver: it locks a run directory, and trains the jobs that the directory lacks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from analysis.evaluation.loader import create_evaluators
from analysis.run_store.filesystem import FileStore
from analysis.run_store.heartbeat import Heartbeat
from analysis.run_store.run_directory import RunDirectory
from sweep.cluster.connection import open_cluster
from sweep.cluster.environment import suppress_thread_os_errors
from sweep.cluster.tune_executor import TuneExecutor
from sweep.config.hardware import expects_gpu, get_cluster_address
from sweep.config.options import RunOptions
from sweep.config.prepare import PreparedRun
from sweep.driver import lock, resume
from sweep.driver.progress import ProgressMonitor
from sweep.driver.stored_images import remove_stored_images
from sweep.driver.tensorboard import TensorBoardCallback
from sweep.engine.dispatcher import Dispatcher
from sweep.engine.executor import Executor, InProcessExecutor
from sweep.experiments.launcher import MethodLauncher
from sweep.experiments.planning import create_planner
from trainables.execution.process import GPU_DEVICE
from trainables.user_code.pinning import check_builtin_modules_unedited

logger = logging.getLogger(__name__)


class Driver:
    """Connects a run's experiments to the engine, and the engine to an executor. `open_driver` creates it."""

    def __init__(self, run: RunDirectory, prepared: PreparedRun, heartbeat: Heartbeat) -> None:
        self.run = run
        self.prepared = prepared
        self.heartbeat = heartbeat
        self.evaluators = create_evaluators(run)
        self.dispatcher = Dispatcher(
            create_planner(run, self.evaluators),
            MethodLauncher(prepared, report_images=run.manifest.stores_images),
            callbacks=[TensorBoardCallback(run)],
        )
        self._max_slot_count = 0

    def train(self, options: RunOptions) -> None:
        """Train every pending job on the executor that `options` name. Ray is not started if there is none."""
        run, heartbeat = self.run, self.heartbeat
        monitor = ProgressMonitor(run, self.evaluators, self.dispatcher, heartbeat)
        for message in run.corruption_messages:
            logger.info("%s; it will be recomputed", message)
        run.corruption_messages.clear()
        location = run.store.format_path("")
        logger.info("Run directory: %s (%d of %d jobs done)", location, heartbeat.done, heartbeat.total)

        if not self.dispatcher.is_finished:
            with self._open_executor(options) as executor:
                self._record_hardware(executor)
                logger.info(f"Training on {run.manifest.hardware}. {heartbeat.dashboard}".rstrip())
                with suppress_thread_os_errors(), monitor.show_progress():
                    executor.run(self.dispatcher, lambda: self._poll(executor, monitor))
        monitor.update(slots=1)
        self.dispatcher.checkpoints.delete_orphans()

    @contextmanager
    def _open_executor(self, options: RunOptions) -> Iterator[Executor]:
        code = [closure for task in self.prepared.tasks.values() for closure in task.worker_code.values()]
        if options.executor == "in-process":
            check_builtin_modules_unedited(name for closure in code for name in closure.modules)
            yield InProcessExecutor(GPU_DEVICE if expects_gpu(options, is_full_budget=False) else "cpu")
            return
        with open_cluster(
            self.run.store,
            self.prepared.worker_tasks,
            code,
            address=get_cluster_address(options),
            gpus_per_trial=options.gpus_per_trial,
        ) as cluster:
            self.heartbeat.dashboard = cluster.dashboard
            yield TuneExecutor(cluster)

    def _poll(self, executor: Executor, monitor: ProgressMonitor) -> None:
        slot_count = executor.count_slots()
        if slot_count > self._max_slot_count:
            self._record_hardware(executor)
            logger.info("The cluster has grown to %s.", self.run.manifest.hardware)
        monitor.poll(slot_count)

    def _record_hardware(self, executor: Executor) -> None:
        """The report names the cluster at its largest."""
        self._max_slot_count = executor.count_slots()
        self.run.manifest.hardware = executor.describe_hardware()
        self.run.save_manifest()


@contextmanager
def open_driver(store: FileStore, prepared: PreparedRun) -> Iterator[Driver]:
    """Lock a run directory, update it to the prepared run, and yield its driver.

    Call `resume.check_run_directory` first, since locking writes to the directory.

    Raises:
        BadInput: If another driver holds the lock.
    """
    with lock.lock_with_heartbeat(store) as heartbeat:
        run = resume.reopen_run(store, prepared)
        if not run.manifest.stores_images:
            remove_stored_images(run)
        resume.start_run(run, prepared)
        yield Driver(run, prepared, heartbeat)
