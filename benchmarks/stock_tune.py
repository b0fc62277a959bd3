"""One hypothesis as a stock Ray Tune script: a Tuner for each search, and one for the confirmation runs.

Usage: python -m benchmarks.stock_tune RUN TASK.json SCRATCH [--optimized]

The steps, the seeds and each trial's settings are read from the finished run RUN. Each trial trains all
of its phases. With --optimized, actors are reused, and each phase is saved for the trials that start from it.
"""

import argparse
import hashlib
import json
import math
import time
from itertools import product
from pathlib import Path
from statistics import fmean

import torch
import torch._dynamo  # The first optimizer would import this. Here it counts as actor start-up, not training.
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch
from scipy import stats
from torch.utils.data import DataLoader

from analysis.run_store.run_directory import RunDirectory
from benchmarks.textbook import DigitsExperiment, ImageDataset, SteeringExperiment
from sweep.cluster.local import start_local_ray
from trainables.method import compute_schedule_factor
from trainables.task import Task
from trainables.training.translation_quality import (
    compute_probe_correlation,
    compute_squared_mmd,
    extract_fixed_features,
)
from trainables.validators import compute_infomax, compute_r_squared

DIVERGED_SCORE = -1e9


def create_model(task, width, batch_size):
    return DigitsExperiment(task, width) if task.classes else SteeringExperiment(task, width, batch_size)


def train_step(model, method, settings, step):
    def get_loss_weight(name):
        progress = step / (settings["steps"] - 1)
        return settings[f"{name}_weight"] * compute_schedule_factor(settings[f"{name}_schedule"], progress)

    if isinstance(model, SteeringExperiment):
        if method == "source-only":
            model.update_regressor()
        else:
            model.update_gan(**settings)
    elif "adda" in method:
        updates_encoder = (step + 1) % settings["encoder_interval"] == 0
        model.update_adversarial(
            updates_encoder, get_loss_weight("anchor") if method == "adda-coral" else 0.0
        )
    else:
        model.update_supervised(get_loss_weight("coral") if method == "coral" else None)


def load_validation_batch(task, side):
    return next(iter(DataLoader(ImageDataset(task, f"{side}_validate"), batch_size=1000)))


def compute_translation_score(model, task, source_images, source_labels, target_images):
    """Return the retention of the labels in translated images, minus their distance from the target."""
    mean, std = task.pixel_moments["target"]
    real_features = extract_fixed_features(target_images[::3] * std + mean)
    translated_features = extract_fixed_features(model.generators[1](source_images) * std + mean)
    split = 2 * len(translated_features) // 3
    train_features, test_features = translated_features[:split], translated_features[split:]
    retention = compute_probe_correlation(
        train_features, source_labels[:split], test_features, source_labels[split:]
    )
    return retention - compute_squared_mmd(real_features, test_features)


@torch.no_grad()
def evaluate_model(model, method, task):
    """Return the search's label-free objective. No other metric is computed."""
    model.networks.eval()
    source_images, source_labels = load_validation_batch(task, "source")
    target_images, _ = load_validation_batch(task, "target")
    if task.classes:
        score = compute_infomax(model.networks(target_images))
    elif method == "translation":
        score = compute_translation_score(model, task, source_images, source_labels, target_images)
    else:
        images = source_images if method == "source-only" else model.generators[1](source_images)
        score = compute_r_squared(model.scale * model.regressor(images), source_labels)
    model.networks.train()
    return DIVERGED_SCORE if math.isnan(score) else score


def train_trial(config, task, checkpoint_directory):
    """Train the (method, settings) pairs of `config["phases"]`. Other keys override the last settings."""
    start_time = time.perf_counter()
    *parent_phases, (last_method, last_settings) = config["phases"]
    overrides = {key: value for key, value in config.items() if key in last_settings}
    phases = [*parent_phases, (last_method, last_settings | overrides)]
    torch.manual_seed(config["seed"])
    model = create_model(task, width=phases[0][1]["width"], batch_size=last_settings["batch_size"])

    step_count = 0
    for phase_index, (method, settings) in enumerate(phases):
        is_last_phase = phase_index == len(parent_phases)
        checkpoint = None
        if checkpoint_directory:
            identity = json.dumps([phases[: phase_index + 1], config["seed"]], sort_keys=True)
            checkpoint = checkpoint_directory / hashlib.sha256(identity.encode()).hexdigest()
        if checkpoint and checkpoint.exists() and not is_last_phase:
            model.networks.load_state_dict(torch.load(checkpoint))
            continue
        regressor_settings = {"regressor_lr": settings["lr"]} if method == "source-only" else {}
        model.start_phase(**settings | regressor_settings)
        evaluation_interval = settings["steps"] // settings["evaluations"]
        for step in range(settings["steps"]):
            train_step(model, method, settings, step)
            step_count += 1
            # Saved before the last report, after which Tune stops the trial.
            if checkpoint and step + 1 == settings["steps"]:
                temporary_path = checkpoint.with_name(tune.get_context().get_trial_id())
                torch.save(model.networks.state_dict(), temporary_path)
                temporary_path.rename(checkpoint)
            if is_last_phase and (step + 1) % evaluation_interval == 0:
                score = evaluate_model(model, method, task)
                tune.report(
                    {"score": score, "seconds": time.perf_counter() - start_time, "steps": step_count}
                )


def to_tune_domain(distribution):
    if isinstance(distribution, list):
        return tune.choice(distribution)
    return tune.loguniform(distribution["low"], distribution["high"])


class StockSweep:
    """Repeats the searches and confirmation runs of `run`, which must have one hypothesis."""

    def __init__(self, run, task, scratch, is_optimized):
        self.run = run
        self.scratch = scratch
        self.is_optimized = is_optimized
        (self.hypothesis,) = run.manifest.hypotheses
        self.methods = run.manifest.tasks[self.hypothesis.task].methods
        self.seeds = range(1, run.manifest.seed_count + 1)
        self.trainable = tune.with_parameters(
            train_trial, task=task, checkpoint_directory=scratch if is_optimized else None
        )
        self.best_settings = {}
        self.trial_metrics = []

    def run_all(self):
        """Run every Tuner, and write summary.json."""
        for seed, method in product(self.seeds, self.methods):
            self.best_settings[seed, method] = self.run_search(seed, method)
        scores = self.run_confirmations()
        *baseline_scores, candidate_scores = scores.values()
        summary = {
            "p_values": [stats.ttest_rel(candidate_scores, baseline).pvalue for baseline in baseline_scores],
            "scores": {arm: fmean(arm_scores) for arm, arm_scores in scores.items()},
            "seconds": sum(metrics["seconds"] for metrics in self.trial_metrics),
            "steps": sum(metrics["steps"] for metrics in self.trial_metrics),
        }
        (self.scratch / "summary.json").write_text(json.dumps(summary))

    def run_search(self, seed, method):
        """Return the best settings among the trials that our run tried for `method` and `seed`."""
        info, plan = self.methods[method], self.run.plan
        space = {key: to_tune_domain(distribution) for key, distribution in info.space.items()}
        (search,) = (search for search in plan.searches if (search.method, search.seed) == (method, seed))
        points = [{key: plan.jobs[trial].settings[key] for key in space} for trial in search.trials]
        parent_phases = [(parent, self.best_settings[seed, parent]) for parent in info.parents]
        evaluation_count = info.settings["evaluations"]
        search_seed = -seed % 2**16  # Distinct from every confirmation seed.
        best_result = self.fit_tuner(
            space | {"seed": search_seed, "phases": [*parent_phases, (method, info.settings)]},
            search_alg=OptunaSearch(points_to_evaluate=points),
            scheduler=ASHAScheduler(
                max_t=evaluation_count, grace_period=evaluation_count // 4, reduction_factor=2
            ),
            num_samples=self.run.manifest.trials,
        ).get_best_result()
        return info.settings | {key: best_result.config[key] for key in space}

    def run_confirmations(self):
        """Return each arm's scores, by seed."""
        jobs = list(product(self.hypothesis.arms, self.seeds))
        seeds = [seed for _, seed in jobs]
        phases = [self.list_phases(arm, seed) for arm, seed in jobs]
        results = self.fit_tuner(
            {
                "job": tune.grid_search(list(range(len(jobs)))),
                "seed": tune.sample_from(lambda config: seeds[config["job"]]),
                "phases": tune.sample_from(lambda config: phases[config["job"]]),
            }
        )
        scores = {jobs[result.config["job"]]: result.metrics["score"] for result in results}
        return {arm: [scores[arm, seed] for seed in self.seeds] for arm in self.hypothesis.arms}

    def list_phases(self, arm_name, seed):
        arm = self.hypothesis.arms[arm_name]
        methods = [*self.methods[arm.method].parents, arm.method]
        return [
            (method, self.best_settings[seed, method] | arm.settings.get(method, {})) for method in methods
        ]

    def fit_tuner(self, param_space, **search_options):
        results = tune.Tuner(
            self.trainable,
            param_space=param_space,
            tune_config=tune.TuneConfig(
                metric="score", mode="max", reuse_actors=self.is_optimized, **search_options
            ),
            run_config=tune.RunConfig(storage_path=str(self.scratch), verbose=0),
        ).fit()
        assert not results.errors, results.errors[0]
        self.trial_metrics += [result.metrics for result in results]
        return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "task", "scratch"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--optimized", action="store_true")
    arguments = parser.parse_args()
    arguments.scratch.mkdir()
    run = RunDirectory.open(arguments.run)
    task = Task.model_validate_json(arguments.task.read_text())
    with start_local_ray(arguments.scratch):
        StockSweep(run, task, arguments.scratch, arguments.optimized).run_all()


if __name__ == "__main__":
    # Imported by name, so that workers import the trainable instead of unpickling it together with torch.
    from benchmarks import stock_tune

    stock_tune.main()
