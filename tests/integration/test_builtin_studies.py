"""The built-in studies other than `hypotheses` and `methods`, and `translate` on a newly trained run."""

import numpy as np
import pytest
from PIL import Image

from tests.support.backbone_weights import write_random_weights
from tests.support.helpers import have_equal_weights, prepare_study, run_in_process, write_class_directories
from tests.support.plots import skip_plot_rendering
from trainables.datasets.loading import open_domain
from trainables.training.trainer import Trainer

BEAR_AND_KNIFE_SYNSETS = ("n02132136", "n02133161", "n03041632")


def test_distortions_study_evaluates_eleven_models_on_six_domains(run_cli, tmp_path, monkeypatch):
    skip_plot_rendering(monkeypatch)
    for seed, split in enumerate(("train", "val")):
        write_class_directories(tmp_path / split, 90, seed, BEAR_AND_KNIFE_SYNSETS)
    settings = {
        "backbone": "test_resnet",
        "weights": write_random_weights("test_resnet", tmp_path),
        "steps": 2,
        "image_size": 16,
    }
    results = run_in_process(
        "distortions", tmp_path / "run", data=tmp_path, budget="smoke", seeds=2, set=settings
    )

    run_cli("report", tmp_path / "run")
    header, _, *rows = (tmp_path / "run/tables/domains.md").read_text().split("\n\n")[0].splitlines()
    assert len([row for row in rows if "adda-coral" not in row]) == 11
    assert header.count("|") - 2 == 6
    assert (tmp_path / "run/figures/domains.png").exists()

    verdicts = results.verdicts
    assert verdicts.groupby("hypothesis").size().to_dict() == {
        "combination": 1,
        "coral-over-adda": 5,
        "unseen-domains": 5,
    }
    assert verdicts.query("task == 'high-pass'")["paper_says"].tolist() == ["refuted", "supported"]
    assert results.published.groupby("table").size().tolist() == [3, 3]

    unseen_domains = results.domains.query("task == 'rotation' and domain not in ('clean', 'rotation:90')")
    verdict = verdicts.query("task == 'rotation' and hypothesis == 'unseen-domains'").iloc[0]
    assert verdict.baseline_mean == pytest.approx(unseen_domains.query("method == 'adda'")["accuracy"].mean())
    assert verdict.arm_steps == verdict.baseline_steps


@pytest.fixture(scope="module")
def extensions_run(tmp_path_factory):
    """The results and directory of the `extensions` study on short drives."""
    directory = tmp_path_factory.mktemp("extensions")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("trainables.datasets.builtin.roads.SCENE_COUNT", 200)
        settings = {"steps": 4, "evaluations": 1}
        yield (
            run_in_process("extensions", directory, budget="smoke", trials=0, seeds=2, set=settings),
            directory,
        )


def test_each_extension_gets_a_verdict(extensions_run):
    results, _ = extensions_run
    assert results.is_complete
    assert results.verdicts["hypothesis"].nunique() == 4
    assert results.verdicts["effect"].ne(0).all()


def test_translated_frames_are_a_valid_source(run_cli, extensions_run, tmp_path):
    _, run_directory = extensions_run
    run_cli("translate", run_directory, "--out", tmp_path)
    translated = open_domain(str(tmp_path))
    assert translated.labels == pytest.approx(open_domain("roads-game").labels)
    assert translated.images.open(0).size == (16, 8)
    domain_options = ["--source", tmp_path, "--target", "roads-dashcam"]
    assert "cyclic-gan" in run_cli("run", "hypotheses", *domain_options, "--budget", "smoke", "--dry-run")


def write_noise_domains(directory, label_column):
    """Write a source and a target of 80×160 noise images, and return them as options."""
    generator = np.random.default_rng(0)
    domains = {side: directory / side for side in ("source", "target")}
    for domain_directory in domains.values():
        domain_directory.mkdir()
        lines = [f"path,{label_column}"]
        for index in range(40):
            pixels = generator.integers(0, 256, (80, 160, 3), np.uint8)
            Image.fromarray(pixels).save(domain_directory / f"{index}.png", compress_level=0)
            lines.append(f"{index}.png,{index % 2}")
        (domain_directory / "labels.csv").write_text("\n".join(lines))
    return domains


def assert_every_phase_updates_weights(prepared_task, step_count):
    states = {}
    for method, info in prepared_task.info.methods.items():
        settings = info.settings | {"steps": step_count, "batch_size": 2}
        if "adda" in method:
            settings["encoder_interval"] = 1
        trainer = Trainer(info.import_path, settings, prepared_task.pair.task, 1, states)
        initial_weights = {name: weight.clone() for name, weight in trainer.method.named_parameters()}
        assert np.isfinite(list(trainer.train(range(step_count)).values())).all()
        assert not have_equal_weights(initial_weights, dict(trainer.method.named_parameters()))
        states[method] = trainer.get_state()


@pytest.mark.slow
def test_paper1_trains_at_published_size(run_cli, tmp_path):
    domains = write_noise_domains(tmp_path, "steering_radians")
    (prepared_task,) = prepare_study("paper1", **domains).tasks.values()
    assert prepared_task.pair.task.shape == (3, 80, 160)
    assert [info.settings["steps"] for info in prepared_task.info.methods.values()] == [5000, 200, 430]
    output = run_cli(
        "run", "paper1", "--source", domains["source"], "--target", domains["target"], "--dry-run"
    )
    assert "80×160" in output
    assert "Note:" in output
    assert_every_phase_updates_weights(prepared_task, step_count=2)


@pytest.mark.slow
def test_paper2_trains_at_published_size(tmp_path):
    domains = write_noise_domains(tmp_path, "class")
    settings = {"weights": write_random_weights("resnet50", tmp_path)}
    (prepared_task,) = prepare_study("paper2", **domains, set=settings).tasks.values()
    task = prepared_task.pair.task
    assert (task.shape, task.backbone.pooled_feature_count, task.frozen) == ((3, 224, 224), 2048, False)
    assert_every_phase_updates_weights(prepared_task, step_count=1)
