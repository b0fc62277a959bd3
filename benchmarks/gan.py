"""Step time of paper 1's phases 2 and 3 against conventional PyTorch, and against the peak matmul rate."""

from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.isolated_process import IsolatedProcess
from benchmarks.textbook import SteeringExperiment
from benchmarks.timing import print_values, summarize_ratios, time_interleaved
from benchmarks.trainer_runner import EagerTrainerRunner, TrainerRunner, train_checkpoint
from trainables.datasets.loading import open_domain
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings


class Workload(NamedTuple):
    image_size: tuple[int, int]
    width: float
    batch_size: int
    steps_per_round: int
    measures_flops: bool


WORKLOADS = {
    "quick": Workload((16, 32), width=0.34, batch_size=16, steps_per_round=40, measures_flops=False),
    "80×160": Workload((80, 160), width=1.0, batch_size=32, steps_per_round=1, measures_flops=True),
}
ROUNDS = 5
MIN_GPU_STEPS_PER_ROUND = 10
"""One step on a GPU is too short to time across processes."""
CPU_MATRIX_SIZE = 2048
GPU_MATRIX_SIZE = 8192
MATMULS_PER_ROUND = 6


class TextbookGanRunner(SteeringExperiment):
    def __init__(self, task, workload, phase, steps_per_round, device):
        super().__init__(task, workload.width, workload.batch_size, device)
        self.start_phase()
        self.steering_weight = 1.0 if phase == 3 else 0.0
        self.steps_per_round = steps_per_round
        self.cycle_losses = []

    def train(self):
        self.cycle_losses = [
            self.update_gan(steering_weight=self.steering_weight) for _ in range(self.steps_per_round)
        ]

    def get_cycle_loss(self):
        return torch.stack(self.cycle_losses).mean().item()


class GanTrainerRunner(TrainerRunner):
    def get_cycle_loss(self):
        return self.losses["cycle"]


class FlopCounter(EagerTrainerRunner):
    """Runs eagerly, because FlopCounterMode does not see the kernels of a replayed CUDA graph."""

    def count_flops(self):
        with FlopCounterMode(display=False) as counter:
            self.train()
        return counter.get_total_flops()


class MatmulRunner:
    """Large matrix products, as an estimate of the device's peak FLOP rate."""

    def __init__(self, device):
        torch.backends.cuda.matmul.allow_tf32 = True  # The precision of convolutions on a GPU.
        self.size = CPU_MATRIX_SIZE if device == "cpu" else GPU_MATRIX_SIZE
        self.layer = torch.nn.Linear(self.size, self.size, bias=False, device=device)
        self.inputs = torch.rand(self.size, self.size, device=device)

    def count_flops(self):
        return MATMULS_PER_ROUND * 2 * self.size**3

    @torch.no_grad()
    def train(self):
        for _ in range(MATMULS_PER_ROUND):
            self.layer(self.inputs)


def measure(options):
    processes = {name: IsolatedProcess() for name in ("sweep", "textbook", "matmul")}
    processes["matmul"].create_contender(MatmulRunner, options.device)
    for title, workload in WORKLOADS.items():
        yield from measure_workload(title, workload, processes, options.device)


def measure_workload(title, workload, processes, device):
    steps_per_round = workload.steps_per_round
    if device != "cpu":
        steps_per_round = max(steps_per_round, MIN_GPU_STEPS_PER_ROUND)
    data_settings = DataSettings(image_size=workload.image_size, max_images=256)
    task = prepare(open_domain("roads-game"), open_domain("roads-dashcam"), data_settings).task
    parents = {
        name: train_checkpoint(task, name, {"width": workload.width, "batch_size": 2}, steps=1)
        for name in ("source-only", "translation")
    }
    phases = {2: ("translation", {"width": workload.width, "threshold": "balanced"}), 3: ("cyclic-gan", {})}

    for phase, (method, settings) in phases.items():
        settings = settings | {"batch_size": workload.batch_size, "steps": 1000}
        runner_arguments = task, method, settings, parents, steps_per_round, device
        processes["sweep"].create_contender(GanTrainerRunner, *runner_arguments)
        processes["textbook"].create_contender(
            TextbookGanRunner, task, workload, phase, steps_per_round, device
        )
        times = time_interleaved({name: process.train for name, process in processes.items()}, ROUNDS)
        cycle_losses = {name: processes[name].call_method("get_cycle_loss") for name in ("sweep", "textbook")}
        print_values("cycle loss", {name: f"{loss:.2f}" for name, loss in cycle_losses.items()})

        prefix = f"step of phase {phase} at {title}"
        yield summarize_ratios(f"{prefix}, against textbook", times["textbook"] / times["sweep"], target=1.6)
        if workload.measures_flops:
            processes["sweep"].create_contender(FlopCounter, *runner_arguments)
            flop_rate = processes["sweep"].call_method("count_flops") / times["sweep"]
            peak_rate = processes["matmul"].call_method("count_flops") / times["matmul"]
            yield summarize_ratios(
                f"{prefix}, share of the matrix-product rate", flop_rate / peak_rate, target=0.75
            )
