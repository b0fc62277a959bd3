"""A backbone in inference mode, which computes frozen features."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from search_spaces.errors import BadInput
from trainables.networks.backbone import BackboneEncoder, compute_feature_parts
from trainables.networks.fingerprint import sample_output, samples_match
from trainables.task import Task


class FrozenBackbone(BackboneEncoder):
    """Maps N×3×H×W images to the N×D float32 features of the task's first input.

    Args:
        task: A task whose first input has a backbone.
        weights: The network's `state_dict`. By default it is read from `task.directory`.

    Raises:
        BadInput: If the network's output differs from the one recorded in `task.backbone.output_sample`.
    """

    def __init__(self, task: Task, weights: dict[str, Tensor] | None = None) -> None:
        super().__init__(task)
        backbone = task.backbone
        assert backbone
        self.grid_size = backbone.grid_size
        self.mixed_precision = backbone.precision == "bfloat16"
        if weights is not None:
            self.network.load_state_dict(weights)
        self.eval()
        if backbone.output_sample and not samples_match(
            backbone.output_sample, sample_output(self.network, task.shape)
        ):
            raise BadInput(
                f"the backbone {backbone.name} no longer gives the output that it gave when the run was "
                "prepared: its code, a file that it reads or a library has changed"
            )
        if type(self.network).__module__ == "timm.models.resnet":
            _fuse_batch_norms(self.network)
        self.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        images = self.normalize(images.to(self.mean.device))
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.mixed_precision):
            parts = compute_feature_parts(self.network, images, self.grid_size)
        return torch.cat([part.float() for part in parts], dim=1)


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Run cuDNN's convolutions in float32. Their default, TF32, differs from a CPU in the third digit."""
    was_allowed = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = was_allowed


def _fuse_batch_norms(resnet: nn.Module) -> None:
    """Fold each `bnN` of a timm ResNet into the preceding `convN`, in place."""
    for module in resnet.modules():
        for number in (1, 2, 3):
            convolution = getattr(module, f"conv{number}", None)
            batch_norm = getattr(module, f"bn{number}", None)
            if type(convolution) is nn.Conv2d and type(batch_norm) is nn.BatchNorm2d:
                setattr(module, f"conv{number}", fuse_conv_bn_eval(convolution, batch_norm))
                setattr(module, f"bn{number}", nn.Identity())
