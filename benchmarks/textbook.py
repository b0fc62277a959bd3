"""Both papers in conventional PyTorch with DataLoaders: the baseline of gan.py and stock_tune.py."""

from copy import deepcopy

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset

SOURCE, TARGET = 0, 1
DOMAINS = (SOURCE, TARGET)


class ImageDataset(Dataset):
    """The standardized images of one split, with their labels or, for the target, zeros."""

    def __init__(self, task, split):
        side, _, split_name = split.partition("_")
        self.pixels = np.load(task.get_array_path(split))
        if side == "source":
            self.labels = np.load(task.get_array_path(f"labels_{split_name}"))
        else:
            self.labels = np.zeros(len(self.pixels))
        self.mean, self.std = task.pixel_moments["source" if task.classes else side]

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, index):
        image = torch.from_numpy(self.pixels[index]).permute(2, 0, 1).contiguous().float().div(255)
        return (image - self.mean) / self.std, self.labels[index]


def cycle_batches(task, split, batch_size, device):
    loader = DataLoader(ImageDataset(task, split), batch_size, shuffle=True, drop_last=True)
    while True:
        for images, labels in loader:
            yield images.to(device), labels.to(device)


def step_optimizers(loss, *optimizers):
    for optimizer in optimizers:
        optimizer.zero_grad()
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()


def build_adam(network, lr):
    return torch.optim.Adam(network.parameters(), lr, betas=(0.5, 0.999))


def set_batch_norm_momentum(network, momentum):
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = momentum


def domain_loss(logits, domain):
    return F.cross_entropy(logits, torch.full((len(logits),), domain, device=logits.device))


def coral_loss(source, target):
    return (source.T.cov() - target.T.cov()).square().mean() / 4


class Trunk(nn.Module):
    def __init__(self, channels, activation):
        super().__init__()
        self.blocks = nn.ModuleList()
        for index, kernel_size in enumerate((5, 5, 3)):
            convolution = nn.Conv2d(
                channels[index], channels[index + 1], kernel_size, padding=kernel_size // 2
            )
            self.blocks.append(
                nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), activation)
            )

    def forward(self, maps):
        return self.encode(maps)[0]

    def encode(self, maps):
        """Return the feature maps, and the indices, stride and input size of each pooling layer."""
        poolings = []
        for block, stride in zip(self.blocks, (2, 2, 1), strict=True):
            input_size = maps.shape[2:]
            maps, indices = F.max_pool2d(block(maps), 2, stride, return_indices=True)
            poolings.append((indices, stride, input_size))
        return maps, poolings


class Generator(nn.Module):
    def __init__(self, channels, activation):
        super().__init__()
        self.trunk = Trunk(channels, activation)
        self.decoder = nn.ModuleList()
        channels = channels[::-1]
        for index, kernel_size in enumerate((3, 5, 3)):
            layer = nn.ConvTranspose2d(
                channels[index], channels[index + 1], kernel_size, padding=kernel_size // 2
            )
            if index < 2:
                layer = nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), activation)
            self.decoder.append(layer)

    def forward(self, images):
        maps, poolings = self.trunk.encode(images)
        for layer, (indices, stride, size) in zip(self.decoder, reversed(poolings), strict=True):
            maps = layer(F.max_unpool2d(maps, indices, 2, stride, output_size=size))
        return maps


class SteeringExperiment:
    """Paper 1's three phases. Generators and discriminators are indexed by style: `SOURCE` or `TARGET`."""

    def __init__(self, task, width, batch_size, device="cpu"):
        channels = [3, round(24 * width), round(48 * width), round(64 * width)]
        feature_count = channels[-1] * (task.shape.height // 4 - 1) * (task.shape.width // 4 - 1)
        leaky_relu = nn.LeakyReLU(0.2)
        self.regressor = nn.Sequential(
            Trunk(channels, nn.ReLU()), nn.Flatten(), nn.Linear(feature_count, 1), nn.Flatten(0)
        )
        self.generators = nn.ModuleList(Generator(channels, leaky_relu) for _ in DOMAINS)
        self.discriminators = nn.ModuleList(
            nn.Sequential(
                Trunk(channels, leaky_relu),
                nn.Flatten(),
                nn.Linear(feature_count, 100),
                leaky_relu,
                nn.Linear(100, 2),
            )
            for _ in DOMAINS
        )
        self.networks = nn.ModuleList([self.regressor, self.generators, self.discriminators]).to(device)
        for parameter in self.networks.parameters():
            if parameter.dim() > 1:
                nn.init.xavier_uniform_(parameter)
        self.source_batches = cycle_batches(task, "source_train", batch_size, device)
        self.target_batches = cycle_batches(task, "target_train", batch_size, device)
        self.scale = task.label_scale

    def start_phase(self, lr=2e-4, discriminator_lr=2e-4, regressor_lr=2e-4, discriminators="separate", **_):
        if discriminators == "shared":
            self.discriminators[SOURCE] = self.discriminators[TARGET]
        self.regressor_optimizer = build_adam(self.regressor, regressor_lr)
        self.generator_optimizer = build_adam(self.generators, lr)
        self.discriminator_optimizer = build_adam(self.discriminators, discriminator_lr)

    def update_regressor(self):
        images, angles = next(self.source_batches)
        step_optimizers(F.mse_loss(self.scale * self.regressor(images), angles), self.regressor_optimizer)

    def update_gan(self, cycle_weight=1.0, steering_weight=0.0, **_):
        """Run a balanced step of phase 2 or, with a `steering_weight`, of phase 3. Return the cycle loss."""
        source, angles = next(self.source_batches)
        target, _ = next(self.target_batches)
        real = source, target
        generated = self.generators[SOURCE](target), self.generators[TARGET](source)

        discriminator_loss = 0
        for style, discriminator in enumerate(self.discriminators):
            real_loss = domain_loss(discriminator(real[style]), style)
            generated_loss = domain_loss(discriminator(generated[style].detach()), 1 - style)
            discriminator_loss += real_loss + generated_loss
        step_optimizers(discriminator_loss / 4, self.discriminator_optimizer)

        set_batch_norm_momentum(
            self.generators, 0.0
        )  # The running statistics must stay those of real images.
        cycle_loss = sum(
            F.l1_loss(self.generators[style](generated[1 - style]), real[style]) for style in DOMAINS
        )
        set_batch_norm_momentum(self.generators, 0.1)
        loss = sum(domain_loss(self.discriminators[style](generated[style]), style) for style in DOMAINS)
        loss += cycle_weight * cycle_loss
        if steering_weight:
            predictions = self.scale * self.regressor(torch.cat([source, generated[TARGET]]))
            loss += steering_weight * sum(F.mse_loss(half, angles) for half in predictions.chunk(2))
            step_optimizers(loss, self.regressor_optimizer, self.generator_optimizer)
        else:
            step_optimizers(loss, self.generator_optimizer)
        return cycle_loss.detach()


def build_lenet(width=1.0):
    first_channels, second_channels, feature_count = round(20 * width), round(50 * width), round(500 * width)
    return nn.Sequential(
        nn.Conv2d(1, first_channels, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(first_channels, second_channels, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * second_channels, feature_count),
        nn.ReLU(),
    )


def build_feature_discriminator(feature_count, width, output_count):
    return nn.Sequential(
        nn.Linear(feature_count, width),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, output_count),
    )


class DigitsExperiment:
    """Paper 2's four methods."""

    def __init__(self, task, width):
        self.encoder = build_lenet(width)
        self.head = nn.Linear(round(500 * width), 10)
        self.networks = nn.Sequential(self.encoder, self.head)
        self.source_batches = cycle_batches(task, "source_train", 32, "cpu")
        self.target_batches = cycle_batches(task, "target_train", 32, "cpu")

    def start_phase(self, lr, weight_decay=0.0, discriminator_lr=None, discriminator_width=0, **_):
        """Start the supervised phase or, with a `discriminator_lr`, the adversarial one."""
        if discriminator_lr is None:
            groups = [
                {"params": self.encoder.parameters()},
                {"params": self.head.parameters(), "lr": 10 * lr},
            ]
            self.optimizer = torch.optim.SGD(groups, lr, momentum=0.9, weight_decay=weight_decay)
            return
        self.discriminator = build_feature_discriminator(
            self.head.in_features, discriminator_width, output_count=2
        )
        self.frozen_encoder = deepcopy(self.encoder)
        self.optimizer = build_adam(self.encoder, lr)
        self.discriminator_optimizer = build_adam(self.discriminator, discriminator_lr)

    def update_supervised(self, coral_weight):
        """Run a step of `coral` or, if `coral_weight` is None, of `source-only`."""
        source, labels = next(self.source_batches)
        source_logits = self.networks(source)
        loss = F.cross_entropy(source_logits, labels)
        if coral_weight is not None:
            target, _ = next(self.target_batches)
            loss += coral_weight * coral_loss(source_logits, self.networks(target))
        step_optimizers(loss, self.optimizer)

    def update_adversarial(self, updates_encoder, anchor_weight):
        """Run a step of `adda` or, with an `anchor_weight`, of `adda-coral`."""
        source, _ = next(self.source_batches)
        target, _ = next(self.target_batches)
        with torch.no_grad():
            source_features = self.frozen_encoder(source)
        target_features = self.encoder(target)
        source_loss = domain_loss(self.discriminator(source_features), SOURCE)
        target_loss = domain_loss(self.discriminator(target_features.detach()), TARGET)
        step_optimizers((source_loss + target_loss) / 2, self.discriminator_optimizer)
        if not updates_encoder:
            return

        loss = domain_loss(self.discriminator(target_features), SOURCE)
        if anchor_weight:
            with torch.no_grad():
                anchor_logits = self.head(self.frozen_encoder(target))
            loss += anchor_weight * coral_loss(anchor_logits, self.head(target_features))
        step_optimizers(loss, self.optimizer)
