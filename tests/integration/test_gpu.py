"""Training on a real GPU, compared with the CPU and with eager execution."""

import numpy as np
import pytest
import torch

from analysis.run_store.filesystem import FileStore
from tests.support.cloud_tasks import compute_test_error, prepare_cloud_pair
from tests.support.helpers import PROBES, write_class_directories
from tests.support.trainers import (
    METHOD_CASES,
    PIXEL_METHODS,
    add_labels_and_motion,
    build_trainer,
    get_trained_state,
    train_to_completion,
)
from trainables.datasets.loading import open_domain
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings
from trainables.deployment.exported_model import Model, assemble_model
from trainables.deployment.model_config import serialize_model
from trainables.execution.process import free_memory
from trainables.methods.mcc import Mcc
from trainables.networks.frozen import FrozenBackbone
from trainables.registry import DISTORTIONS, METHODS, SEMI_SUPERVISED_METHODS
from trainables.task import Distortion
from trainables.training import checkpoint
from trainables.training.cuda_graphs import GraphedUpdate
from trainables.training.trainer import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
parametrize_methods = pytest.mark.parametrize(
    ("task_type", "name", "settings"), [*METHOD_CASES, ("steering", "follow-motion", {})]
)
STEP_DEPENDENT_SETTINGS = {"augmentation": 1.0, "lr_decay": True, "steps": 16}
"""With these, every step has other random numbers and another learning rate, which a graph must pick up."""
NO_AUGMENTATION = {
    ("classification", "self-training"): {"extra_augmentation": 1e-9, "weak_augmentation": 0},
    ("regression", "self-training"): {"extra_augmentation": 1e-9},
    ("steering", "follow-motion"): {"video_augmentation": 0},
}


@pytest.fixture(autouse=True)
def disable_tf32():
    """TF32 rounding would hide small errors."""
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


@pytest.fixture(scope="module")
def tasks(tasks):
    return {task_type: add_labels_and_motion(task) for task_type, task in tasks.items()}


@pytest.fixture(scope="module")
def point_cloud_pair(tmp_path_factory):
    """A pair of frozen features without a domain shift."""
    return prepare_cloud_pair(tmp_path_factory.mktemp("point-clouds"))


def flatten_state(trainer):
    tensors = trainer.method.state_dict().values()
    return torch.cat([tensor.flatten().float().cpu() for tensor in tensors if tensor.is_floating_point()])


def train_and_get_delta(trainer):
    """Finish training, and return the change of all parameters and buffers as one vector."""
    initial_state = flatten_state(trainer)
    assert not train_to_completion(trainer).evaluation.diverged
    return flatten_state(trainer) - initial_state


def compute_relative_distance(actual, expected):
    return float((actual - expected).norm() / expected.norm())


def count_graphs(trainer):
    return sum(
        len(value.graphs) for value in vars(trainer.method).values() if isinstance(value, GraphedUpdate)
    )


@parametrize_methods
def test_gpu_training_matches_cpu(tasks, task_type, name, settings):
    if (task_type, name) == ("steering", "self-training"):
        pytest.skip("it flips frames at random at any augmentation strength")
    # The devices draw different random numbers, so augmentation must be off.
    settings = (
        settings | NO_AUGMENTATION.get((task_type, name), {}) | {"precision": "float32", "lr_decay": True}
    )
    gpu_trainer = build_trainer(tasks[task_type], name, "cuda", **settings)
    cpu_trainer = build_trainer(tasks[task_type], name, "cpu", **settings)
    assert all(parameter.is_cuda for parameter in gpu_trainer.method.parameters())
    assert compute_relative_distance(train_and_get_delta(gpu_trainer), train_and_get_delta(cpu_trainer)) < 0.1


@parametrize_methods
def test_cuda_graphs_match_eager_updates(tasks, monkeypatch, task_type, name, settings):
    settings = settings | STEP_DEPENDENT_SETTINGS
    graphed = build_trainer(tasks[task_type], name, "cuda", **settings)
    monkeypatch.setenv("SWEEP_CUDA_GRAPHS", "0")
    # A graph augments one batch at a time, so the eager trainer must too, to draw the same random numbers.
    monkeypatch.setattr("trainables.batching.batches.MAX_PREFETCH_STEPS", 1)
    eager = build_trainer(tasks[task_type], name, "cuda", **settings)
    assert compute_relative_distance(train_and_get_delta(graphed), train_and_get_delta(eager)) < 0.02
    assert graphed.losses == pytest.approx(eager.losses, rel=0.01, abs=1e-4)
    assert count_graphs(eager) == 0
    assert (count_graphs(graphed) > 0) == (name != "adabn")


@parametrize_methods
def test_resumed_training_matches_uninterrupted(tasks, tmp_path, task_type, name, settings):
    settings = settings | STEP_DEPENDENT_SETTINGS
    original = build_trainer(tasks[task_type], name, "cuda", **settings)
    resumed = build_trainer(tasks[task_type], name, "cuda", **settings)
    original.train_and_evaluate()
    checkpoint.write(str(tmp_path / "state.pt"), original.get_state())
    resumed.load_state(checkpoint.read(str(tmp_path / "state.pt")))
    assert compute_relative_distance(train_and_get_delta(resumed), train_and_get_delta(original)) < 0.02


def test_graph_skips_discriminator_update_below_threshold(tasks):
    trainer = build_trainer(tasks["steering"], "translation", "cuda", threshold=1e6)
    discriminators = trainer.method.gan.discriminators
    initial_parameters = [parameter.detach().clone() for parameter in discriminators.parameters()]
    for step in range(4):
        trainer.method.train_generators(trainer.batches[step], True)
    assert count_graphs(trainer) > 0
    assert all(map(torch.equal, initial_parameters, discriminators.parameters()))


class CallCountingMcc(Mcc):
    call_count = 0

    def supervised_loss(self, outputs, labels):
        self.call_count += 1
        return super().supervised_loss(outputs, labels)


def test_inherited_update_of_custom_subclass_runs_eagerly(tasks):
    task = tasks["classification"]
    parents = {"source-only": get_trained_state(task, "source-only")}
    trainer = Trainer(f"{__name__}:CallCountingMcc", {"steps": 8}, task, parents=parents, device="cuda")
    assert train_to_completion(trainer).method.call_count == 8


@pytest.mark.parametrize("name", DISTORTIONS)
def test_distorted_and_augmented_batches_train_in_bfloat16(tasks, name):
    task = tasks["classification" if name == "rotation" else "regression"]  # Rotation needs square images.
    task = task.with_input_fields(distortions={"target": Distortion(name, DISTORTIONS[name])})
    trainer = build_trainer(task, "dann", "cuda", precision="bfloat16", **STEP_DEPENDENT_SETTINGS)
    assert train_and_get_delta(trainer).any()
    assert count_graphs(trainer) > 0


def test_split_larger_than_gpu_memory_is_streamed(tasks, monkeypatch):
    resident = build_trainer(tasks["classification"], "adda", "cuda")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 0))
    streamed = build_trainer(tasks["classification"], "adda", "cuda")
    assert streamed.data.target_train.tensor.is_cpu
    assert compute_relative_distance(train_and_get_delta(streamed), train_and_get_delta(resident)) < 0.02


def test_finished_job_releases_gpu_memory(tasks):
    reserved_bytes = []
    for _ in range(4):
        train_to_completion(build_trainer(tasks["steering"], "cyclic-gan", "cuda"))
        free_memory()
        reserved_bytes.append(torch.cuda.memory_reserved())
    assert reserved_bytes[-1] <= reserved_bytes[1]


@pytest.mark.parametrize("name", PROBES)
def test_probe_fits_and_evaluates(point_cloud_pair, name):
    trainer = train_to_completion(build_trainer(point_cloud_pair.task, name, "cuda"))
    assert compute_test_error(point_cloud_pair, trainer) < 0.05
    assert trainer.evaluation.metrics["source-accuracy"] > 0.95


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_labelled_probe_fits_on_both_devices(point_cloud_pair, device):
    task = add_labels_and_motion(point_cloud_pair.task)
    trainer = train_to_completion(build_trainer(task, "labelled-probe", device))
    assert compute_test_error(point_cloud_pair, trainer) < 0.02


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("backbone", ["test_vit", "resnet18"])
def test_exported_backbone_model_predicts_alike_on_gpu_and_cpu(tmp_path, backbone, frozen):
    import timm  # It is slow to import, and this module is collected without a GPU too.

    for seed, side in enumerate(("source", "target")):
        write_class_directories(tmp_path / side, 90, seed, contrast=120)
    model_arguments = {"img_size": 32} if backbone == "test_vit" else {}
    torch.save(timm.create_model(backbone, **model_arguments).state_dict(), tmp_path / "weights.pt")
    settings = DataSettings(backbone=backbone, weights=tmp_path / "weights.pt", image_size=32, frozen=frozen)
    source, target = open_domain(str(tmp_path / "source")), open_domain(str(tmp_path / "target"))
    task = prepare(source, target, settings).task
    name, lr = ("source-only", 0.01) if frozen else ("fine-tuning", 1e-3)
    trainer = Trainer(METHODS[task.kind][name], {"steps": 60, "lr": lr}, task, seed=1, device="cuda")
    train_to_completion(trainer)

    backbone_weights = (task.directory / task.backbone.weights_filename).read_bytes() if frozen else None
    config, weights = assemble_model(trainer.get_state(), backbone_weights, None, {}, origin={})
    FileStore(tmp_path / "model").write_all(serialize_model(config, weights))
    gpu_predictions = Model(tmp_path / "model", "cuda").predict(source.images)
    cpu_predictions = Model(tmp_path / "model", "cpu").predict(source.images)
    assert np.mean(gpu_predictions == cpu_predictions) > 0.97
    assert np.mean(gpu_predictions == source.labels) > 0.8
    if frozen:
        images = torch.rand(8, 3, 32, 32)
        gpu_features = FrozenBackbone(task).cuda()(images).cpu()
        assert compute_relative_distance(gpu_features, FrozenBackbone(task)(images)) < 0.03


@pytest.mark.parametrize(
    ("task_type", "name"),
    [(task_type, name) for task_type, name in PIXEL_METHODS if name in SEMI_SUPERVISED_METHODS],
)
def test_semi_supervised_updates_use_cuda_graphs(tasks, task_type, name):
    trainer = train_to_completion(build_trainer(tasks[task_type], name, "cuda"))
    assert count_graphs(trainer) > 0
    assert not trainer.evaluation.diverged
