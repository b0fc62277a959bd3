"""`sweep predict`: write an exported model's prediction for each image to a CSV file."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.report.typesetting import to_csv
from analysis.run_store.output_directory import OutputDirectory
from search_spaces.errors import BadInput
from sweep.cli.user_code import allow_user_imports
from trainables.datasets.domain import Domain
from trainables.datasets.images import ImageFiles, Images, ImageSubset, UnreadableImagesError
from trainables.datasets.loading import open_images
from trainables.deployment.exported_model import BatchPrediction, Model
from trainables.deployment.ood_detection import UNKNOWN_THRESHOLD, detect_drift

logger = logging.getLogger(__name__)

UNKNOWN_CLASS = "unknown"


def write_predictions(
    model_directory: Path,
    images: str,
    output_path: Path,
    *,
    data_directory: Path | None = None,
    with_probabilities: bool = False,
    detect_unknown: bool = False,
    trust_code: bool = False,
    device: str | None = None,
) -> None:
    """Predict `images` with an exported model, and warn if they have drifted from its target domain.

    Args:
        model_directory: A directory that `export` wrote.
        images: An image, a directory of images, or any domain.
        output_path: The CSV file to write.
        data_directory: Where built-in domains and relative paths are also looked up.
        with_probabilities: Add a column for each class.
        detect_unknown: Add the column `strangeness`, and predict `unknown` for out-of-distribution images.
        trust_code: Import a method or backbone outside this package, also from the working directory.
        device: A torch device. By default CUDA, if it is available.

    Raises:
        BadInput: The model or an option is invalid, or some images are unreadable. In the last case, the
            predictions for the others are written first.
    """
    outputs = OutputDirectory.for_file(output_path)
    batch_tables, outlier_masks, unreadable_error = [], [], None
    with allow_user_imports(trust_code):
        model = Model(model_directory, device, trust_code=trust_code)
        if (with_probabilities or detect_unknown) and not model.task.classes:
            raise BadInput(
                f"--probabilities and --unknown need a classifier, and {model_directory} is a regressor"
            )
        if detect_unknown and not model.ood_detector:
            raise BadInput(f"--unknown needs an out-of-distribution detector, and {model_directory} has none")
        domain = _open_domain(images, data_directory)
        try:
            with domain.spec.suggest_options():
                for batch in model.predict_batches(domain.images):
                    batch_tables.append(_tabulate_batch(model, batch, with_probabilities, detect_unknown))
                    if model.ood_detector:
                        outlier_masks.append(model.ood_detector.find_outliers(batch.embeddings))
        except UnreadableImagesError as error:
            if not batch_tables:
                raise
            unreadable_error = error

    table = pd.concat(batch_tables)
    paths = _get_image_paths(domain.images, table.index.tolist())
    # pandas' string dtype rejects a file name that is not UTF-8.
    table.insert(0, "path", pd.Series(paths, table.index, dtype=object))
    outputs.write({output_path.name: to_csv(table)})

    if model.edited_modules:
        logger.warning(
            f"The model was trained before an edit to {', '.join(model.edited_modules)}, so its "
            "predictions may have changed."
        )
    if outlier_masks:
        _warn_about_drift(np.concatenate(outlier_masks))
    summary = f"Wrote {len(table):,} predictions to {output_path}"
    if detect_unknown:
        unknown_count = (table["strangeness"] > UNKNOWN_THRESHOLD).sum()
        summary += f", {unknown_count:,} of them {UNKNOWN_CLASS}"
    logger.info(summary)
    if unreadable_error:
        raise unreadable_error


def _open_domain(location: str, data_directory: Path | None) -> Domain:
    domain = open_images(location, data_directory)
    if domain.distortion:
        raise BadInput(f"predict applies no distortion; leave out +{domain.distortion}")
    for note in domain.notes:
        logger.info(f"Note: {note}")
    return domain


def _tabulate_batch(
    model: Model, batch: BatchPrediction, with_probabilities: bool, detect_unknown: bool
) -> pd.DataFrame:
    columns = {"prediction": batch.predictions}
    if model.task.classes:
        columns["confidence"] = batch.outputs.max(axis=1)
    if detect_unknown and model.ood_detector:
        strangeness = model.ood_detector.compute_strangeness(batch.embeddings, batch.outputs).astype(
            np.float32
        )
        columns["strangeness"] = strangeness
        columns["prediction"] = np.where(strangeness > UNKNOWN_THRESHOLD, UNKNOWN_CLASS, batch.predictions)
    if with_probabilities:
        for class_name, probabilities in zip(model.task.classes, batch.outputs.T, strict=True):
            columns[f"p({class_name})"] = probabilities
    return pd.DataFrame(columns, index=batch.indices)


def _get_image_paths(images: Images, indices: Sequence[int]) -> list[str]:
    """Return each file's path from the working directory, or the name of an image inside a container."""
    if isinstance(images, ImageSubset):
        return _get_image_paths(images.parent, images.indices[list(indices)].tolist())
    if isinstance(images, ImageFiles):
        return [str(images.paths[index]) for index in indices]
    return [images.get_name(index) for index in indices]


def _warn_about_drift(is_outlier: np.ndarray) -> None:
    drift = detect_drift(is_outlier)
    if drift.has_drifted:
        logger.warning(
            f"These images have drifted from the model's target domain: {drift.outlier_fraction:.0%} of "
            "them are outliers, where 5% are expected. The model may be less accurate on them; run the study "
            "again with them as the target."
        )
