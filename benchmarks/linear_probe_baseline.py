"""The baseline that needs no sweep: logistic regression on DINOv2 features.

python -m benchmarks.linear_probe_baseline SOURCE TARGET
"""

import sys

import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder


def build_classifier():
    return make_pipeline(Normalizer(), LogisticRegression(C=30, class_weight="balanced", max_iter=1000))


@torch.inference_mode()
def extract_features(backbone, dataset):
    return torch.cat([backbone(images) for images, _ in DataLoader(dataset, batch_size=32)])


def main(source_directory, target_directory):
    backbone = timm.create_model(
        "vit_small_patch14_dinov2.lvd142m", pretrained=True, num_classes=0, img_size=224
    ).eval()
    transform = timm.data.create_transform(**timm.data.resolve_data_config({"img_size": 224}, model=backbone))
    source, target = ImageFolder(source_directory, transform), ImageFolder(target_directory, transform)
    classifier = build_classifier().fit(extract_features(backbone, source), source.targets)
    print(f"accuracy {classifier.score(extract_features(backbone, target), target.targets):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
