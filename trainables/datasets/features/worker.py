"""The Ray actor that computes frozen features on a cluster node."""

from trainables.batching.pixels import Pixels
from trainables.datasets import cache
from trainables.datasets.features.extraction import FeatureExtractor, Features
from trainables.execution import gpu
from trainables.execution.process import GPU_DEVICE
from trainables.task import Task


class FeatureWorker:
    """Runs a frozen backbone on a node that has neither its weights nor the images."""

    def load(self, task: Task, weights: bytes, on_gpu: bool) -> None:
        """Store the backbone's safetensors file `weights` in this node's cache, and prepare the extractor.

        Raises:
            RuntimeError: If the device is unusable.
        """
        assert task.backbone
        device = GPU_DEVICE if on_gpu else "cpu"
        if device_error := gpu.check_device(device):
            raise RuntimeError(device_error)
        cache.fetch_files([task.backbone.weights_filename], lambda _: [weights])
        local_task = task.model_copy(update={"directory": cache.get_cache_directory()})
        self.extractor = FeatureExtractor(local_task, device)

    def compute(self, pixels: Pixels) -> Features:
        """Return the N×D features of N×H×W×3 `pixels`."""
        return self.extractor.compute(pixels.copy())  # Arrays from Ray's object store are read-only.
