"""Names the checkpoints of a run, and decides which are kept."""

import logging
import re
import uuid

from analysis.run_store.job_records import Job, Plan
from analysis.run_store.job_store import CHECKPOINT_DIRECTORY
from search_spaces.redaction import remove_credentials
from sweep.engine.planner import Planner

logger = logging.getLogger(__name__)

CHECKPOINT_NAME = re.compile(r"(?P<key>[0-9a-f]{16})-[0-9a-f]{8}-\d+")


def create_checkpoint_template(job: Job) -> str:
    """Return a path with an `{evaluation}` field, for the checkpoints of one attempt.

    It is unique, because the worker of a killed driver may still be writing those of an earlier attempt.
    """
    return f"{CHECKPOINT_DIRECTORY}/{job.key}-{uuid.uuid4().hex[:8]}-{{evaluation}}"


class CheckpointManager:
    """Keeps the final checkpoints of parent jobs, and those that an experiment has asked for."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self.jobs = planner.jobs
        self._indexed_plan: Plan | None = None
        self._parent_keys: set[str] = set()

    def should_keep(self, key: str) -> bool:
        """Return whether to keep a job's final checkpoint."""
        plan = self.jobs.plan
        if self._indexed_plan is not plan:
            self._indexed_plan = plan
            self._parent_keys = {parent for job in plan.jobs.values() for parent in job.parents.values()}
        return key in self._parent_keys or key in self.planner.checkpointed_keys

    def invalidate(self, reader: Job, redacted_uri: str) -> None:
        """Retrain the job that wrote a checkpoint which `reader`, the same job or its child, could not load."""
        store = self.jobs.store
        for key in (reader.key, *reader.parents.values()):
            record = self.jobs.records.get(key)
            if (
                record
                and record.checkpoint
                and remove_credentials(store.get_uri(record.checkpoint)) == redacted_uri
            ):
                path = store.format_path(record.checkpoint)
                logger.info("The checkpoint %s is corrupt or missing; retraining %s", path, record.job.name)
                self.jobs.delete_record(key)

    def delete_orphans(self) -> None:
        """Delete the checkpoints that lost workers and killed drivers left. Any other file there is the user's."""
        referenced_paths = {record.checkpoint for record in self.jobs.records.values()}
        known_keys = self.jobs.plan.jobs.keys() | self.jobs.records.keys()
        for name in self.jobs.store.list_names(CHECKPOINT_DIRECTORY):
            path = f"{CHECKPOINT_DIRECTORY}/{name}"
            match = CHECKPOINT_NAME.fullmatch(name)
            if match and match["key"] in known_keys and path not in referenced_paths:
                self.jobs.store.delete_directory(path)
