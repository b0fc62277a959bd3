"""Build a backbone from timm or from a custom class. `datasets.backbones` downloads its weights."""

import pkgutil
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from search_spaces.errors import BadInput
from trainables.task import Backbone, Shape, Task

HUB_PREFIX = "hf-hub:"


class BackboneEncoder(nn.Module):
    """The backbone of the task's first input, with its input normalization.

    It loads its initial weights from `task.directory`, unless that is None.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        backbone = task.backbone
        assert backbone
        self.features = backbone.pooled_feature_count
        self.network = _create_network(backbone, task.shape)
        if task.directory:
            self.network.load_state_dict(
                safetensors.torch.load_file(task.directory / backbone.weights_filename)
            )
        self.register_buffer("mean", torch.tensor(backbone.mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(backbone.std).view(-1, 1, 1), persistent=False)

    def normalize(self, images: Tensor) -> Tensor:
        """Standardize N×3×H×W `images` as the network expects."""
        return ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        return self.network(self.normalize(images))


def is_custom_backbone(name: str) -> bool:
    """Return whether `name` is an import path, as opposed to a timm or Hub model."""
    return ":" in name and not name.startswith(HUB_PREFIX)


def compute_feature_parts(network: Any, images: Tensor, grid_size: int) -> list[Tensor]:
    """Return the pooled features and, if `grid_size` is positive, the flattened last feature map."""
    if not grid_size:
        return [network(images)]
    last_output, (feature_map,) = network.forward_intermediates(images, indices=1, norm=True)
    return [
        network.forward_head(last_output),
        nn.functional.adaptive_avg_pool2d(feature_map, grid_size).flatten(1),
    ]


def get_timm_options(architecture: str, shape: Shape) -> dict[str, Any]:
    """Return the keyword arguments of `timm.create_model` for a headless network on images of `shape`."""
    import timm  # Importing it takes seconds.

    # A transformer's position embedding is built for one image size.
    if timm.get_pretrained_cfg_value(architecture, "fixed_input_size"):
        return {"num_classes": 0, "img_size": shape[1:]}
    return {"num_classes": 0}


def create_custom_network(import_path: str) -> nn.Module:
    """Construct the class at `import_path`.

    Raises:
        BadInput: If it is not a subclass of `torch.nn.Module`.
    """
    network_class = pkgutil.resolve_name(import_path)
    if not (isinstance(network_class, type) and issubclass(network_class, nn.Module)):
        raise BadInput("it is not a subclass of torch.nn.Module")
    return network_class()


def _create_network(backbone: Backbone, shape: Shape) -> nn.Module:
    architecture = backbone.architecture or backbone.name
    if is_custom_backbone(architecture):
        return create_custom_network(architecture)

    import timm

    options = backbone.arguments | get_timm_options(architecture, shape)
    return timm.create_model(architecture, pretrained=False, **options)
