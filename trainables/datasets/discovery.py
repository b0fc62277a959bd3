"""List the files under a dataset's directory by type. Only files known to be irrelevant are ignored."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from search_spaces.errors import BadInput
from search_spaces.text import format_list
from trainables.datasets.images import IMAGE_SUFFIXES, get_relative_name
from trainables.datasets.spec import AmbiguousDatasetError, DatasetSpec

MAX_FILES = 2_000_000

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".parquet", ".catalog")
POSSIBLE_TABLE_SUFFIXES = (".txt", ".json", ".lst", ".list", ".xml", ".manifest")
"""Files with these suffixes may be annotation tables, but most are not."""
ARRAY_SUFFIXES = (".npz", ".h5", ".hdf5")

UNSUPPORTED_IMAGE_SUFFIXES = (
    *(".dcm", ".dicom", ".nii", ".nii.gz", ".svs", ".ndpi", ".czi", ".nd2", ".fits", ".exr", ".hdr", ".jxl"),
    *(".psd", ".svg", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
)
UNSUPPORTED_TABLE_SUFFIXES = (
    *(".xls", ".xlsm", ".xlsb", ".ods", ".numbers"),
    *(".feather", ".arrow", ".csv.gz", ".csv.zip"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".ogv", ".3gp", ".mxf"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".mjpg", ".mjpeg", ".y4m"),
    *(".hevc", ".h265", ".265", ".h264", ".264"),
)
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar")
SERIALIZED_SUFFIXES = (".npy", ".pt", ".pth", ".pkl", ".pickle", ".tfrecord", ".tfrec", ".mdb")
USPS_SUFFIXES = ("usps.bz2", "usps.t.bz2")
MNIST_SUFFIXES = ("-ubyte", "-ubyte.gz")

_SAVE_AS_NPZ = "save its arrays as `images` and `labels` with numpy.savez"
WORKAROUNDS = {
    UNSUPPORTED_IMAGE_SUFFIXES: "convert the images to PNG, TIFF or JPEG",
    UNSUPPORTED_TABLE_SUFFIXES: "save the table as CSV",
    USPS_SUFFIXES: "put the two USPS files in DIR/usps, and pass --source usps --data DIR",
    MNIST_SUFFIXES: "put the four MNIST files in DIR/MNIST/raw, and pass --source mnist --data DIR",
    ARCHIVE_SUFFIXES: "extract the archive, and pass its directory",
    (".mat",): f"load the .mat file with scipy.io.loadmat, and {_SAVE_AS_NPZ}, with the shape N×H×W×C",
    SERIALIZED_SUFFIXES: f"load it, and {_SAVE_AS_NPZ}",
    VIDEO_SUFFIXES: "extract its frames to a directory, for example with `ffmpeg -i VIDEO %06d.jpg`",
}
"""How to convert each unsupported format, by file name suffix. The first match applies."""

IGNORED_NAME = re.compile(
    r"(\.|~\$).*|__macosx|__pycache__|@eadir|thumbs\.db|desktop\.ini|contact-sheet\.png|.*\.catalog_manifest",
    re.IGNORECASE | re.DOTALL,
)
DOCUMENTATION_NAME = re.compile(r"(readme|licen[cs]e|copying|citation)(\.\w+)*", re.IGNORECASE)
CHECKSUM_DIRECTORY = ".sweep"
"""Has one entry for each file in its parent directory that a `sweep` command wrote."""
RUN_DIRECTORY_FILES = {"run.json", "driver.json"}
MIN_SIDECAR_COUNT = 5
"""With fewer files than this, a text file named after an image may still be a table."""


@dataclass(frozen=True)
class FileInventory:
    """The files under `root` by type, each list in natural order (frame_2 before frame_10)."""

    root: Path
    images: list[Path]
    tables: list[Path]
    arrays: list[Path]
    others: list[Path]

    def format_paths(self, paths: list[Path], limit: int = 5) -> str:
        """Format up to `limit` of `paths`, relative to `root`, for a message."""
        return format_list([get_relative_name(self.root, path) for path in paths], limit)

    def describe_unread(self, paths: list[Path]) -> tuple[str, ...]:
        """Return a note that lists `paths` as not read, or no note if there are none."""
        return (f"not read: {self.format_paths(paths, limit=3)}",) if paths else ()


def scan_directory(root: Path, spec: DatasetSpec | None = None) -> FileInventory:
    """List the files under `root` recursively, following symbolic links.

    Args:
        root: The directory to scan.
        spec: If given, files that match its option `skip=` are omitted.

    Raises:
        BadInput: If there are more than `MAX_FILES` files.
    """
    paths = _list_files(root)
    if spec and spec["skip"]:
        paths = [path for path in paths if not spec.is_skipped(get_relative_name(root, path))]

    images, tables, arrays, others = [], [], [], []
    for path in paths:
        name = path.name.lower()
        if name.endswith(IMAGE_SUFFIXES):
            images.append(path)
        elif name.endswith(ARRAY_SUFFIXES):
            arrays.append(path)
        elif DOCUMENTATION_NAME.fullmatch(name):
            continue
        elif name.endswith((*TABLE_SUFFIXES, *POSSIBLE_TABLE_SUFFIXES)):
            tables.append(path)
        else:
            others.append(path)

    sidecars = _find_sidecars(tables, images)
    if len(sidecars) >= MIN_SIDECAR_COUNT:
        others += [path for path in tables if path in sidecars]
        tables = [path for path in tables if path not in sidecars]
    return FileInventory(root, images=images, tables=tables, arrays=arrays, others=others)


def get_workaround(path: Path) -> str | None:
    """Return how to convert `path` if its name marks a known unsupported format, else None."""
    for suffixes, workaround in WORKAROUNDS.items():
        if path.name.lower().endswith(suffixes):
            return workaround
    return None


def check_image_formats(inventory: FileInventory, spec: DatasetSpec) -> None:
    """Raise BadInput if `inventory` has images in an unsupported format and `unreadable=` is not set."""
    unsupported = [
        path for path in inventory.others if path.name.lower().endswith(UNSUPPORTED_IMAGE_SUFFIXES)
    ]
    if not unsupported or spec["unreadable"]:
        return
    problem = (
        f"{inventory.root} has images in an unsupported format: {inventory.format_paths(unsupported)}; "
        f"{get_workaround(unsupported[0])}"
    )
    if inventory.images:
        raise AmbiguousDatasetError(problem, {"unreadable=skip": "to skip them"})
    raise BadInput(problem)


def _find_sidecars(tables: list[Path], images: list[Path]) -> set[Path]:
    """Return the text files that annotate one image, or the bounding boxes of one class."""
    candidates = [path for path in tables if path.suffix.lower() in POSSIBLE_TABLE_SUFFIXES]
    if not candidates:
        return set()
    image_names = {name for path in images for name in (path.name, path.stem)}
    return {
        path for path in candidates if path.stem in image_names or path.stem == f"{path.parent.name}_boxes"
    }


def _list_files(root: Path) -> list[Path]:
    paths: list[Path] = []
    visited = set()
    for directory, subdirectories, file_names in os.walk(root, onerror=_raise_error, followlinks=True):
        visited.add(os.path.realpath(directory))
        if RUN_DIRECTORY_FILES.issubset(file_names):  # A run's figures are not samples.
            subdirectories.clear()
            continue
        if CHECKSUM_DIRECTORY in subdirectories:
            generated_names = {entry.stem for entry in Path(directory, CHECKSUM_DIRECTORY).iterdir()}
            file_names = [name for name in file_names if name not in generated_names]
        subdirectories[:] = [
            name
            for name in _filter_and_sort_names(subdirectories)
            if os.path.realpath(Path(directory, name)) not in visited
        ]
        if len(paths) + len(file_names) > MAX_FILES:
            raise BadInput(f"{root} contains more than {MAX_FILES:,} files, the limit for a directory")
        parent = Path(directory)
        paths += [parent / name for name in _filter_and_sort_names(file_names)]
    return paths


def _filter_and_sort_names(names: list[str]) -> list[str]:
    return sorted((name for name in names if not IGNORED_NAME.fullmatch(name)), key=_get_natural_sort_key)


def _get_natural_sort_key(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name


def _raise_error(error: OSError) -> None:
    raise error
