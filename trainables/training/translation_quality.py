"""Metrics of a GAN's translations that use neither target labels nor the GAN's training losses."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.batching.batches import JobData
from trainables.networks.gan.cycle_gan import (
    DOMAIN_LABELS,
    OPPOSITE_SIDE,
    SIDES,
    CycleGan,
    RealAndGenerated,
    TensorsByStyle,
)
from trainables.validators import compute_correlation

MAX_VALIDATION_IMAGES = 256
MAX_PROBE_IMAGES = 512
RANDOM_FILTER_COUNT = 13
POOLING_GRID = (4, 8)


def extract_fixed_features(pixels: Tensor) -> Tensor:
    """Pool the colors and fixed random filter responses of `pixels` into training-independent features."""
    generator = torch.Generator().manual_seed(0)
    filters = torch.randn(RANDOM_FILTER_COUNT, pixels.shape[1], 3, 3, generator=generator)
    filters = (filters - filters.mean(dim=(2, 3), keepdim=True)).to(pixels.device)
    pixels = pixels.clamp(0, 1)
    responses = F.conv2d(pixels, filters).abs() / 3
    return torch.cat(
        [F.adaptive_avg_pool2d(maps, POOLING_GRID).flatten(1) for maps in (pixels, responses)], dim=1
    )


def compute_squared_mmd(real: Tensor, generated: Tensor) -> float:
    """Estimate the squared maximum mean discrepancy without bias.

    Args:
        real: Features of shape (N, D). Their total variance sets the bandwidth of the Gaussian kernel.
        generated: Features of shape (M, D).

    Returns:
        About 0 for equal distributions, and at most 2.
    """
    features = torch.cat([real, generated]).double()
    squared_distances = torch.cdist(features, features).square()
    bandwidth = 2 * real.double().var(dim=0).sum().clamp(min=1e-12)
    kernel = (-squared_distances / bandwidth).exp().fill_diagonal_(0)
    n, m = len(real), len(generated)
    real_term = kernel[:n, :n].sum() / (n * (n - 1))
    generated_term = kernel[n:, n:].sum() / (m * (m - 1))
    return float(real_term + generated_term - 2 * kernel[:n, n:].mean())


def compute_probe_correlation(
    train_features: Tensor, train_angles: Tensor, test_features: Tensor, test_angles: Tensor
) -> float:
    """Fit a ridge regression, and return its test correlation; NaN if any feature is not finite."""
    from sklearn.linear_model import Ridge  # It is slow to import, and inference does not need it.

    if not (train_features.isfinite().all() and test_features.isfinite().all()):
        return math.nan
    train_features, test_features = train_features.double().cpu(), test_features.double().cpu()
    # A penalty equal to the total variance makes the fit invariant to the features' scale.
    penalty = max(float(train_features.var(dim=0, correction=0).sum()), 1e-12)
    ridge = Ridge(penalty).fit(train_features.numpy(), train_angles.cpu().numpy())
    return compute_correlation(torch.from_numpy(ridge.predict(test_features.numpy())), test_angles.cpu())


class TranslationQuality(nn.Module):
    """Computes `stability`, `distance` and `retention`; docs/concepts/papers.md defines them.

    `stability` is a mean over all evaluations so far, so its sum and count are buffers.

    Args:
        batch_size: The training batch size, which the discriminators also get here because of batch norm.
    """

    stability_sum: Tensor
    evaluation_count: Tensor

    def __init__(self, batch_size: int) -> None:
        super().__init__()
        self.batch_size = batch_size
        self.register_buffer("stability_sum", torch.zeros(()))
        self.register_buffer("evaluation_count", torch.zeros(()))

    def forward(self, gan: CycleGan, data: JobData, brief: bool = False) -> dict[str, float]:
        """Evaluate `gan` on the validation splits. With `brief`, skip `distance` and `retention`."""
        source, target = data.source_validate, data.target_validate
        image_count = min(MAX_VALIDATION_IMAGES, len(source), len(target))
        source_indices = source.get_spaced_indices(image_count)
        target_indices = target.get_spaced_indices(image_count)
        chunks = [
            gan.generate(source[source_chunk], target[target_chunk])
            for source_chunk, target_chunk in zip(
                source.get_index_chunks(source_indices), target.get_index_chunks(target_indices), strict=True
            )
        ]
        images = RealAndGenerated(
            real=_concatenate([chunk.real for chunk in chunks]),
            generated=_concatenate([chunk.generated for chunk in chunks]),
        )
        metrics = self._update_stability(gan, images, batch_count=math.ceil(image_count / self.batch_size))
        if brief:
            return metrics

        real = _extract_features(gan, images.real)
        generated = _extract_features(gan, images.generated)
        metrics["distance"] = sum(compute_squared_mmd(real[side], generated[side]) for side in SIDES) / 2

        train_indices = data.source_train.get_spaced_indices(MAX_PROBE_IMAGES)
        train_features = data.source_train.map(
            lambda pixels: extract_fixed_features(gan.translate(pixels, "target")), train_indices
        )
        metrics["retention"] = compute_probe_correlation(
            train_features,
            train_angles=data.labels_train[train_indices],
            test_features=generated["target"],
            test_angles=data.labels_validate[source_indices],
        )
        return metrics

    def _update_stability(
        self, gan: CycleGan, images: RealAndGenerated, batch_count: int
    ) -> dict[str, float]:
        batch_logits = []
        for offset in range(batch_count):
            # Consecutive video frames are near duplicates; strided batches are as varied as training batches.
            batch = RealAndGenerated(
                real={side: images.real[side][offset::batch_count] for side in SIDES},
                generated={side: images.generated[side][offset::batch_count] for side in SIDES},
            )
            batch_logits.append(gan.discriminate_generated(batch))
        logits = _concatenate(batch_logits)
        real_probabilities = torch.stack(
            [logits[side].softmax(dim=1)[:, DOMAIN_LABELS[side]].mean() for side in SIDES]
        )
        # 1 if a discriminator is at chance level on generated images, and 0 if it is always right or wrong.
        self.stability_sum += (1 - (2 * real_probabilities - 1).abs()).mean()
        self.evaluation_count += 1
        return {
            "passing": float(real_probabilities.mean()),
            "stability": float(self.stability_sum / self.evaluation_count),
        }


def render_translations(gan: CycleGan, data: JobData) -> Tensor:
    """Render two validation frames per domain, each with its translation and its reconstruction.

    Returns:
        Pixels of shape (4, 3, C, H, W), with one row per frame.
    """
    rows = []
    for side, split in zip(SIDES, (data.source_validate, data.target_validate), strict=True):
        frames = split[split.get_spaced_indices(4)[1:3]]
        translated = gan.translate(frames, OPPOSITE_SIDE[side])
        rows.append(torch.stack([frames, translated, gan.translate(translated, side)], dim=1))
    return torch.cat(rows)


def _concatenate(batches: Sequence[TensorsByStyle]) -> TensorsByStyle:
    return {side: torch.cat([batch[side] for batch in batches]) for side in SIDES}


def _extract_features(gan: CycleGan, images: TensorsByStyle) -> TensorsByStyle:
    return {side: extract_fixed_features(gan.normalizer.denormalize(images[side], side)) for side in SIDES}
