"""Finds the jobs whose user code read a file that has changed since."""

from functools import cache

from analysis.run_store.job_store import JobStore
from trainables.user_code.dependencies import fingerprint_file


def find_stale_jobs(jobs: JobStore) -> tuple[set[str], set[str]]:
    """Return the keys of those jobs and of their descendants, and the paths of the changed files.

    A file that this machine lacks, such as one on a worker's local disk, counts as unchanged.
    """
    get_fingerprint = cache(fingerprint_file)
    stale_keys, changed_paths = set(), set()
    for key, record in jobs.records.items():
        for path, expected in record.dependencies.items():
            if get_fingerprint(path) not in (expected, None):
                stale_keys.add(key)
                changed_paths.add(path)

    generation = set(stale_keys)
    while generation:
        generation = {
            key
            for key, record in jobs.records.items()
            if key not in stale_keys and not generation.isdisjoint(record.job.parents.values())
        }
        stale_keys |= generation
    return stale_keys, changed_paths
