"""The commands' arguments, options and help, and the entry point.

Each command imports its implementation from `sweep.cli.commands` when it runs, so that `--help`, `list` and
`status` do not wait for torch or Ray.
"""

import atexit
import gc
import logging
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import sweep
from search_spaces.errors import BadInput
from sweep.cli.console import format_error, open_console
from sweep.logging import set_verbosity
from sweep.platforms import get_platform_error

if TYPE_CHECKING:
    from sweep.config.options import RunOptions

logger = logging.getLogger(__name__)

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, help=sweep.__doc__
)


class ExecutorName(StrEnum):
    """The values of `--executor`."""

    TUNE = "tune"
    IN_PROCESS = "in-process"


SOURCE_HELP = (
    "The labelled source domain: a built-in name or a path. Repeat it to join sources by class name."
)
TARGET_HELP = "The target domain to adapt to: a built-in name or a path. It needs no labels."

RunArgument = Annotated[str, Argument(metavar="RUN", help="A run directory: a path or an s3:// URI.")]
StudyArgument = Annotated[str, Argument(help="The name of a built-in study (see `list`), or a YAML file.")]
# An option that names an input is a list, so that a repeat is joined or refused instead of replacing a value.
SourceOption = Annotated[list[str] | None, Option(help=SOURCE_HELP)]
TargetOption = Annotated[list[str] | None, Option(help=TARGET_HELP)]
DataOption = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="The directory in which named data sets and relative paths are looked up, and to which "
        "built-in data sets are downloaded.",
    ),
]
BudgetOption = Annotated[
    str | None,
    Option(
        help="The preset of seeds, trials, steps and image size: smoke, quick (most studies' default) "
        "or full."
    ),
]
SetOption = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a setting and exclude it from the search: steps=100 for all methods, coral.steps=100 "
        "for one. Repeatable.",
    ),
]
NoImagesOption = Annotated[
    bool,
    Option(
        "--no-images",
        help="Exclude all images of the data from the run and its report, now and in later commands.",
    ),
]
TrustCodeOption = Annotated[
    bool,
    Option(
        "--trust-code",
        help="Import, and so execute, the modules outside this package that the run or model names.",
    ),
]
TaskOption = Annotated[str | None, Option(help="The task's name. Required if the run has several tasks.")]


@app.callback()
def configure_app(
    verbose: Annotated[
        bool, Option("--verbose", help="Write a debug log and tracebacks to standard error.")
    ] = False,
) -> None:
    if verbose:
        set_verbosity(logging.DEBUG)
    if message := get_platform_error():
        raise BadInput(message)


@app.command("run")
def handle_run(
    study: StudyArgument,
    source: SourceOption = None,
    target: TargetOption = None,
    data: DataOption = None,
    budget: BudgetOption = None,
    only: Annotated[
        list[str] | None, Option(metavar="A,B", help="Run only these hypotheses or methods of the study.")
    ] = None,
    seeds: Annotated[int | None, Option(help="The number of seeds per arm. Overrides the budget.")] = None,
    max_seeds: Annotated[
        int | None, Option(help="Add seeds to inconclusive comparisons, up to this number per arm.")
    ] = None,
    trials: Annotated[
        int | None,
        Option(help="The number of hyperparameter search trials per seed; 0 uses the default settings."),
    ] = None,
    replicate: Annotated[
        int,
        Option(help="The index of an independent replication: other seeds and searches, the same splits."),
    ] = 0,
    assignments: SetOption = None,
    labels: Annotated[
        list[Path] | None,
        Option(
            metavar="TABLE", help="A table of target images and their labels, for training and evaluation."
        ),
    ] = None,
    select_by: Annotated[
        str | None,
        Option(
            help="The unsupervised validation metric that selects hyperparameters and models (see `list`), "
            "or target-labels to select on the labels of the target's validation split."
        ),
    ] = None,
    out: Annotated[
        str | None,
        Option(
            metavar="RUN", help="The run directory: a path or an s3:// URI. By default it is under runs/."
        ),
    ] = None,
    executor: Annotated[
        ExecutorName,
        Option(
            help="tune trains jobs in parallel on Ray Tune. in-process trains them one at a time in this "
            "process, without Ray, so that breakpoints work. Both give the same numbers."
        ),
    ] = ExecutorName.TUNE,
    address: Annotated[
        str | None,
        Option(help="The Ray cluster to join: HOST:PORT or auto. By default a local Ray is started."),
    ] = None,
    gpus_per_trial: Annotated[
        float | None, Option(help="The fraction of a GPU that each trial reserves; 0 trains on CPUs.")
    ] = None,
    no_images: NoImagesOption = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the resolved settings and the planned jobs, and train nothing.")
    ] = False,
) -> None:
    """Run a study: search hyperparameters, test hypotheses and recommend a model. Repeat it to resume."""
    from sweep.cli.commands.run import run_study
    from sweep.config.options import get_single_value, parse_assignments

    run_study(
        study,
        source=source,
        target=target,
        data=data,
        budget=budget,
        only=",".join(only or []),
        seeds=seeds,
        max_seeds=max_seeds,
        trials=trials,
        replicate=replicate,
        set=parse_assignments(assignments or []),
        labels=get_single_value("--labels", labels) if labels else None,
        select_by=select_by,
        out=out,
        executor=executor.value,
        address=address,
        gpus_per_trial=gpus_per_trial,
        no_images=no_images,
        dry_run=dry_run,
    )


@app.command("list")
def handle_list(
    method: Annotated[
        str | None, Argument(help="The name or import path of a method whose settings to list.")
    ] = None,
    study: Annotated[str, Option(help="The study that defines the method, for a custom method.")] = "methods",
) -> None:
    """List the built-in studies, hypotheses, methods and domains, or one method's settings."""
    from sweep.cli.commands.listing import list_built_ins, list_method_settings

    if method:
        list_method_settings(method, study)
    else:
        list_built_ins()


@app.command("status")
def handle_status(run: RunArgument) -> None:
    """Show the progress, running jobs, verdicts and failures of a run, also while it is running."""
    from sweep.cli.commands.status import print_status

    print_status(run)


@app.command("report")
def handle_report(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="One run directory, or several to compare.")],
    out: Annotated[
        str | None,
        Option(
            metavar="DIR",
            help="Write a table of methods by tasks to this directory. For several runs the default is "
            "`comparison`.",
        ),
    ] = None,
    no_images: NoImagesOption = False,
) -> None:
    """Rebuild a run's tables and report from its records, or compare the methods of several runs."""
    from sweep.cli.commands.report import report_runs

    report_runs(runs, out, no_images)


@app.command("inspect")
def handle_inspect(
    source: Annotated[list[str], Option(help=SOURCE_HELP)],
    target: Annotated[list[str], Option(help=TARGET_HELP)],
    data: DataOption = None,
    study: Annotated[str, Option(help="The study whose preprocessing settings apply.")] = "methods",
    budget: BudgetOption = None,
    assignments: SetOption = None,
    out: Annotated[Path, Option(help="The image file to write the contact sheet to.")] = Path(
        "contact-sheet.png"
    ),
) -> None:
    """Summarize two domains, and save a contact sheet of preprocessed and augmented images."""
    options = _parse_options(assignments, study=study, source=source, target=target, data=data, budget=budget)

    from sweep.cli.commands.inspect import inspect_domains

    inspect_domains(options, out)


@app.command("prepare")
def handle_prepare(
    study: StudyArgument,
    source: SourceOption = None,
    target: TargetOption = None,
    data: DataOption = None,
    budget: BudgetOption = None,
    assignments: SetOption = None,
) -> None:
    """Download and preprocess a study's data and weights into the cache, for offline nodes."""
    options = _parse_options(assignments, study=study, source=source, target=target, data=data, budget=budget)

    from sweep.cli.commands.prepare import prepare_study

    prepare_study(options)


@app.command("suggest")
def handle_suggest(
    run: RunArgument,
    count: Annotated[
        int,
        Option(
            min=0, max=1000, help="The number of images to label for training, chosen by active learning."
        ),
    ] = 30,
    random: Annotated[
        int,
        Option(min=0, max=1000, help="The number of further images, sampled at random, for evaluation only."),
    ] = 0,
    out: Annotated[
        Path, Option(help="The CSV file to write. The labelling page is written beside it.")
    ] = Path("to-label.csv"),
    task: TaskOption = None,
) -> None:
    """Select the target images whose labels would help most, and write a web page to label them in."""
    from sweep.cli.commands.suggest import suggest_images

    suggest_images(run, count, random, out, task)


@app.command("score")
def handle_score(
    run: RunArgument,
    labels: Annotated[list[Path], Option(metavar="TABLE", help="A table of target images and their labels.")],
    task: TaskOption = None,
) -> None:
    """Evaluate a finished run on new target labels. No model is retrained or reselected."""
    from sweep.cli.commands.score import score_run
    from sweep.config.options import get_single_value

    score_run(run, get_single_value("--labels", labels), task)


@app.command("labels")
def handle_labels(
    run: RunArgument,
    out: Annotated[Path, Option(help="The CSV file to write.")] = Path("labels.csv"),
    task: TaskOption = None,
) -> None:
    """Write every label that a run has stored, with its path, role and round."""
    from sweep.cli.commands.labels import write_labels

    write_labels(run, out, task)


@app.command("export")
def handle_export(
    run: RunArgument,
    out: Annotated[Path, Option(metavar="DIR", help="The directory to write the model to.")],
    method: Annotated[
        str | None, Option(help="Export this method's best seed instead of the recommended model.")
    ] = None,
    task: TaskOption = None,
    onnx: Annotated[bool, Option(help="Also write model.onnx, which takes 5 to 20 seconds.")] = True,
    trust_code: TrustCodeOption = False,
) -> None:
    """Export the recommended model as a self-contained directory, with an ONNX file and a model card."""
    from sweep.cli.commands.export import export_model

    export_model(run, out, task_name=task, method=method, with_onnx=onnx, trust_code=trust_code)


@app.command("predict")
def handle_predict(
    model: Annotated[Path, Argument(help="A model directory that `export` wrote.")],
    images: Annotated[
        str, Argument(help="An image, a directory of images, or anything that --target accepts.")
    ],
    out: Annotated[Path, Option(help="The CSV file to write.")] = Path("predictions.csv"),
    data: DataOption = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column with each class's probability.")
    ] = False,
    unknown: Annotated[
        bool,
        Option(
            "--unknown",
            help="Add the out-of-distribution score `strangeness`, and predict `unknown` above 1.5.",
        ),
    ] = False,
    trust_code: TrustCodeOption = False,
    device: Annotated[
        str | None, Option(help="A torch device, such as cpu or cuda:1. By default, CUDA if it is available.")
    ] = None,
) -> None:
    """Predict a class and its confidence, or a regression target, for each image."""
    from sweep.cli.commands.predict import write_predictions

    write_predictions(
        model,
        images,
        out,
        data_directory=data,
        with_probabilities=probabilities,
        detect_unknown=unknown,
        trust_code=trust_code,
        device=device,
    )


@app.command("translate")
def handle_translate(
    run: RunArgument,
    out: Annotated[
        Path, Option(metavar="DIR", help="A new or empty directory. --source can read the result.")
    ],
    method: Annotated[
        str | None,
        Option(
            help="The method whose generator to use: cyclic-gan (the default, if trained) or translation."
        ),
    ] = None,
    task: TaskOption = None,
    source: Annotated[
        list[str] | None, Option(help="The frames to translate. By default, the run's source domain.")
    ] = None,
    data: DataOption = None,
    trust_code: TrustCodeOption = False,
) -> None:
    """Translate source frames to the target's style with a trained generator, keeping their labels."""
    from sweep.cli.commands.translate import translate_source
    from sweep.config.options import get_single_value

    source_location = get_single_value("--source", source) if source else None
    translate_source(
        run,
        out,
        task_name=task,
        method=method,
        source=source_location,
        data_directory=data,
        trust_code=trust_code,
    )


def _parse_options(assignments: list[str] | None, **options: Any) -> "RunOptions":
    from sweep.config.options import RunOptions, parse_assignments

    return RunOptions.from_arguments(**options, set=parse_assignments(assignments or []))


def main() -> None:
    """Run the command in `sys.argv`, and exit with 2 for bad input or 1 for any other error."""
    atexit.register(gc.freeze)  # The final collection would spend a second on torch's and Ray's modules.
    with open_console():
        try:
            app(prog_name="sweep")
        except Exception as error:
            logger.debug("The command failed.", exc_info=error)
            print(f"error: {format_error(error)}", file=sys.stderr)
            sys.exit(2 if isinstance(error, BadInput) else 1)
