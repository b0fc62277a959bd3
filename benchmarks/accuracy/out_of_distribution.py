"""How well an exported model's `strangeness` detects out-of-distribution images in the target."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy.scoring import FinishedRun
from trainables.deployment.ood_detection import UNKNOWN_THRESHOLD, OodDetector


def build_detection_table(tasks, output_directory, split):
    """Return the AUROC, and the rates at which outliers and inliers are called `unknown`, in hundredths."""
    rows = []
    for task in tasks:
        run = FinishedRun(task, output_directory)
        sample_index, indices = run.evaluator.sample_index, run.split_indices[split]
        probabilities = run.recommendation.ensemble.target_outputs
        detector = OodDetector.fit(
            sample_index.arrays, probabilities[sample_index.indices], uses_features=True
        )
        scores = detector.compute_strangeness(sample_index.embeddings[indices], probabilities[indices])
        is_outlier, is_flagged = np.isnan(run.evaluator.target_labels[indices]), scores > UNKNOWN_THRESHOLD
        row = {
            "outliers": task.shift,
            "data set": task.dataset,
            "AUROC": roc_auc_score(is_outlier, scores),
            "true positive rate": is_flagged[is_outlier].mean(),
            "false positive rate": is_flagged[~is_outlier].mean(),
        }
        rows.append(row)
    return (100 * pd.DataFrame(rows).groupby(["outliers", "data set"]).mean()).reset_index()
