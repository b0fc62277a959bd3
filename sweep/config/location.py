"""The naming rule of the default run directory. `sweep status` imports this, so it must not import torch."""

import glob
import re
from collections.abc import Sequence

from analysis.run_store.filesystem import FileStore

DEFAULT_PARENT_DIRECTORY = "runs"


def get_default_location(study: str, task_names: Sequence[str], budget: str, replicate: int) -> str:
    """Return the run directory to use without `--out`: `runs/STUDY[-TASK...]-BUDGET[-replicate-N]`."""
    parts = [study, *task_names, budget]
    if replicate:
        parts.append(f"replicate-{replicate}")
    return f"{DEFAULT_PARENT_DIRECTORY}/{_sanitize_name('-'.join(parts))}"


def get_location_pattern(out: str | None, study: str, budget: str) -> str:
    """Return a glob pattern for a run's `absolute_location`, before its task names are known.

    It matches `out`, or else every result of `get_default_location` for `study` and `budget`.
    """
    if out:
        return glob.escape(FileStore(out).absolute_location)
    parent = glob.escape(FileStore(DEFAULT_PARENT_DIRECTORY).absolute_location)
    return f"{parent}/{_sanitize_name(study)}-*{_sanitize_name(budget)}*"


def _sanitize_name(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", name)
