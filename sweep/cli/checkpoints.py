"""Reading of a finished run's checkpoints, for `export` and `translate`."""

from analysis.run_store.run_directory import RunDirectory
from search_spaces.errors import BadInput
from trainables.deployment.migrations import migrate_checkpoint
from trainables.training import checkpoint


def read_checkpoint(run: RunDirectory, key: str) -> checkpoint.State:
    """Read the final checkpoint of the complete job `key`, with its task in the current format.

    Raises:
        BadInput: The checkpoint is corrupt or missing. The message says how to retrain the job.
    """
    try:
        state = checkpoint.read(run.store.get_uri(run.records[key].checkpoint or ""))
    except checkpoint.UnreadableCheckpointError as error:
        record_path = run.store.format_path(f"jobs/{key}.json")
        raise BadInput(
            f"{error}; to retrain it, delete {record_path} and repeat the run's command"
        ) from error
    return migrate_checkpoint(state)
