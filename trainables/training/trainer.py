"""The training loop that every method shares."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler

from search_spaces.errors import BadInput
from trainables.batching.batches import BatchSchedule, JobData
from trainables.method import load_method_class
from trainables.task import Task
from trainables.training import checkpoint
from trainables.training.checkpoint import ModelSpec, State
from trainables.training.cuda_graphs import enable_cuda_graphs
from trainables.training.evaluator import EvaluationResult, evaluate_method


class Trainer:
    """Trains one method on one task, an evaluation interval at a time.

    All randomness derives from the seed, the phase and the step. A checkpoint therefore needs no random
    state, and the results do not depend on what the process ran before.

    Args:
        method: The import path of a `Method` subclass, as `package.module:Class`.
        settings: Values for the method's `settings_class`. Missing ones take their defaults.
        task: The task to train on.
        seed: The seed of initialization, batch order and augmentation.
        parents: The final checkpoint of each method in the method's `starts_from`, by name.
        device: A torch device name.

    Raises:
        BadInput: If a parent or an input is missing, or the method does not suit the task.
    """

    def __init__(
        self,
        method: str,
        settings: Mapping[str, Any],
        task: Task,
        seed: int = 0,
        parents: Mapping[str, State] | None = None,
        device: str = "cpu",
    ) -> None:
        method_class = load_method_class(method)
        if method_class.inputs:
            task = task.select_inputs(method_class.inputs)
        parents = parents or {}
        if missing := set(method_class.starts_from) - set(parents):
            raise BadInput(f"{method} needs the checkpoint of {' and '.join(sorted(missing))} in `parents`")
        parent_states = {name: parents[name] for name in method_class.starts_from}
        self.settings = method_class.settings_class(**settings)
        self.model_spec = ModelSpec(
            method=method,
            settings=self.settings.model_dump(),
            parents={name: ModelSpec(**state["recipe"]) for name, state in parent_states.items()},
        )
        self._seed = (seed, self.model_spec.phase)

        parent_models = {name: checkpoint.load_method(state, task) for name, state in parent_states.items()}
        self._seed_torch(stream=0)
        self.method = self.model_spec.build(task, parent_models)
        if reason := self.method.why_unsuited():
            raise BadInput(f"{method} cannot be used on this task: {reason}")
        self.method.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

        steps = self.settings.steps
        self.data = JobData(task, torch.device(device))
        self.batches = BatchSchedule(
            self.data, steps, self.settings.batch_size, self.settings.augmentation, self._seed
        )
        self.evaluation_count = 0
        interval_count = min(self.settings.evaluations, steps)
        self._interval_bounds = [steps * index // interval_count for index in range(interval_count + 1)]
        self._initial_lrs = [group["lr"] for group in self._find_unscheduled_groups()]
        self._autocast = torch.autocast(
            torch.device(device).type,
            torch.bfloat16,
            enabled=self.settings.precision == "bfloat16",
            cache_enabled=False,
        )
        enable_cuda_graphs(self.method, self.batches)

    @property
    def step(self) -> int:
        """The number of steps completed at the latest evaluation."""
        return self._interval_bounds[self.evaluation_count]

    @property
    def is_finished(self) -> bool:
        return self.step == self.settings.steps

    def train_and_evaluate(
        self, every_split: bool = False, brief: bool = False
    ) -> tuple[dict[str, float], EvaluationResult]:
        """Train for one interval, and evaluate.

        Args:
            every_split: Whether the final evaluation also predicts on the target's training split.
            brief: Whether to skip the expensive metrics. The final evaluation is never brief.

        Returns:
            The mean of each loss over the interval, and the evaluation.
        """
        losses = self.train(range(self.step, self._interval_bounds[self.evaluation_count + 1]))
        self.evaluation_count += 1
        evaluation = evaluate_method(
            self.method,
            self.data,
            is_final=self.is_finished,
            every_split=every_split,
            brief=brief and not self.is_finished,
        )
        evaluation.diverged |= not all(math.isfinite(loss) for loss in losses.values())
        return losses, evaluation

    def train(self, steps: range) -> dict[str, float]:
        """Run the updates of `steps` without evaluating or advancing `step`, and return the mean losses."""
        self._seed_torch(stream=steps.start + 1)
        self.batches.clear_prefetched_views()
        self.method.train()
        history: defaultdict[str, list[Tensor]] = defaultdict(list)
        groups = self._find_unscheduled_groups()
        for step in steps:
            if self.settings.lr_decay:
                for group, initial_lr in zip(groups, self._initial_lrs, strict=True):
                    group["lr"] = initial_lr * (1 + math.cos(math.pi * step / self.settings.steps)) / 2
            with self._autocast:
                losses = self.method.update(self.batches[step])
            for name, loss in losses.items():
                history[name].append(loss.detach())
        return {name: torch.stack(values).float().mean().item() for name, values in history.items()}

    def get_state(self) -> State:
        """Return a checkpoint, which shares its tensors with the model."""
        return checkpoint.build_state(self.model_spec, self.method, self.evaluation_count, self.is_finished)

    def load_state(self, state: State) -> None:
        """Resume from a checkpoint of a trainer with the same arguments."""
        checkpoint.load_state(self.method, state)
        self.evaluation_count = state["evaluations"]
        # Loading replaces the optimizers' state tensors, which invalidates any captured graph.
        enable_cuda_graphs(self.method, self.batches)

    def _find_unscheduled_groups(self) -> list[dict[str, Any]]:
        """Return the parameter groups that `lr_decay` controls: those of optimizers without a scheduler."""
        scheduled_ids = {
            id(group)
            for scheduler in checkpoint.find_optimizers(self.method).values()
            if isinstance(scheduler, LRScheduler)
            for group in scheduler.optimizer.param_groups
        }
        groups = checkpoint.get_parameter_groups(self.method)
        return [group for group in groups if id(group) not in scheduled_ids]

    def _seed_torch(self, stream: int) -> None:
        torch.manual_seed(int(np.random.SeedSequence((*self._seed, stream)).generate_state(1)[0]))
