"""`sweep run --dry-run`: each setting with the config source that set it, and the planned jobs."""

import logging
from collections import Counter, defaultdict

from analysis.evaluation.loader import create_evaluators
from analysis.run_store.job_records import Plan
from analysis.run_store.manifest import Manifest
from analysis.run_store.run_directory import RunDirectory
from sweep.config.prepare import PreparedRun
from sweep.config.prepared_task import PreparedTask
from sweep.config.settings import DEFAULT_SOURCE, ResolvedSettings
from sweep.experiments.planning import create_planner
from sweep.formatting import TextTable, format_search_space, format_value

logger = logging.getLogger(__name__)


def log_plan(run: RunDirectory, prepared: PreparedRun) -> None:
    """Log tables of the settings, jobs and hypotheses, and the total amount of training."""
    manifest = run.manifest
    plan = create_planner(run, create_evaluators(run)).build_plan()
    for name, task in prepared.tasks.items():
        logger.info("")
        logger.info(_tabulate_settings(name, task, include_search=manifest.trials > 1))
    logger.info(_tabulate_jobs(manifest, plan))
    logger.info(_tabulate_hypotheses(manifest))

    done_count = sum(run.has_ended(key) for key in plan.jobs)
    step_count = sum(job.settings["steps"] for job in plan.jobs.values())
    summary = (
        f"{len(plan.searches)} searches, {len(plan.jobs)} jobs ({done_count} done), "
        f"{manifest.seed_count} seeds per arm, and {step_count:,} steps before ASHA prunes any trial."
    )
    if len(manifest.interim_analyses) > 1:
        summary += f" Inconclusive comparisons get up to {manifest.interim_analyses[-1].seed_count} seeds."
    logger.info(f"{summary} Nothing was trained.")


def _tabulate_jobs(manifest: Manifest, plan: Plan) -> TextTable:
    job_counts = Counter((job.task, job.method, job.stage) for job in plan.jobs.values())
    rows = []
    for task_name, task in manifest.tasks.items():
        for method, info in task.methods.items():
            stage_counts = [job_counts[task_name, method, stage] for stage in ("tune", "confirm")]
            rows.append([task_name, method, info.settings["steps"], *stage_counts])
    return TextTable(["task", "method", "steps", "trials", "confirmations"], rows)


def _tabulate_hypotheses(manifest: Manifest) -> TextTable:
    rows = [
        [hypothesis.name, hypothesis.task, ", ".join(hypothesis.arms), ", ".join(hypothesis.margins)]
        for hypothesis in manifest.hypotheses
    ]
    return TextTable(["hypothesis", "task", "arms", "metrics"], rows)


def _tabulate_settings(task_name: str, task: PreparedTask, *, include_search: bool) -> TextTable:
    """For the images and each method, list the settings by config source, in increasing precedence."""
    sections = {"images": task.config.resolved_data_settings}
    sections |= {method: task.config.resolve_settings(method) for method in task.info.methods}
    precedence = [DEFAULT_SOURCE, *task.config.config_sources]
    rows = []
    for section, settings in sections.items():
        descriptions = _describe_by_source(settings, include_search)
        # A source that is not in `precedence` comes last.
        sources = [source for source in dict.fromkeys([*precedence, *descriptions]) if source in descriptions]
        for index, source in enumerate(sources):
            rows.append([section if index == 0 else "", source, ", ".join(descriptions[source])])
    return TextTable([task_name, "set by", "settings"], rows)


def _describe_by_source(settings: ResolvedSettings, include_search: bool) -> dict[str, list[str]]:
    descriptions = defaultdict(list)
    for name, value in settings.values.items():
        descriptions[settings.value_sources[name]].append(f"{name}={format_value(value)}")
    if include_search:
        for name, space in settings.space.items():
            descriptions[settings.space_sources[name]].append(f"{name} searched {format_search_space(space)}")
    return descriptions
