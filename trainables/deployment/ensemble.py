"""Several trained models of one task, combined into one method."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from trainables.method import Method, Settings
from trainables.task import Task
from trainables.task_types import TASK_TYPES
from trainables.training.checkpoint import State


class Ensemble(Method):
    """Averages the predictions of its `parents`. It is only loaded for inference, and never trained."""

    settings_class = Settings

    def __init__(self, settings: Settings, task: Task, parents: Mapping[str, Method]) -> None:
        super().__init__(settings, task, parents)
        self.members = nn.ModuleDict(parents)
        # A final checkpoint has no weights for these modules.
        for member in parents.values():
            for name in member.training_only_modules:
                setattr(member, name, nn.Identity())

    def predict(self, images: Tensor) -> Tensor:
        outputs = [member.predict(images) for member in self.members.values()]  # type: ignore[operator]
        return TASK_TYPES[self.task.kind].average_outputs(torch.stack(outputs))


ENSEMBLE_PATH = f"{__name__}:{Ensemble.__name__}"


def merge_checkpoints(states: Sequence[State]) -> State:
    """Combine the final checkpoints of several models of one task into a checkpoint of their `Ensemble`."""
    member_specs = {str(index): state["recipe"] for index, state in enumerate(states)}
    weights = {
        f"members.{index}.{name}": tensor
        for index, state in enumerate(states)
        for name, tensor in state["weights"].items()
    }
    spec = {"method": ENSEMBLE_PATH, "settings": {}, "parents": member_specs}
    return states[0] | {"recipe": spec, "weights": weights}
