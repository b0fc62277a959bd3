"""Run or resume the `methods` study on every task, and print the recommended model's results."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.accuracy import labels, scoring
from benchmarks.accuracy.out_of_distribution import build_detection_table
from benchmarks.accuracy.tasks import OPEN_SET_SHIFTS, PHOTO_DOMAINS, TASKS
from benchmarks.accuracy.training import train_task
from trainables.execution.process import count_cores


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="run only the data sets or tasks whose names contain one of these"
    )
    parser.add_argument("--data", type=Path, default=Path("data"), help="the directory of the data sets")
    parser.add_argument(
        "--out", type=Path, default=Path("runs/accuracy"), help="the directory for the runs and accuracy.csv"
    )
    parser.add_argument(
        "--split", choices=("test", "validate"), default="test", help="use `validate` during development"
    )
    parser.add_argument("--labels", action="store_true", help="also run each task with suggested labels")
    parser.add_argument(
        "--strangers", action="store_true", help="run only the targets with out-of-distribution images"
    )
    return parser.parse_args()


def train_tasks(tasks, data_directory, output_directory, with_labels):
    with ProcessPoolExecutor(count_cores(), get_context("spawn")) as executor:
        futures = [
            executor.submit(train_task, task, data_directory, output_directory, with_labels) for task in tasks
        ]
        for task, future in zip(tasks, futures, strict=True):
            future.result()
            print(f"trained {task.name}", flush=True)


def main():
    arguments = parse_arguments()
    tasks = [
        task
        for task in TASKS
        if any(name in f"{task.dataset} {task.name}" for name in arguments.names or [""])
        and (task.shift in OPEN_SET_SHIFTS) == arguments.strangers
    ]
    output_directory = arguments.out.absolute()
    output_directory.mkdir(parents=True, exist_ok=True)
    train_tasks(tasks, arguments.data.absolute(), output_directory, arguments.labels)

    if arguments.strangers:
        build_table, summarize = build_detection_table, None
    elif arguments.labels:
        build_table, summarize = labels.build_label_table, labels.summarize_photo_tasks
    else:
        build_table, summarize = scoring.build_accuracy_table, scoring.summarize_photo_tasks
    table = build_table(tasks, output_directory, arguments.split)
    scalar_columns = table.drop(columns=labels.PER_IMAGE_COLUMNS, errors="ignore")
    scalar_columns.to_csv(output_directory / "accuracy.csv", index=False, float_format="%.1f")
    # A task's name includes its shift.
    print(scalar_columns.drop(columns="shift", errors="ignore").round(1).to_string(index=False))
    if summarize and table["data set"].isin(PHOTO_DOMAINS).any():
        print(f"\n{summarize(table).round(1).to_string()}")


if __name__ == "__main__":
    main()
