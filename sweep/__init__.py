"""Find out what works in unsupervised domain adaptation, without target labels."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Literal

from search_spaces.errors import BadInput
from sweep import logging
from sweep.platforms import get_platform_error
from sweep.version import __version__

if TYPE_CHECKING:
    from analysis.results import Results

__all__ = ["BadInput", "__version__", "logging", "run"]

_Path = str | PathLike[str]


def run(
    study: _Path,
    *,
    source: _Path | Sequence[_Path] | None = None,
    target: _Path | None = None,
    data: _Path | None = None,
    budget: str | None = None,
    only: str | Sequence[str] | None = None,
    seeds: int | None = None,
    max_seeds: int | None = None,
    trials: int | None = None,
    replicate: int = 0,
    set: Mapping[str, Any] | None = None,
    labels: _Path | None = None,
    select_by: str | None = None,
    out: _Path | None = None,
    executor: Literal["tune", "in-process"] = "tune",
    address: str | None = None,
    gpus_per_trial: float | None = None,
    no_images: bool = False,
    dry_run: bool = False,
) -> "Results | None":
    """Run a study, or resume it, and write its tables and report. This is `sweep run` as a function.

    Messages go to standard output; `sweep.logging` silences or redirects them.

    Args:
        study: The name of a built-in study, or the path of a YAML file.
        source: The labelled domain, as a built-in name or a path. Several sources are joined by class name.
            By default the study runs on its own tasks.
        target: The domain to adapt to. Required if and only if `source` is given.
        data: The directory in which named data sets and relative paths are looked up, and to which
            built-in data sets are downloaded.
        budget: `smoke`, `quick`, `full`, or a budget that the study defines. The study sets the default.
        only: The hypotheses or methods to run, as a list or a comma-separated string. By default, all.
        seeds: The number of seeds per arm, at least 2. Overrides the budget.
        max_seeds: Add seeds to inconclusive comparisons, up to this number per arm.
        trials: The number of hyperparameter search trials per seed; 0 uses the default settings.
            Overrides the budget.
        replicate: The index of an independent replication, with other seeds and searches on the same splits.
        set: Settings to override and exclude from the search, such as `{"steps": 100, "coral.lr": 1e-3}`.
        labels: A table of target images and their labels, for training and evaluation.
        select_by: The unsupervised validation metric that selects hyperparameters and models, or
            `target-labels` to select on the labels of the target's validation split.
        out: The run directory, as a path or an `s3://` URI. By default, a directory under `runs/`.
        executor: `tune` trains jobs in parallel on Ray Tune. `in-process` trains them one at a time in the
            calling process, without Ray, so that breakpoints work. Both give the same numbers.
        address: The Ray cluster to join, as `HOST:PORT` or `auto`. By default a local Ray is started.
        gpus_per_trial: The fraction of a GPU that each trial reserves; 0 trains on CPUs.
        no_images: Exclude all images of the data from the run directory and its report, now and in every
            later command on this run.
        dry_run: Log the resolved settings and the planned jobs, and train nothing.

    Returns:
        The run's tables, or None for a dry run. A failed job raises nothing: check `Results.is_complete`.

    Raises:
        BadInput: An argument, the study, the data or the run directory is invalid, or the platform is not
            supported.

    Example:
        ```python
        results = sweep.run("methods", source="photos/studio", target="photos/field", set={"steps": 200})
        results.methods.query("recommended")
        ```
    """
    arguments = {name: value for name, value in locals().items() if value is not None}
    if message := get_platform_error():
        raise BadInput(message)

    # Imported late: torch and Ray take seconds to load, and invalid options are reported before that.
    from sweep.config.options import RunOptions

    options = RunOptions.from_arguments(**arguments | {"study": fspath(study)})

    from sweep.driver.runner import run_study

    return run_study(options)
