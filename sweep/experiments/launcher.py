"""Launches a method's job as its Trainable from `trainables.tune`."""

from analysis.run_store.arrays import Arrays
from analysis.run_store.job_records import Job
from analysis.run_store.run_directory import PER_EVALUATION_OUTPUTS
from sweep.config.prepare import PreparedRun
from sweep.engine.interfaces import Launcher
from sweep.experiments.templates import has_brief_evaluations
from trainables.execution.messages import Launch
from trainables.tune import JobOptions, find_trainable


class MethodLauncher(Launcher):
    """Gives each job its task and its code, and derives the study's custom scores from its predictions.

    Args:
        prepared: The run's tasks.
        report_images: Whether jobs may return example frames.
    """

    series_names = PER_EVALUATION_OUTPUTS

    def __init__(self, prepared: PreparedRun, report_images: bool) -> None:
        self.tasks = prepared.tasks
        self.report_images = report_images

    def build_launch(self, job: Job) -> Launch:
        task = self.tasks[job.task]
        method = task.info.methods[job.method]
        trainable = find_trainable(method.import_path)
        options = JobOptions(
            method=method.import_path,
            settings=job.settings,
            predict_all_splits=job.stage == "confirm",
            brief_evaluations=has_brief_evaluations(method, job.stage, job.seed),
            report_images=self.report_images,
        )
        return Launch(
            trainable=f"{trainable.__module__}:{trainable.__name__}",
            config={"task": task.get_worker_task(job.method), "job": options},
            modules=task.worker_code[job.method].modules,
        )

    def get_derived_metric_digests(self, job: Job) -> dict[str, str]:
        return self.tasks[job.task].info.custom_validators

    def derive_metrics(self, job: Job, outputs: Arrays) -> dict[str, float]:
        return self.tasks[job.task].compute_custom_scores(outputs)
