"""Load a backbone's initial weights on the driver: from the Hub, a file or a custom constructor."""

import hashlib
import math
import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache as memoize
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import nn

from search_spaces.errors import BadInput, find_close_match
from trainables.datasets import cache
from trainables.datasets.backbones import hub
from trainables.datasets.backbones.licenses import BUNDLED_TEXTS, get_timm_license
from trainables.datasets.backbones.strict_loading import KeyMismatch, record_key_mismatch
from trainables.datasets.settings import DataSettings
from trainables.networks.backbone import (
    HUB_PREFIX,
    compute_feature_parts,
    create_custom_network,
    get_timm_options,
    is_custom_backbone,
)
from trainables.networks.fingerprint import compute_fingerprint, sample_output
from trainables.task import Backbone, Crop, Provenance, Shape
from trainables.user_code import CodeClosure, describe_error, load_object

LOADER_ARGUMENT_PATTERN = re.compile(r"pretrained|checkpoint|cache_dir|model_name|device|file|url")
"""Matches the keywords of `timm.create_model` that select what to load, not which layers to build."""
MAX_ERROR_LENGTH = 300


class ModelMetadata(NamedTuple):
    """A model's entry in timm's registry, or its `config.json` on the Hub."""

    pretrained_config: dict[str, Any]
    architecture: str
    arguments: dict[str, Any]


def choose_crop(settings: DataSettings) -> Crop:
    """Return how images are resized: whole, unless `settings.centre_crop` asks for the publisher's crop.

    Raises:
        BadInput: If the backbone is unknown, or its configuration cannot be downloaded.
    """
    config: dict[str, Any] = {}
    if settings.backbone:
        with _wrap_load_errors(settings.backbone):
            config = _fetch_metadata(settings.backbone).pretrained_config
    center_fraction = min(config.get("crop_pct") or 1.0, 1.0) if settings.centre_crop else None
    return Crop(center_fraction=center_fraction, resampling=config.get("interpolation", "bilinear"))


def fetch_backbone(settings: DataSettings, shape: Shape, grid_size: int) -> Backbone:
    """Build `settings.backbone`, and store its weights in the cache.

    Args:
        settings: Settings in which `backbone` is set.
        shape: The size of the images that it receives.
        grid_size: The cells per side to keep of a frozen backbone's last feature map, or 0 for none.

    Raises:
        BadInput: If it cannot be built, its weights do not match it, or its output is not finite and N×D.
    """
    assert settings.backbone
    name, weights_path, frozen = settings.backbone, settings.weights, bool(settings.frozen)
    is_custom = is_custom_backbone(name)
    if weights_path and not weights_path.is_file():
        raise BadInput(f"there is no file of weights at {weights_path}")
    if is_custom:
        load_object(name, "backbone")  # This reports an import error with its file and line.

    with torch.random.fork_rng(devices=[]), torch.no_grad(), _wrap_load_errors(name):
        torch.manual_seed(0)
        network = _load_network(name, weights_path, shape)
        network.eval()
        if not (frozen and hasattr(network, "forward_intermediates")):
            grid_size = 0
        pooled, *feature_maps = compute_feature_parts(network, torch.zeros(2, *shape), grid_size)
        if pooled.ndim != 2:
            raise BadInput(f"it must give N × features, not {tuple(pooled.shape)}")
        output_sample = sample_output(network, shape)
        if not all(math.isfinite(value) for value in output_sample):
            raise BadInput("its output is not finite")
        pretrained = settings.pretrained
        if pretrained is None:
            pretrained = bool(weights_path) or not is_custom or _constructor_loads_weights(name, network)

    content = safetensors.torch.save(
        {key: tensor.clone().contiguous() for key, tensor in network.state_dict().items()}
    )
    metadata = _fetch_metadata(name)
    network_config = getattr(network, "pretrained_cfg", {})
    backbone = Backbone(
        name=name.partition("@")[0],
        architecture=metadata.architecture,
        arguments=metadata.arguments,
        weights_digest=compute_weights_digest(content),
        code_digest=CodeClosure(name).digest if is_custom else "",
        pooled_feature_count=pooled.shape[1],
        grid_size=grid_size,
        map_feature_count=sum(feature_map.shape[1] for feature_map in feature_maps),
        precision=settings.feature_precision if frozen else "float32",
        pretrained=pretrained,
        output_sample=output_sample,
        # A timm model's output is already determined by its weights and the libraries' versions.
        fingerprint=compute_fingerprint(output_sample) if is_custom else "",
        provenance=_record_provenance(name, weights_path),
        mean=network_config.get("mean", (0.0,)),
        std=network_config.get("std", (1.0,)),
        frozen=frozen,
    )
    cache.fetch_files([backbone.weights_filename], lambda _: [content])
    return backbone


def compute_weights_digest(content: bytes) -> str:
    """Return the `Backbone.weights_digest` of a safetensors file's `content`."""
    return hashlib.sha256(content).hexdigest()[: cache.DIGEST_LENGTH]


@contextmanager
def _wrap_load_errors(name: str) -> Iterator[None]:
    """Convert any error to BadInput: timm, the Hub client and user code raise arbitrary types."""
    try:
        yield
    except Exception as error:
        raise BadInput(f"cannot load the backbone {name}: {_explain_load_error(error, name)}") from error


def _explain_load_error(error: Exception, name: str) -> str:
    if isinstance(error, BadInput):
        return str(error)
    if is_custom_backbone(name):
        return describe_error(error)
    explanation = hub.explain_hub_error(error, _get_hub_location(name))
    return explanation or textwrap.shorten(f"{type(error).__name__}: {error}", MAX_ERROR_LENGTH)


@memoize
def _fetch_metadata(name: str) -> ModelMetadata:
    if is_custom_backbone(name):
        return ModelMetadata({}, name, {})

    import timm  # Importing it takes seconds.

    if name.startswith(HUB_PREFIX):
        config, architecture, arguments = timm.models.load_model_config_from_hf(_get_hub_location(name))
        if not timm.is_model(architecture):
            raise BadInput(f"timm has no architecture {architecture}")
        layer_arguments = {
            key: value for key, value in arguments.items() if not LOADER_ARGUMENT_PATTERN.search(key)
        }
        return ModelMetadata(config, architecture, layer_arguments)
    architecture = name.partition("@")[0]
    if not timm.is_model(architecture):
        match = find_close_match(architecture, timm.list_pretrained())
        raise BadInput(
            f"timm has no such model; did you mean {match}?" if match else "timm has no such model"
        )
    registered_config = timm.get_pretrained_cfg(architecture)
    return ModelMetadata(registered_config.to_dict() if registered_config else {}, architecture, {})


def _get_hub_location(name: str) -> str:
    """Return `OWNER/NAME`, with `@REVISION` if it is given or pinned, or "" if it is not on the Hub."""
    if name.startswith(HUB_PREFIX):
        return hub.pin_location(name.removeprefix(HUB_PREFIX))

    import timm

    architecture, separator, revision = name.partition("@")
    has_default_weights = "." not in architecture and timm.is_model_pretrained(architecture)
    if not has_default_weights and architecture not in timm.list_pretrained():
        return ""
    repository = timm.get_pretrained_cfg_value(architecture, "hf_hub_id")
    return hub.pin_location(repository + separator + revision) if repository else ""


def _record_provenance(name: str, weights_path: Path | None) -> Provenance:
    if weights_path or is_custom_backbone(name):
        return Provenance(is_local_file=bool(weights_path))
    location = _get_hub_location(name)
    repository = location.partition("@")[0]
    commit = hub.record_commit(location) if location else ""
    # timm's registry takes precedence: the Hub's config.json may hold a superseded license.
    license_id = get_timm_license(name) or str(_fetch_metadata(name).pretrained_config.get("license") or "")
    license_text = ""
    if commit and license_id not in BUNDLED_TEXTS:
        license_text = hub.fetch_license_text(repository, commit)
    return Provenance(repository=repository, revision=commit, license=license_id, license_text=license_text)


def _load_network(name: str, weights_path: Path | None, shape: Shape) -> nn.Module:
    if is_custom_backbone(name):
        return _load_custom_network(name, weights_path)
    return _load_timm_network(name, weights_path, shape)


def _load_timm_network(name: str, weights_path: Path | None, shape: Shape) -> nn.Module:
    import timm

    metadata = _fetch_metadata(name)
    if weights_path:
        config_overlay = {
            "source": "",
            "file": str(weights_path),
            "custom_load": weights_path.suffix == ".npz",
        }
    else:
        config_overlay = {"hf_hub_id": _get_hub_location(name) or None}
    options = metadata.arguments | get_timm_options(metadata.architecture, shape)
    with record_key_mismatch() as mismatch:
        network = timm.create_model(
            metadata.architecture,
            pretrained=True,
            pretrained_cfg=metadata.pretrained_config or None,
            pretrained_cfg_overlay=config_overlay,
            **options,
        )
    if not weights_path:
        mismatch.unexpected = []  # A publisher's file may hold auxiliary heads.
    classifiers = metadata.pretrained_config.get("classifier") or []
    if isinstance(classifiers, str):
        classifiers = [classifiers]
    mismatch.check(ignored_modules=[classifier.partition(".")[0] for classifier in classifiers])
    return network


def _load_custom_network(import_path: str, weights_path: Path | None) -> nn.Module:
    network = create_custom_network(import_path)
    if weights_path:
        if weights_path.suffix == ".safetensors":
            state = safetensors.torch.load_file(weights_path)
        else:
            state = torch.load(weights_path, map_location="cpu", weights_only=True)
        KeyMismatch(*network.load_state_dict(state, strict=False)).check()
    return network


def _constructor_loads_weights(import_path: str, network: nn.Module) -> bool:
    """Return whether most of the weight matrices and kernels of `network` are the same under another seed."""
    torch.manual_seed(1)
    reseeded_network = create_custom_network(import_path)
    loaded_count = random_count = 0
    for parameter, reseeded_parameter in zip(
        network.parameters(), reseeded_network.parameters(), strict=True
    ):
        if parameter.ndim < 2 or nn.parameter.is_lazy(reseeded_parameter):
            continue
        if torch.equal(parameter, reseeded_parameter):
            loaded_count += parameter.numel()
        else:
            random_count += parameter.numel()
    return loaded_count > random_count
