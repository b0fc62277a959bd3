"""`run methods` on 1,500 photos with a cold cache, end to end, against the linear-probe baseline."""

import shutil
from functools import partial

from benchmarks.images import write_jpegs
from benchmarks.timing import run_python, summarize_ratios, time_interleaved
from trainables.datasets.cache import get_cache_directory

IMAGES_PER_DOMAIN = 750


def measure(options):
    source, target, run_directory = (options.scratch / name for name in ("source", "target", "run"))
    write_jpegs(source, IMAGES_PER_DOMAIN, scene_count=IMAGES_PER_DOMAIN)
    write_jpegs(target, IMAGES_PER_DOMAIN, first_scene=IMAGES_PER_DOMAIN, scene_count=IMAGES_PER_DOMAIN)

    def run_sweep():
        for directory in (get_cache_directory(), run_directory):
            shutil.rmtree(directory, ignore_errors=True)
        run_python(
            "-m", "sweep", "run", "methods", "--source", source, "--target", target, "--out", run_directory
        )

    run_baseline = partial(run_python, "-m", "benchmarks.linear_probe_baseline", source, target)
    times = time_interleaved({"sweep": run_sweep, "baseline": run_baseline}, rounds=1, warmup_rounds=0)
    name = f"methods on {2 * IMAGES_PER_DOMAIN:,} photos, against the linear-probe baseline"
    yield summarize_ratios(name, times["baseline"] / times["sweep"], target=1 / 1.5)
