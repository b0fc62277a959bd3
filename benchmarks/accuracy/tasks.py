"""The benchmark's pairs of domains, and their variants with label shift or out-of-distribution images."""

import math
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from trainables.datasets.loading import open_domain
from trainables.datasets.splitting import compute_split_indices

PHOTO_DOMAINS = {
    "office31": ("amazon", "dslr", "webcam"),
    "pacs": ("photo", "art_painting", "sketch"),
    "aerial": ("near", "far"),
}
# The names of the shifts are part of a task's name, which seeds its sampling.
NO_SHIFT = "as it is"
SKEWED = "skewed"
"""The classes keep from all to a tenth of their images, and one class keeps none."""
EXTREMELY_IMBALANCED = "lopsided"
"""All classes but one keep a hundredth of their images."""
FOREIGN_IMAGES = "other images"
"""A tenth of the target is from another data set."""
NEW_CLASSES = "new classes"
"""A tenth of the target is of classes that the source lacks."""
OPEN_SET_SHIFTS = (FOREIGN_IMAGES, NEW_CLASSES)
INLIERS_PER_OUTLIER = 9


class Task(NamedTuple):
    dataset: str
    source: str
    target: str
    shift: str = NO_SHIFT

    @property
    def name(self):
        pair = f"{Path(self.source).stem} → {Path(self.target).stem}"
        return pair if self.shift == NO_SHIFT else f"{pair}, {self.shift}"

    @property
    def label_counts(self):
        """The numbers of suggested labels to run it with."""
        if self.shift in OPEN_SET_SHIFTS:
            return ()
        if self.dataset == "office31":
            return 10, 62, 100
        return (10, 30, 100) if self.dataset in PHOTO_DOMAINS else (30,)

    def get_run_name(self, label_count=0):
        return f"{self.name}, {label_count} labels" if label_count else self.name


def prepare_domains(task, data_directory, output_directory):
    """Return the source and target of `task`. A shifted domain is a new table in `output_directory`.

    Every image keeps its split in that table, so that no test image is trained on in another variant.
    """
    if task.shift == NO_SHIFT:
        return task.source, task.target
    rng = np.random.default_rng(list(task.name.encode()))
    source, target = task.source, _read_domain_table(task.target, data_directory, "target")
    class_names, class_indices = np.unique(target["class"], return_inverse=True)
    if task.shift == NEW_CLASSES:
        new_classes = rng.permutation(class_names)[: math.ceil(len(class_names) / INLIERS_PER_OUTLIER)]
        source_table = _read_domain_table(task.source, data_directory, "source")
        source = str(output_directory / f"source of {task.name}.csv")
        source_table[~source_table["class"].isin(new_classes)].to_csv(source, index=False)
        is_new = target["class"].isin(new_classes)
        target = _add_outliers(target[~is_new], target[is_new], rng)
    elif task.shift == FOREIGN_IMAGES:
        foreign_domain = "pacs/photo" if task.dataset == "office31" else "office31/amazon"
        target = _add_outliers(target, _read_domain_table(foreign_domain, data_directory, "target"), rng)
    else:
        draws = rng.random(len(target))
        keep_fractions = rng.permutation(_get_keep_fractions(task.shift, len(class_names)))
        target = target[draws < keep_fractions[class_indices]]
    target_path = output_directory / f"{task.name}.csv"
    target.to_csv(target_path, index=False)
    return source, str(target_path)


def _get_keep_fractions(shift, class_count):
    if shift == SKEWED:
        return np.append(np.geomspace(1, 0.1, class_count - 1), 0)
    return np.append(1, np.full(class_count - 1, 0.01))


def _add_outliers(inliers, outliers, rng):
    outliers = outliers.sample(min(len(inliers) // INLIERS_PER_OUTLIER, len(outliers)), random_state=rng)
    return pd.concat([inliers, outliers.assign(**{"class": ""})])


def _read_domain_table(name, data_directory, side):
    domain = open_domain(name, data_directory)
    table = pd.DataFrame({"path": domain.images.paths, "class": domain.labels, "split": ""})
    for split, indices in compute_split_indices(domain, side, None).items():
        table.loc[indices, "split"] = split
    return table


def _list_photo_tasks():
    for dataset, domains in PHOTO_DOMAINS.items():
        shifts = [NO_SHIFT, SKEWED, *OPEN_SET_SHIFTS]
        if dataset == "pacs":
            shifts.append(EXTREMELY_IMBALANCED)
        for shift in shifts:
            for source, target in permutations(domains, 2):
                yield Task(dataset, f"{dataset}/{source}", f"{dataset}/{target}", shift)


TASKS = [
    *_list_photo_tasks(),
    Task("head-pose", "head-pose/people01-08", "head-pose/people09-15"),
    Task("head-pose", "head-pose/people09-15", "head-pose/people01-08"),
    Task("digits", "mnist", "usps"),
    Task("digits", "usps", "mnist"),
    Task("digits", "mnist", "mnist-m.npz"),
    Task("drives", "udacity-lake", "udacity-ch2"),
    Task("drives", "udacity-jungle", "udacity-ch2"),
]
