"""Inexpensive methods with settings that inject faults."""

import os
import signal
import time
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

from trainables.method import Method, Settings, descend, log_range, setting


class ToySettings(Settings):
    lr: float = setting(0.01, "Adam's learning rate", log_range(1e-5, 0.1))
    fault: str = setting("", "diverge, raise, collapse, memory or die")
    pause: float = setting(0.0, "seconds to sleep at each step")
    gate: str = setting("", "a path; while it exists, a job blocks halfway")
    noise: float = setting(0.0, "the fraction of labels to corrupt")
    log: str = setting("", "a file that gets a line for each step")


class Toy(Method):
    """A linear classifier."""

    settings_class = ToySettings

    def __init__(self, settings, task, parents):
        super().__init__(settings, task, parents)
        pixel_count = task.shape.channels * task.shape.height * task.shape.width
        self.linear = parents["toy"].linear if parents else nn.Linear(pixel_count, len(task.classes))
        self.optimizer = torch.optim.Adam(self.parameters(), settings.lr)

    def update(self, batch):
        settings = self.settings
        time.sleep(settings.pause)
        while settings.gate and batch.progress > 0.5 and Path(settings.gate).exists():
            time.sleep(0.1)
        if settings.log:
            with Path(settings.log).open("a") as log:
                print(hash((torch.initial_seed(), settings.lr, settings.noise)), batch.step, file=log)
        if settings.fault == "raise":
            raise RuntimeError("planted <b>error</b>")
        if settings.fault == "memory":
            raise torch.OutOfMemoryError("planted")
        if settings.fault == "die" and batch.progress > 0.6 and not Path(f"{settings.log}.died").exists():
            Path(f"{settings.log}.died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        is_corrupted = torch.rand(len(batch.labels)) < settings.noise
        loss = F.cross_entropy(
            self.predict(batch.source), (batch.labels + is_corrupted) % len(self.task.classes)
        )
        descend(loss * torch.nan if settings.fault == "diverge" else loss, self.optimizer)
        return {"source": loss}

    def predict(self, images):
        logits = self.linear(images.flatten(1) - 0.5)
        return logits * 0 if self.settings.fault == "collapse" else logits


class Baseline(Toy):
    """A separate class, since jobs of the same class and settings run once, whatever their names."""


class Child(Toy):
    starts_from = ("toy",)
