"""Backfills derived metrics into the records of jobs that ended before a metric was added or edited."""

from analysis.run_store.job_records import Curve, JobRecord
from analysis.run_store.job_store import JobStore
from sweep.engine.interfaces import Launcher


def backfill_derived_metrics(jobs: JobStore, launcher: Launcher) -> bool:
    """Recompute every planned job's missing or outdated derived metrics, and return whether there were any."""
    has_changed = False
    for key, job in jobs.plan.jobs.items():
        record = jobs.records.get(key)
        digests = launcher.get_derived_metric_digests(job)
        if record is None or not record.curve or digests.items() <= record.derived_metric_digests.items():
            continue
        # The record may name another task that shares this job.
        curve = _recompute_curve(jobs, launcher, record.model_copy(update={"job": job}))
        jobs.save_record(
            record.model_copy(
                update={"curve": curve, "derived_metric_digests": record.derived_metric_digests | digests}
            )
        )
        has_changed = True
    return has_changed


def _recompute_curve(jobs: JobStore, launcher: Launcher, record: JobRecord) -> Curve:
    outputs = jobs.read_outputs(record.job.key)
    series = {name: values for name, values in outputs.items() if name in launcher.series_names}
    curve = []
    # Series are aligned at their ends, since a job may report an output at its last evaluation only.
    for index, metrics in enumerate(record.curve, start=-len(record.curve)):
        evaluation_outputs = {name: values[index] for name, values in series.items() if -index <= len(values)}
        curve.append(metrics | launcher.derive_metrics(record.job, evaluation_outputs))
    return curve
