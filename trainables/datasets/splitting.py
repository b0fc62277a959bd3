"""Assign images to splits by their content, never by their labels, names or order.

A cluster is an image with its duplicates and its group. The hash of a cluster determines its split, so an
image keeps its split when others are added or removed. A video is split in contiguous blocks instead.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from search_spaces.errors import BadInput
from trainables.datasets.domain import Domain
from trainables.datasets.duplicates import find_clusters
from trainables.datasets.image_hashing import ImageScan, hash_bytes, scan_images
from trainables.datasets.images import Indices
from trainables.datasets.video_splitting import assign_blocks, extend_blocks, get_block_numbers, sample_runs
from trainables.task import Side

MIN_IMAGES = 20
MIN_SPLIT_SIZE = 2
MAX_VALIDATION_IMAGES = 1000
MIN_TEST_LIMIT = 2000
MIN_PREDEFINED_TEST_LIMIT = 12_000
"""`max_images` reduces no test split below these, to keep metrics precise and comparable with papers'."""
MIN_SCANNED_IMAGES = 5000
SCAN_MARGIN = 1.2
"""Of a domain above MIN_SCANNED_IMAGES, only this multiple of what the limits require is hashed."""

SPLIT_PATTERNS = {
    "source": ("train", "train", "validate", "train", "train"),
    "target": ("train", "test", "train", "validate", "train"),
}
"""The split of each of five hash buckets. The target's `train` is the split to adapt to."""
UNASSIGNED = "?"
UNUSED = ""
SPLIT_PRECEDENCE = ("test", "validate", "train")
"""A cluster that spans predefined splits keeps only its images in the first of these."""

SplitNames = NDArray[np.str_]


@dataclass(frozen=True)
class SplitHistory:
    """What a resumed run already knows about a domain's images. The keys are image ids by default."""

    splits: Mapping[str, str] = field(default_factory=dict)
    ids_by_file: Mapping[str, str] = field(default_factory=dict)
    """The image id of each file digest."""
    groups: Mapping[str, str] = field(default_factory=dict)
    """The groups that label tables gave."""
    pinned_paths: Mapping[str, str] = field(default_factory=dict)
    """The last known path of each image that has a label or was suggested. Subsampling never drops it."""
    is_evaluation: Mapping[str, bool] = field(default_factory=dict)
    """For an image with a role: True for an evaluation label, and False for a training label."""


@dataclass(frozen=True)
class DomainSplit:
    """The result of splitting one domain."""

    indices: dict[str, Indices]
    """By split name, the indices of the domain's images that the run uses."""
    scan: ImageScan
    """All images that were hashed, including those that subsampling dropped."""
    splits: SplitNames
    """For each image of `scan`, its split before subsampling."""
    units: Indices
    """For each image of `scan`, its cluster or video block, which is the independent sampling unit."""
    notes: tuple[str, ...]

    def locate(self, indices: Indices) -> Indices:
        """Return the position in `scan` of each of the domain's `indices`."""
        return self.scan.indices.searchsorted(indices)


class _MovableCluster(NamedTuple):
    """A cluster that neither a predefined split nor a label's role binds to its split."""

    had_split: bool
    digest: bytes
    members: Indices


def compute_split_indices(domain: Domain, side: Side, max_images: int | None) -> dict[str, Indices]:
    """Return the indices of each split, as a new run would assign them."""
    return split_domain(domain, side, max_images, SplitHistory()).indices


def split_domain(
    domain: Domain, side: Side, max_images: int | None, history: SplitHistory, scan_all: bool = False
) -> DomainSplit:
    """Split `domain`, and subsample each split to its limit.

    Args:
        domain: The domain.
        side: A source gets the splits train and validate, and a target also test.
        max_images: The limit of the training split, from which the other limits follow; None for no limit.
        history: Earlier assignments, which are kept where possible.
        scan_all: Hash every image, even if the limits require fewer.

    Raises:
        BadInput: If there are too few images, or too few independent ones.
    """
    if len(domain) < MIN_IMAGES:
        raise BadInput(
            f"{domain.name} has {len(domain)} images, and at least {MIN_IMAGES} are needed"
            f"{domain.format_notes()}"
        )
    limits = _compute_limits(domain, side, max_images)
    predefined, pattern = _get_predefined_splits(domain, side)
    # The block boundaries of a target video must be recorded for every frame, in case the video grows.
    if scan_all or (side == "target" and _is_split_in_blocks(domain) and UNASSIGNED in predefined):
        candidates = np.arange(len(domain))
    else:
        candidates = _choose_candidates(domain, predefined, pattern, limits)
    scan = _scan_with_pinned(domain, candidates, history)

    groups = _get_groups(domain, scan, history)
    notes: list[str] = []
    if _is_split_in_blocks(domain):
        units = get_block_numbers(scan.indices, len(domain))
        splits = _split_video(scan, predefined, pattern, history)
    else:
        units = find_clusters(scan, groups, with_near_duplicates=not (domain.is_video or domain.is_rendered))
        splits = _split_clusters(scan, groups, units, predefined[scan.indices], pattern, history)
        notes = _describe_clusters(scan, units, splits, history)

    is_pinned = np.isin(scan.ids, list(history.pinned_paths))
    indices = {}
    for name, limit in limits.items():
        members = np.flatnonzero(splits == name)
        if len(members) < MIN_SPLIT_SIZE:
            raise BadInput(_explain_small_split(domain, name, len(members), units, groups))
        indices[name] = scan.indices[_subsample(domain, scan, members, is_pinned, name, limit)]
    return DomainSplit(indices, scan, splits, units, tuple(notes))


def get_source_splits(domain: Domain) -> SplitNames:
    """Return each source image's split: UNASSIGNED where its content decides, and UNUSED in a gap."""
    predefined, pattern = _get_predefined_splits(domain, "source")
    if _is_split_in_blocks(domain):
        return np.where(predefined == UNASSIGNED, assign_blocks(len(domain), pattern), predefined)
    return predefined


def include_all_images(split: DomainSplit, is_video: bool) -> DomainSplit:
    """Extend a target's `split` for `whole_target`, the transductive protocol of published tables.

    It gains the split `whole`, and `train` absorbs the images that subsampling or a gap left out.
    """
    scan = split.scan
    all_indices = scan.indices if is_video else scan.indices[scan.ids.argsort(kind="stable")]
    held_out = np.concatenate([split.indices["test"], split.indices["validate"]])
    train_indices = all_indices[~np.isin(all_indices, held_out)]
    return replace(split, indices=split.indices | {"train": train_indices, "whole": all_indices})


def partition_images(source: Domain, target: Domain) -> tuple[Domain, Domain]:
    """Make two domains disjoint that hold the same images under different distortions.

    Otherwise the model would be tested on the images that it was trained on.
    """
    predefined = source.predefined_splits
    if predefined is not None and len(set(predefined)) == len(SPLIT_PRECEDENCE):
        is_source = predefined == "train"
        predefined = np.where(predefined == "validate", "train", predefined)
    elif _is_split_in_blocks(source):
        is_source = np.arange(len(source)) < len(source) // 2
        predefined = None
    else:
        scan = scan_images(source, np.arange(len(source)))
        groups = _get_groups(source, scan, SplitHistory())
        clusters = _list_members(find_clusters(scan, groups))
        # Reversing the hash makes this order independent of the hash bucket that decides the split.
        clusters.sort(key=lambda members: _hash_cluster(scan, groups, members)[::-1])
        is_source = np.isin(scan.indices, np.concatenate(clusters[::2]))
        if source.has_predefined_splits:
            is_source &= predefined == "train"
    return (
        replace(source, predefined_splits=None).select(np.flatnonzero(is_source)),
        replace(target, predefined_splits=predefined).select(np.flatnonzero(~is_source)),
    )


def _is_split_in_blocks(domain: Domain) -> bool:
    return domain.is_video and domain.groups is None


def _compute_limits(domain: Domain, side: Side, max_images: int | None) -> dict[str, int]:
    train_limit = max_images or len(domain)
    min_test_limit = MIN_PREDEFINED_TEST_LIMIT if domain.has_predefined_splits else MIN_TEST_LIMIT
    limits = {
        "train": train_limit,
        "validate": min(train_limit, MAX_VALIDATION_IMAGES),
        "test": max(train_limit, min_test_limit),
    }
    return {name: limits[name] for name in SPLIT_PATTERNS[side]}


def _get_predefined_splits(domain: Domain, side: Side) -> tuple[SplitNames, Sequence[str]]:
    """Return each image's predefined split or UNASSIGNED, and the split pattern for the unassigned images."""
    predefined = domain.predefined_splits
    if predefined is None or not domain.has_predefined_splits:
        return np.full(len(domain), UNASSIGNED, "U8"), SPLIT_PATTERNS[side]
    names = set(predefined)
    if names == set(SPLIT_PRECEDENCE) or (side == "source" and "test" not in names):
        return predefined.astype("U8"), SPLIT_PATTERNS[side]
    # Of two predefined splits, the later one is the test split, and a fifth of the other becomes validation.
    is_test = predefined == ("test" if "test" in names else "validate")
    return np.where(is_test, "test", UNASSIGNED).astype("U8"), SPLIT_PATTERNS["source"]


def _choose_candidates(
    domain: Domain, predefined: SplitNames, pattern: Sequence[str], limits: Mapping[str, int]
) -> Indices:
    """Return the indices to hash: all or, of a large domain, a sample by file name that fills every split."""
    required_counts = dict(limits)
    required_counts[UNASSIGNED] = max(limits[name] * len(pattern) // pattern.count(name) for name in pattern)
    candidates = []
    for name, required_count in required_counts.items():
        indices = np.flatnonzero(predefined == name)
        max_count = max(MIN_SCANNED_IMAGES, round(SCAN_MARGIN * required_count))
        if len(indices) > max_count and domain.is_video and name == "validate":
            indices = sample_runs(indices, max_count)
        elif len(indices) > max_count:
            name_hashes = [
                hash_bytes(path.encode(errors="surrogatepass")) for path in domain.get_names(indices)
            ]
            indices = indices[np.argsort(name_hashes, kind="stable")[:max_count]]
        candidates.append(indices)
    return np.sort(np.concatenate(candidates))


def _scan_with_pinned(domain: Domain, candidates: Indices, history: SplitHistory) -> ImageScan:
    """Scan `candidates` and the pinned images. If a pinned image has moved, scan all images to find it."""
    indices, all_indices = candidates, np.arange(len(domain))
    if history.pinned_paths and len(indices) < len(domain):
        pinned_paths = set(history.pinned_paths.values())
        has_pinned_path = [name in pinned_paths for name in domain.get_names(all_indices)]
        indices = np.union1d(indices, all_indices[has_pinned_path])
    scan = scan_images(domain, indices).with_known_ids(history.ids_by_file)
    missing_ids = history.pinned_paths.keys() - set(scan.ids.tolist())
    if missing_ids and len(indices) < len(domain):
        scan = scan_images(domain, all_indices).with_known_ids(history.ids_by_file)
    return scan.select(np.isin(scan.indices, candidates) | np.isin(scan.ids, list(history.pinned_paths)))


def _get_groups(domain: Domain, scan: ImageScan, history: SplitHistory) -> NDArray[np.str_]:
    """Return the group of each scanned image: from the domain or, failing that, from label tables."""
    table_groups = np.array([history.groups.get(image_id, "") for image_id in scan.ids.tolist()], str)
    if domain.groups is None:
        return table_groups
    domain_groups = domain.groups[scan.indices]
    return np.where(domain_groups == "", table_groups, domain_groups)


def _split_video(
    scan: ImageScan, predefined: SplitNames, pattern: Sequence[str], history: SplitHistory
) -> SplitNames:
    previous_splits: list[str | None] = [None] * len(predefined)
    id_counts = Counter(scan.ids.tolist())
    for index, image_id in zip(scan.indices.tolist(), scan.ids.tolist(), strict=True):
        previous_split = history.splits.get(image_id)
        # A repeated frame, as at a standstill, does not identify a position in the video.
        if (
            id_counts[image_id] == 1
            and predefined[index] == UNASSIGNED
            and previous_split in (*pattern, UNUSED)
        ):
            previous_splits[index] = previous_split
    splits = np.where(predefined == UNASSIGNED, extend_blocks(previous_splits, pattern), predefined)
    return splits[scan.indices]


def _split_clusters(
    scan: ImageScan,
    groups: NDArray[np.str_],
    clusters: Indices,
    predefined: SplitNames,
    pattern: Sequence[str],
    history: SplitHistory,
) -> SplitNames:
    """Assign each cluster by, in order of precedence: predefined split, label role, previous split, hash."""
    splits = predefined.copy()
    movable_clusters = []
    for members in _list_members(clusters):
        predefined_names = set(predefined[members].tolist()) - {UNASSIGNED}
        if predefined_names:
            name = min(predefined_names, key=SPLIT_PRECEDENCE.index)
            splits[members] = np.where(predefined[members] == name, name, UNUSED)
            continue
        ids = sorted(scan.ids[members].tolist())
        digest = _hash_cluster(scan, groups, members)
        previous_splits = [
            history.splits[image_id] for image_id in ids if history.splits.get(image_id) in pattern
        ]
        name = previous_splits[0] if previous_splits else pattern[int.from_bytes(digest) % len(pattern)]
        evaluation_flags = {
            history.is_evaluation[image_id] for image_id in ids if image_id in history.is_evaluation
        }
        if evaluation_flags == {True} and "test" in pattern:
            name = "test"
        elif False in evaluation_flags and name == "test":
            name = "train"
        splits[members] = name
        if not evaluation_flags:
            movable_clusters.append(_MovableCluster(bool(previous_splits), digest, members))
    movable_clusters.sort(key=lambda cluster: (cluster.had_split, cluster.digest))
    _fill_small_splits(splits, movable_clusters, pattern)
    return splits


def _fill_small_splits(
    splits: SplitNames, clusters: Sequence[_MovableCluster], pattern: Sequence[str]
) -> None:
    """Move `clusters`, in place, into any split that hashing left under half its expected size."""
    sizes = Counter(splits.tolist())
    total_size = sum(sizes[name] for name in set(pattern))
    preferred_sizes = {
        name: max(MIN_SPLIT_SIZE, total_size * pattern.count(name) // len(pattern) // 2) for name in pattern
    }
    usable_sizes = dict.fromkeys(pattern, MIN_SPLIT_SIZE)
    for name in preferred_sizes:
        for had_split, _, members in clusters:
            # A cluster that already had a split moves only if a split would otherwise be unusable.
            min_sizes = usable_sizes if had_split else preferred_sizes
            if sizes[name] >= min_sizes[name]:
                break
            current_name = str(splits[members[0]])
            if current_name != name and sizes[current_name] - len(members) >= min_sizes[current_name]:
                splits[members] = name
                sizes[name] += len(members)
                sizes[current_name] -= len(members)


def _list_members(clusters: Indices) -> list[Indices]:
    """Return the positions of each cluster's members, in order of first appearance."""
    members = defaultdict(list)
    for position, cluster in enumerate(clusters.tolist()):
        members[cluster].append(position)
    return [np.array(positions) for positions in members.values()]


def _hash_cluster(scan: ImageScan, groups: NDArray[np.str_], members: Indices) -> bytes:
    """Hash the cluster's group name, which is stable as its membership changes, or else its lowest id."""
    group_names = [name for name in groups[members].tolist() if name]
    key = min(group_names or scan.ids[members].tolist())
    return hash_bytes(key.encode(errors="surrogatepass"))


def _describe_clusters(
    scan: ImageScan, clusters: Indices, splits: SplitNames, history: SplitHistory
) -> list[str]:
    cluster_sizes = np.bincount(clusters)
    clustered_count = int(cluster_sizes[cluster_sizes > 1].sum())
    unused_count = int((splits == UNUSED).sum())
    assignments = zip(scan.ids.tolist(), splits.tolist(), strict=True)
    moved_count = sum(history.splits.get(image_id, name) != name for image_id, name in assignments)
    notes = []
    if clustered_count:
        notes.append(
            f"{clustered_count:,} images are copies or share a group, and each such set stays in one split"
        )
    if unused_count:
        notes.append(
            f"{unused_count:,} images are left out, since a copy or a member of their group is held out"
        )
    if moved_count:
        notes.append(
            f"{moved_count:,} images changed their split, to join their copies, group or predefined split"
        )
    return notes


def _subsample(
    domain: Domain,
    scan: ImageScan,
    members: Indices,
    is_pinned: NDArray[np.bool_],
    split_name: str,
    limit: int,
) -> Indices:
    """Return `limit` of `members`, and all pinned ones. Sampling by id is stable as images are added."""
    members_by_id = members[scan.ids[members].argsort(kind="stable")]
    sampled = members_by_id[:limit]
    if domain.is_video and split_name == "validate":
        sampled = sample_runs(members, limit)
    ordered = members if domain.is_video else members_by_id
    return ordered[np.isin(ordered, sampled) | is_pinned[ordered]]


def _explain_small_split(
    domain: Domain, name: str, size: int, units: Indices, groups: NDArray[np.str_]
) -> str:
    message = f"the {name} split of {domain.name} has {size} images; it needs {MIN_SPLIT_SIZE}"
    cluster_count = len(np.unique(units))
    if domain.is_video or cluster_count == len(units):
        return message
    message += f". Copies and groups stay in one split, and its images form only {cluster_count:,} such sets"
    options = []
    if (groups != "").any():
        options.append("group=none")
    if domain.has_predefined_splits:
        options.append("split=none")
    if options:
        message += f"; add {' or '.join(options)} after its path to split it otherwise"
    return message
