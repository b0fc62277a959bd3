"""Step time on digits against skada, pytorch-adapt and a plain loop, with equal LeNet, loss and optimizer."""

import warnings
from copy import deepcopy

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.isolated_process import IsolatedProcess
from benchmarks.textbook import (
    build_adam,
    build_feature_discriminator,
    build_lenet,
    coral_loss,
    step_optimizers,
)
from benchmarks.timing import print_values, summarize_ratios, time_interleaved
from benchmarks.trainer_runner import TrainerRunner, train_checkpoint
from trainables.datasets.loading import open_domain
from trainables.datasets.preparation import prepare
from trainables.datasets.settings import DataSettings
from trainables.losses import reverse_gradient
from trainables.methods.mcc import class_confusion_loss

BATCH_SIZE = 32
STEPS_PER_ROUND = 100
ROUNDS = 8
ADAM_LR = 2e-4
MCC_TEMPERATURE = 2.5
SGD_SETTINGS = {"lr": 0.005, "momentum": 0.9, "weight_decay": 5e-4}
FINE_TUNING_SETTINGS = {"lr": ADAM_LR, "lr_decay": False, "statistics": "shared"}
METHOD_SETTINGS = {
    "coral": SGD_SETTINGS | {"head_lr_factor": 1, "coral_schedule": "constant"},
    "adda": {"encoder_interval": 1},
    "dann": FINE_TUNING_SETTINGS | {"domain_weight": 1},
    "mcc": FINE_TUNING_SETTINGS,
}
"""The settings under which each built-in method does the same work as its peers."""


def load_images(task, split):
    """Return a split as a standardized tensor of shape (N, 1, 28, 28)."""
    mean, std = task.pixel_moments["source"]
    pixels = torch.tensor(np.load(task.get_array_path(split))).permute(0, 3, 1, 2).reshape(-1, 1, 28, 28)
    return (pixels / 255 - mean) / std


class Peer:
    """The networks and data of a contender. All methods but `coral` start from `parent_state`."""

    def __init__(self, task, method, parent_state, device):
        warnings.simplefilter("ignore")
        self.device = device
        self.encoder = build_lenet()
        self.head = nn.Linear(500, 10)
        self.model = nn.Sequential(self.encoder, self.head).to(device)
        if method != "coral":
            weights = zip(self.model.state_dict(), parent_state["weights"].values(), strict=True)
            self.model.load_state_dict(dict(weights))
        discriminator = build_feature_discriminator(500, 1024, output_count=1)
        self.discriminator = nn.Sequential(discriminator, nn.Flatten(0)).to(device)
        self.source = load_images(task, "source_train")
        self.labels = torch.tensor(np.load(task.get_array_path("labels_train")))
        # Repeated so that a round is shorter than one epoch.
        self.target = load_images(task, "target_train").repeat(3, 1, 1, 1)
        self.validation_images = load_images(task, "target_validate")

    @torch.no_grad()
    def predict(self):
        return self.model(self.validation_images.to(self.device)).argmax(dim=1).cpu().numpy()


class PlainLoop(Peer):
    """The minimal implementation: no library, no DataLoader, and all images already on the device."""

    def __init__(self, task, method, parent_state, device):
        super().__init__(task, method, parent_state, device)
        self.source = self.source.to(device)
        self.target = self.target.to(device)
        self.labels = self.labels.to(device)
        self.domain_labels = torch.arange(2, dtype=torch.float32, device=device).repeat_interleave(BATCH_SIZE)
        self.update = getattr(self, f"update_{method}")
        if method == "coral":
            self.optimizer = torch.optim.SGD(self.model.parameters(), **SGD_SETTINGS)
        elif method == "adda":
            self.frozen_encoder = deepcopy(self.encoder).requires_grad_(False)
            self.optimizer = build_adam(self.encoder, ADAM_LR)
            self.discriminator_optimizer = build_adam(self.discriminator, ADAM_LR)
        else:
            self.optimizer = torch.optim.Adam(
                [*self.model.parameters(), *self.discriminator.parameters()], ADAM_LR
            )

    def train(self):
        source_batches = torch.randperm(len(self.source), device=self.device).split(BATCH_SIZE)
        target_batches = torch.randperm(len(self.target), device=self.device).split(BATCH_SIZE)
        for step in range(STEPS_PER_ROUND):
            source_indices, target_indices = source_batches[step], target_batches[step]
            self.update(self.source[source_indices], self.labels[source_indices], self.target[target_indices])

    def update_coral(self, source, labels, target):
        source_logits, target_logits = self.model(torch.cat([source, target])).chunk(2)
        loss = F.cross_entropy(source_logits, labels) + coral_loss(source_logits, target_logits)
        step_optimizers(loss, self.optimizer)

    def update_adda(self, source, labels, target):
        target_features = self.encoder(target)
        domain_logits = self.discriminator(torch.cat([self.frozen_encoder(source), target_features.detach()]))
        discriminator_loss = F.binary_cross_entropy_with_logits(domain_logits, self.domain_labels)
        step_optimizers(discriminator_loss, self.discriminator_optimizer)
        step_optimizers(F.softplus(self.discriminator(target_features)).mean(), self.optimizer)

    def update_dann(self, source, labels, target):
        features = self.encoder(torch.cat([source, target]))
        domain_logits = self.discriminator(reverse_gradient(features, 1))
        domain_loss = F.binary_cross_entropy_with_logits(domain_logits, self.domain_labels)
        step_optimizers(
            F.cross_entropy(self.head(features[:BATCH_SIZE]), labels) + domain_loss, self.optimizer
        )

    def update_mcc(self, source, labels, target):
        source_logits, target_logits = self.model(torch.cat([source, target])).chunk(2)
        loss = F.cross_entropy(source_logits, labels) + class_confusion_loss(target_logits, MCC_TEMPERATURE)
        step_optimizers(loss, self.optimizer)


class PytorchAdapt(Peer):
    def __init__(self, task, method, parent_state, device):
        from pytorch_adapt import hooks, layers

        super().__init__(task, method, parent_state, device)
        self.models = {"G": self.encoder, "C": self.head, "D": self.discriminator}
        if method == "coral":
            optimizer = torch.optim.SGD(self.model.parameters(), **SGD_SETTINGS)
            aligner = hooks.AlignerHook(layers.CORALLoss(), layer="logits")
            self.hook = hooks.AlignerPlusCHook([optimizer], aligner_hook=aligner, softmax=False)
        elif method == "adda":
            self.models |= {"G": deepcopy(self.encoder), "T": self.encoder}
            self.hook = hooks.ADDAHook(
                threshold=0,
                d_opts=[build_adam(self.discriminator, ADAM_LR)],
                g_opts=[build_adam(self.encoder, ADAM_LR)],
            )
        elif method == "dann":
            optimizers = [torch.optim.Adam(model.parameters(), ADAM_LR) for model in self.models.values()]
            self.hook = hooks.DANNHook(optimizers)
        else:
            optimizer = torch.optim.Adam(self.model.parameters(), ADAM_LR)
            self.hook = hooks.ClassifierHook(
                [optimizer], post=[hooks.MCCHook(layers.MCCLoss(T=MCC_TEMPERATURE))]
            )

    def train(self):
        source_batches = iter(DataLoader(TensorDataset(self.source, self.labels), BATCH_SIZE, shuffle=True))
        target_batches = iter(DataLoader(self.target, BATCH_SIZE, shuffle=True))
        for _ in range(STEPS_PER_ROUND):
            source, labels = next(source_batches)
            batch = {
                "src_imgs": source,
                "src_labels": labels,
                "src_domain": torch.zeros(BATCH_SIZE),
                "target_imgs": next(target_batches),
                "target_domain": torch.ones(BATCH_SIZE),
            }
            self.hook(self.models | {key: tensor.to(self.device) for key, tensor in batch.items()})


class Skada(Peer):
    def __init__(self, task, method, parent_state, device):
        from skada import deep
        from skada.deep.modules import GradientReversalLayer

        super().__init__(task, method, parent_state, device)
        module = SkadaModule(self.model)
        options = {
            "batch_size": BATCH_SIZE,
            "max_epochs": 1,
            "train_split": None,
            "verbose": 0,
            "device": device,
        }
        if method == "coral":
            options |= {f"optimizer__{key}": value for key, value in SGD_SETTINGS.items()}
            self.estimator = deep.DeepCoral(module, "model.1", optimizer=torch.optim.SGD, **options)
            return
        options |= {"optimizer": torch.optim.Adam, "lr": ADAM_LR}
        if method == "mcc":
            self.estimator = deep.MCC(module, "model.0", T=MCC_TEMPERATURE, **options)
        else:
            domain_classifier = SkadaModule(
                nn.Sequential(self.discriminator, nn.Sigmoid()),
                preprocess=lambda features: GradientReversalLayer.apply(features, 1),
            )
            self.estimator = deep.DANN(module, "model.0", domain_classifier=domain_classifier, **options)

    def train(self):
        sample_count = STEPS_PER_ROUND * BATCH_SIZE
        source_indices = torch.randperm(len(self.source))[:sample_count]
        target_indices = torch.randperm(len(self.target))[:sample_count]
        images = torch.cat([self.source[source_indices], self.target[target_indices]]).numpy()
        labels = np.concatenate([self.labels[source_indices], np.full(sample_count, -1)])
        self.estimator.warm_start = True
        # In skada, a negative `sample_domain` marks the target.
        self.estimator.fit(images, labels, sample_domain=np.repeat([1, -2], sample_count))


class SkadaModule(nn.Module):
    """Adapts `model` to the `forward` signature that skada calls."""

    def __init__(self, model, preprocess=None):
        super().__init__()
        self.model = model
        self.preprocess = preprocess

    def forward(self, inputs, sample_weight=None):
        return self.model(self.preprocess(inputs) if self.preprocess else inputs)


def measure(options):
    pair = prepare(open_domain("mnist-5k"), open_domain("optdigits"), DataSettings(image_size=28))
    start = pair.split_sizes["target_test"]
    validation_labels = pair.image_index["values"][start : start + pair.split_sizes["target_validate"]]
    parent_state = train_checkpoint(pair.task, "source-only", {}, steps=400)
    parents = {"source-only": parent_state}
    processes = {name: IsolatedProcess() for name in ("sweep", "plain loop", "pytorch-adapt", "skada")}
    library_target = 2 if options.device == "cpu" else 5

    for method, settings in METHOD_SETTINGS.items():
        libraries = {"pytorch-adapt": PytorchAdapt}
        if method != "adda":  # skada has no ADDA.
            libraries["skada"] = Skada
        settings = settings | {"steps": ROUNDS * STEPS_PER_ROUND}
        contenders = {"sweep": (TrainerRunner, pair.task, method, settings, parents, STEPS_PER_ROUND)}
        for name, peer_class in (libraries | {"plain loop": PlainLoop}).items():
            contenders[name] = (peer_class, pair.task, method, parent_state)
        for name, arguments in contenders.items():
            if options.device != "cpu":
                # A discarded instance loads the CUDA kernels, which takes longer than all the timed rounds.
                processes[name].create_contender(*arguments, options.device)
                processes[name].train()
            processes[name].create_contender(*arguments, options.device)

        # A warm-up round would hide the one-time cost of ADDA's frozen features.
        times = time_interleaved(
            {name: processes[name].train for name in contenders}, ROUNDS, warmup_rounds=0
        )
        accuracies = {
            name: np.mean(processes[name].call_method("predict") == validation_labels) for name in times
        }
        print_values("accuracy", {name: f"{accuracy:.1%}" for name, accuracy in accuracies.items()})
        fastest_library = min(libraries, key=lambda name: times[name].sum())
        for name, target in ((fastest_library, library_target), ("plain loop", np.nan)):
            summary = summarize_ratios(
                f"step of {method}, against {name}", times[name] / times["sweep"], target
            )
            # The ratio of total times includes that one-time cost, which the median over rounds would not.
            yield summary._replace(ratio=times[name].sum() / times["sweep"].sum())
