"""A backbone's weights, identity, precision and preprocessing."""

import json
import sys
from importlib import metadata
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from huggingface_hub import errors as hub_errors
from PIL import Image
from torch import nn

from search_spaces.errors import BadInput
from sweep.cluster.address import route_feature_extraction
from sweep.config.options import RunOptions
from tests.support import point_clouds
from tests.support.helpers import prepare_study
from tests.support.trainers import build_trainer
from trainables.batching.pixels import to_float_images
from trainables.datasets import cache
from trainables.datasets.backbones import loading
from trainables.datasets.backbones.description import describe_backbone, describe_preprocessing
from trainables.datasets.backbones.loading import choose_crop, fetch_backbone
from trainables.datasets.domain import Domain
from trainables.datasets.features import extraction
from trainables.datasets.images import ImageArray, resize_image
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings
from trainables.networks.fingerprint import compute_fingerprint, sample_output
from trainables.networks.frozen import FrozenBackbone
from trainables.task import Shape
from trainables.user_code import CodeClosure
from trainables.user_code.versions import get_library_versions

SHAPE = Shape(3, 32, 32)
FIRST_COMMIT, SECOND_COMMIT = "a" * 40, "b" * 40


class FromScratch(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(2), nn.Flatten())


class LoadsItsWeights(FromScratch):
    def __init__(self):
        super().__init__()
        self[0].weight.data = torch.linspace(-1, 1, 108).view(4, 3, 3, 3)


class ReadsFile(nn.Module):
    """Its output depends on a file that is not part of its `state_dict`."""

    def __init__(self):
        super().__init__()
        self.projection = torch.from_numpy(np.load("projection.npy"))

    def forward(self, images):
        return images.flatten(1) @ self.projection


def build_domains(height=8, width=8):
    def build_domain(seed):
        pixels = np.random.default_rng(seed).integers(0, 256, (40, height, width, 3), np.uint8)
        return Domain("noise", "", "classes", ImageArray(pixels), (np.arange(40) % 2).astype(str))

    return build_domain(0), build_domain(1)


def fetch_with_weights(path, state, name="test_resnet", shape=SHAPE):
    safetensors.torch.save_file({key: value.contiguous() for key, value in state.items()}, path)
    return fetch_backbone(DataSettings(backbone=name, weights=path, frozen=True), shape, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {f"backbone.{key}": state[key] for key in state}, r"unexpected \(backbone\."),
        (
            lambda state: {key: state[key] for key in state if key != "bn1.running_var"},
            "1 missing .bn1.running_var",
        ),
        (lambda state: state | {"layer1.7.conv1.weight": torch.ones(1)}, "1 unexpected .layer1.7"),
        (lambda state: {"embedding.weight": torch.ones(2, 2)}, "missing .conv1"),
        (lambda state: state | {"bn1.weight": torch.ones(3)}, "size mismatch for bn1.weight"),
    ],
    ids=["prefixed", "missing", "extra", "foreign", "shape"],
)
def test_mismatched_weights_are_rejected(tmp_path, change, message):
    with pytest.raises(BadInput, match=message):
        fetch_with_weights(
            tmp_path / "weights.safetensors", change(timm.create_model("test_resnet").state_dict())
        )


@pytest.mark.parametrize("class_count", [0, 7, 1000])
def test_matching_weights_load_with_any_head(tmp_path, class_count):
    state = timm.create_model("test_resnet", num_classes=class_count).state_dict()
    backbone = fetch_with_weights(tmp_path / "weights.safetensors", state)
    stored = safetensors.torch.load_file(cache.get_cache_directory() / backbone.weights_filename)
    assert stored.keys() == state.keys() - {"fc.weight", "fc.bias"}
    assert all(torch.equal(stored[key], state[key]) for key in stored)


def test_custom_backbone_rejects_prefixed_weights(tmp_path):
    state = {f"module.{key}": value for key, value in FromScratch().state_dict().items()}
    with pytest.raises(BadInput, match=r"2 missing .* 2 unexpected"):
        fetch_with_weights(tmp_path / "weights.safetensors", state, f"{__name__}:FromScratch")


@pytest.mark.parametrize(
    ("name", "pretrained", "rate", "caption"),
    [
        ("FromScratch", None, 0.01, "{backbone} trained from scratch"),
        ("LoadsItsWeights", None, 0.0002, "fine-tuned {backbone}"),
        ("LoadsItsWeights", False, 0.01, "{backbone} trained from scratch"),
    ],
)
def test_only_pretrained_backbone_learns_at_reduced_rate(name, pretrained, rate, caption):
    settings = DataSettings(image_size=8, backbone=f"{__name__}:{name}", frozen=False, pretrained=pretrained)
    task = prepare(*build_domains(), settings).task
    assert build_trainer(task, "dann", lr=0.01).method.optimiser.param_groups[0]["lr"] == pytest.approx(rate)
    assert describe_backbone(task) == caption.format(backbone=settings.backbone)


def test_edited_data_file_changes_features_and_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = DataSettings(image_size=8, backbone=f"{__name__}:ReadsFile", frozen=True, views=0)
    tasks = []
    for seed in (0, 1):
        projection = np.random.default_rng(seed).normal(size=(192, 5)).astype(np.float32)
        np.save("projection.npy", projection)
        pair = prepare(*build_domains(), settings)
        pixels = (
            np.load(pair.select_inputs(["pixels"]).get_array_path("target_test"))
            .transpose(0, 3, 1, 2)
            .reshape(-1, 192)
        )
        assert np.allclose(
            np.load(pair.task.get_array_path("target_test"))[:, 0], pixels / 255 @ projection, atol=1e-4
        )
        tasks.append(pair.task)
    assert tasks[0].digest != tasks[1].digest
    with pytest.raises(BadInput, match="no longer gives the output"):
        FrozenBackbone(tasks[0])


def test_fingerprint_ignores_rounding_errors():
    torch.manual_seed(0)
    networks = [FromScratch().eval() for _ in range(50)]
    samples = [sample_output(network, SHAPE) for network in networks]
    float64_samples = [
        sample_output(lambda images, network=network: network.double()(images.double()), SHAPE)
        for network in networks
    ]
    assert samples != float64_samples
    fingerprints = [compute_fingerprint(sample) for sample in samples]
    assert fingerprints == [compute_fingerprint(sample) for sample in float64_samples]
    assert len(set(fingerprints)) == 50


def test_features_are_float32_unless_bfloat16_is_set(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    values = {"image_size": 8, "backbone": f"{__name__}:LoadsItsWeights", "frozen": True, "views": 0}
    default, reduced = (
        prepare(*build_domains(), DataSettings(**values | extra))
        for extra in ({}, {"feature_precision": "bfloat16"})
    )
    network = FromScratch()
    network.load_state_dict(
        safetensors.torch.load_file(default.task.directory / default.task.backbone.weights_filename)
    )
    images = (
        torch.from_numpy(np.load(default.select_inputs(["pixels"]).get_array_path("target_test"))).permute(
            0, 3, 1, 2
        )
        / 255
    )
    expected = network(images).detach().numpy()
    errors = [
        abs(np.load(pair.task.get_array_path("target_test"))[:, 0] - expected).max()
        for pair in (default, reduced)
    ]
    assert errors[0] < 1e-5 < 1e-3 < errors[1]
    assert default.task.digest != reduced.task.digest


def test_keys_cover_library_versions_without_build_tag(tmp_path, monkeypatch):
    domains = {
        "source": point_clouds.write_cloud(tmp_path / "a.npz", 0, count=60),
        "target": point_clouds.write_cloud(tmp_path / "b.npz", 1, count=60),
    }
    get_version = metadata.version

    def describe_task(torch_version):
        monkeypatch.setattr(
            metadata, "version", lambda name: torch_version if name == "torch" else get_version(name)
        )
        (task,) = prepare_study(
            "methods", **domains, only=["linear-probe"], set=point_clouds.SETTINGS
        ).tasks.values()
        return task.info.methods["linear-probe"].code_digests, task.pair.task.arrays["target_test"]

    old, other_build, new = map(describe_task, ("2.9.0+cpu", "2.9.0+cu130", "2.10.0+cpu"))
    assert old == other_build
    assert (old[0]["torch version"], new[0]["torch version"]) == ("2.9.0", "2.10.0")
    assert old[1] != new[1]


def test_keys_cover_libraries_that_user_code_imports():
    versions = get_library_versions(CodeClosure(__name__).libraries)
    assert versions["pillow version"] == sys.modules["PIL"].__version__
    assert "json version" not in versions


@pytest.fixture
def mock_hub(tmp_path, monkeypatch):
    """Two commits of `someone/tiny`, in the layout of the hub's cache. `latest` is the head of main."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / "models--someone--tiny"
    (repository / "refs").mkdir(parents=True)
    for commit in (FIRST_COMMIT, SECOND_COMMIT):
        snapshot = repository / "snapshots" / commit
        timm.models._hub.save_for_hf(timm.create_model("test_resnet"), snapshot, safe_serialization=True)
        config = json.loads((snapshot / "config.json").read_text())
        config["pretrained_cfg"]["license"] = "mit"
        (snapshot / "config.json").write_text(json.dumps(config))
        (snapshot / "LICENSE").write_text(f"Terms of {commit}")
    hub = SimpleNamespace(latest=FIRST_COMMIT, error=None)

    def download(repo_id, filename, revision=None, **_):
        if hub.error:
            raise hub.error
        if revision in (None, "main"):
            revision = hub.latest
            (repository / "refs/main").write_text(revision)
        return str(repository / "snapshots" / revision / filename)

    monkeypatch.setattr(timm.models._hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    loading._fetch_metadata.cache_clear()
    yield hub
    loading._fetch_metadata.cache_clear()


def fetch_by_name(name):
    return fetch_backbone(DataSettings(backbone=name, frozen=True), SHAPE, 0)


def test_hub_revision_is_recorded_and_pinned(mock_hub):
    first = fetch_by_name("hf-hub:someone/tiny")
    assert (first.provenance.revision, first.provenance.license) == (FIRST_COMMIT, "mit")
    assert first.provenance.license_text == f"Terms of {FIRST_COMMIT}"
    mock_hub.latest = SECOND_COMMIT
    latest = fetch_by_name("hf-hub:someone/tiny@main")
    assert latest.provenance.revision == SECOND_COMMIT and latest.weights_digest != first.weights_digest
    assert fetch_by_name("hf-hub:someone/tiny") == first
    assert fetch_by_name(f"hf-hub:someone/tiny@{FIRST_COMMIT}") == first


@pytest.mark.parametrize("name", ["hf-hub:someone/tiny", "resnet18.a1_in1k"])
@pytest.mark.parametrize(
    ("error_type", "advice"),
    [
        (hub_errors.GatedRepoError, "is gated: request access .*hf auth login"),
        (hub_errors.RepositoryNotFoundError, "no public repository"),
        (hub_errors.HfHubHTTPError, "denied with HTTP 401"),
    ],
)
def test_hub_error_names_its_cause(mock_hub, name, error_type, advice):
    response = SimpleNamespace(status_code=401, headers={}, request=None)
    mock_hub.error = error_type("401 Client Error", response=response)
    with pytest.raises(BadInput, match=advice) as raised:
        fetch_by_name(name)
    assert "network" not in str(raised.value)


def test_unreachable_hub_names_weights_setting(mock_hub):
    mock_hub.error = hub_errors.LocalEntryNotFoundError("no connection")
    with pytest.raises(BadInput, match="--set weights=FILE"):
        fetch_by_name("resnet18.a1_in1k")


@pytest.mark.parametrize("name", ["vit_small_patch14_dinov2.lvd142m", "resnet50.tv_in1k"])
def test_wide_image_is_not_cropped_by_default(name):
    pixels = np.zeros((100, 400, 3), np.uint8)
    pixels[:, :20, 0] = pixels[:, -20:, 2] = 255
    resized = resize_image(
        Image.fromarray(pixels), Shape(3, 224, 224), choose_crop(DataSettings(backbone=name))
    )
    assert (resized[:, 0] == (255, 0, 0)).all() and (resized[:, -1] == (0, 0, 255)).all()


@pytest.mark.parametrize("name", ["vit_small_patch14_dinov2.lvd142m", "resnet50.tv_in1k"])
def test_center_crop_matches_timm(name):
    config = timm.get_pretrained_cfg(name)
    timm_transform = timm.data.create_transform(
        224, interpolation=config.interpolation, crop_pct=config.crop_pct, mean=(0,), std=(1,)
    )
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8)).resize(
        (500, 300)
    )
    crop = choose_crop(DataSettings(backbone=name, centre_crop=True))
    (actual,) = to_float_images(resize_image(image, Shape(3, 224, 224), crop)[None].copy())
    # timm crops at whole pixels, which causes a small difference. Stretching the image would give 0.2.
    assert (actual - timm_transform(image)).abs().mean() < 0.03


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, ["whole images resized to 16×16"]),
        (
            {"mirror_images": True, "centre_crop": True},
            ["images cropped to their centre at 16×16", "mirrored in augmentation"],
        ),
    ],
)
def test_description_states_crop_and_mirroring(values, expected):
    task = prepare(*build_domains(80, 160), DataSettings(image_size=16, **values)).task
    assert describe_preprocessing(task) == expected


@pytest.mark.parametrize(("gpus_per_trial", "expected"), [(0, "cpu"), (None, "cuda")])
def test_zero_gpus_per_trial_keeps_features_off_cuda(monkeypatch, gpus_per_trial, expected):
    task = prepare(*build_domains(), DataSettings(image_size=8)).task
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with (
        route_feature_extraction(RunOptions(study="methods", gpus_per_trial=gpus_per_trial)),
        extraction._extractor_factory.get()(task) as extractor,
    ):
        assert extractor.device == expected
