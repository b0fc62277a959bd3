"""A built-in method as a benchmark contender."""

import os

from trainables.execution.process import configure_process
from trainables.registry import METHODS
from trainables.training.trainer import Trainer

SEED = 1


class TrainerRunner:
    """Runs the training steps of a Trainable. It omits evaluation, which no contender is timed on."""

    uses_cuda_graphs = True

    def __init__(self, task, name, settings, parents, steps_per_round, device):
        configure_process()
        os.environ["SWEEP_CUDA_GRAPHS"] = "1" if self.uses_cuda_graphs else "0"
        self.trainer = Trainer(METHODS[task.kind][name], settings, task, SEED, parents, device)
        self.steps_per_round = steps_per_round
        self.step = 0
        self.losses = {}

    def train(self):
        self.losses = self.trainer.train(range(self.step, self.step + self.steps_per_round))
        self.step += self.steps_per_round

    def predict(self):
        """Return the predicted class indices of the target's validation split."""
        logits = self.trainer.data.target_validate.map(self.trainer.method.eval().predict)
        return logits.argmax(dim=1).cpu().numpy()


class EagerTrainerRunner(TrainerRunner):
    uses_cuda_graphs = False


def train_checkpoint(task, name, settings, steps):
    """Train the built-in method `name` on the CPU, and return its checkpoint for use as a parent."""
    trainer = Trainer(METHODS[task.kind][name], settings | {"steps": steps}, task, SEED)
    trainer.train(range(steps))
    return trainer.get_state()
