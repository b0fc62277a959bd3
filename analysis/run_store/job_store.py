"""The part of a run directory that the engine reads and writes: the plan, job records, outputs and proposals."""

import json
from collections.abc import Callable

from analysis.run_store.arrays import Arrays, pack_arrays, unpack_arrays
from analysis.run_store.filesystem import CorruptFileError, FileStore
from analysis.run_store.job_records import JobRecord, Plan, Settings, Status

PLAN_FILE = "plan.json"
CHECKPOINT_DIRECTORY = "checkpoints"
LOG_DIRECTORY = "logs"


class JobStore:
    """The jobs of one run. It holds every record in memory, and writes each change through.

    Args:
        store: The run's directory.
        parse_record: Converts the content of a record's file.

    Attributes:
        plan: The current plan. It is empty until a planner or a reader sets it.
        records: The record of each job that has reported, by key.
        corruption_messages: One message for each file that could not be read, and so counts as missing.
    """

    def __init__(
        self, store: FileStore, parse_record: Callable[[bytes], JobRecord] = JobRecord.model_validate_json
    ) -> None:
        self.store = store
        self.plan = Plan()
        self.records: dict[str, JobRecord] = {}
        self.corruption_messages: list[str] = []
        for name in store.list_names("jobs"):
            if not name.endswith(".json"):
                continue
            try:
                record = store.read(f"jobs/{name}", parse_record)
                self.records[record.job.key] = record
            except CorruptFileError as error:
                self.corruption_messages.append(str(error))
            except FileNotFoundError:
                continue  # A running driver has deleted it since the listing.

    @property
    def failures(self) -> list[JobRecord]:
        """The records of the planned jobs that failed."""
        return [self.records[key] for key in self.plan.jobs if self.get_status(key) == "failed"]

    def get_status(self, key: str) -> Status:
        return self.records[key].status if key in self.records else "pending"

    def has_ended(self, key: str) -> bool:
        return self.get_status(key) not in ("pending", "running")

    def save_plan(self) -> None:
        self.store.write(PLAN_FILE, self.plan)

    def save_record(self, record: JobRecord, outputs: Arrays | None = None) -> None:
        """Write a job's outputs, if given, and then its record, so that a record implies its outputs."""
        key = record.job.key
        if outputs is not None:
            self.store.write(f"outputs/{key}.npz", pack_arrays(outputs))
        self.store.write(f"jobs/{key}.json", record)
        self.records[key] = record

    def delete_record(self, key: str) -> None:
        """Make a job pending again."""
        self.store.delete(f"jobs/{key}.json")
        self.records.pop(key, None)

    def read_outputs(self, key: str) -> Arrays:
        """Return the arrays that a job reported, by name."""
        if not self.records[key].curve:
            return {}
        return self.store.read(f"outputs/{key}.npz", unpack_arrays)

    def save_proposal(self, search_id: str, trial_index: int, settings: Settings) -> None:
        self.store.write(f"searches/{search_id}/{trial_index}.json", json.dumps(settings))

    def read_proposals(self, search_id: str) -> dict[int, Settings]:
        """Return the settings that the sampler has proposed in a search, by trial index."""
        proposals = {}
        for name in self.store.list_names(f"searches/{search_id}"):
            stem = name.removesuffix(".json")
            if stem.isdecimal():
                try:
                    proposals[int(stem)] = self.store.read(f"searches/{search_id}/{name}", json.loads)
                except CorruptFileError as error:
                    self.corruption_messages.append(str(error))
        return proposals
