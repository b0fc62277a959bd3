"""Write a result file from a finished run directory, and update the docs: `python -m benchmarks.record_run`.

Run it on the machine that trained, since the processor's name is not stored in the run directory.
"""

import argparse
import json
import shutil
from pathlib import Path

from benchmarks.figures import ROOT, update_pages
from benchmarks.result_files import RESULTS_DIRECTORY, get_processor_name, parse_markdown_table, write_result

MAIN_JOB = "hypotheses_quick"
TABLE_NAMES = ("verdicts", "methods", "scores")


def record_run(
    run_directory: Path, name: str, commit: str, minutes: int, directory: Path = RESULTS_DIRECTORY
) -> Path:
    """Copy a run's formatted tables, command, version and hardware to the result file `name` in `directory`."""
    manifest = json.loads((run_directory / "run.json").read_text(encoding="utf-8"))
    tables = {}
    for table_name in TABLE_NAMES:
        path = run_directory / "tables" / f"{table_name}.md"
        if path.exists():
            table = parse_markdown_table(path.read_text(encoding="utf-8"))
            tables[table_name] = [table.columns, *table.rows]
    return write_result(
        name,
        manifest["command"],
        tables,
        directory=directory,
        commit=commit,
        version=manifest["versions"]["sweep"],
        hardware=f"{manifest['hardware'].removesuffix(' on 1 node')} ({get_processor_name()})",
        values={"minutes": minutes},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_directory", type=Path)
    parser.add_argument("--commit", required=True, help="the commit that trained the run")
    parser.add_argument(
        "--minutes", required=True, type=int, help="the run's wall time, which it printed last"
    )
    parser.add_argument("--name", default=MAIN_JOB, help="the result file's name; by default the main job's")
    options = parser.parse_args()
    print(f"Wrote {record_run(options.run_directory, options.name, options.commit, options.minutes)}")
    if options.name == MAIN_JOB:
        shutil.copyfile(options.run_directory / "figures/forest.png", ROOT / "docs/forest.png")
    update_pages()


if __name__ == "__main__":
    main()
