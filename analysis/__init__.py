"""Analysis of stored runs: evaluation, hypothesis tests, model selection, tables and reports.

This package imports neither torch nor Ray.
"""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analysis.results import Results


def load(run: str | PathLike[str]) -> "Results":
    """Open a run's results as pandas frames.

    Args:
        run: The path or URI of a run directory. The run may be in progress, or have been moved.

    Returns:
        The results, as of this call. Each table is computed on first access.

    Raises:
        BadInput: If `run` is not a run directory, or its manifest, plan or labels are corrupt.

    Example:
        ```python
        import analysis

        results = analysis.load("runs/hypotheses-quick")
        results.verdicts.query("verdict == 'supported'")
        ```
    """
    # Imported here, so that `sweep status`, which uses only `run_store`, does not wait for pandas.
    from analysis.results import Results
    from analysis.run_store.run_directory import RunDirectory

    return Results(RunDirectory.open(run))
