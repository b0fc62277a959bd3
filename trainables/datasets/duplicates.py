"""Find images that are not independent: exact duplicates, near duplicates and the members of a group."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from search_spaces.errors import BadInput
from search_spaces.text import format_list
from trainables.batching.pixels import Pixels
from trainables.datasets.domain import Domain
from trainables.datasets.image_hashing import ImageScan
from trainables.datasets.images import Indices

NEAR_DUPLICATE_RADIUS = 0.08
"""Relative to the domain's median distance. Most JPEG copies are within 0.06, other photos beyond 0.1."""
MIN_CONTRAST = 4.0
"""In 8-bit levels. A flatter thumbnail is not scaled up, since that would mostly amplify its noise."""
MAX_CLUSTER_FRACTION = 0.05
MAX_SMALL_CLUSTER_SIZE = 8
"""A cluster above both limits holds merely similar images, and is linked again at half the radius."""
MAX_REENCODING_ERROR = 2.0
"""The largest RMS difference between the thumbnails of an image and its lossy copy, in 8-bit levels."""
UNIQUE_MATCH_RATIO = 0.3
"""A lossy copy is at most this fraction as far from its original as from the farthest of its neighbors."""
NEIGHBOR_COUNT = 8
SEARCH_DIMENSIONS = 16
STATISTICS_SAMPLE_SIZE = 500

Vectors = NDArray[np.float32]
Edges = NDArray[np.int64]
"""2×M: the indices at both ends of each edge."""


def find_clusters(scan: ImageScan, groups: NDArray[np.str_], with_near_duplicates: bool = True) -> Indices:
    """Return a cluster number for each image of `scan`, which its duplicates and its group share.

    Args:
        scan: The images' hashes and thumbnails.
        groups: Each image's group, with "" for none.
        with_near_duplicates: Also link images whose thumbnails nearly match.
    """
    edges = [_link_equal_keys(scan.ids), _link_equal_keys(groups)]
    if with_near_duplicates:
        distinct = np.unique(scan.ids, return_index=True)[1]
        edges.append(distinct[_link_near_duplicates(_standardize_thumbnails(scan.thumbnails[distinct]))])
    return _label_components(len(scan.indices), np.hstack(edges))


def check_no_test_leakage(
    source: Domain, target: Domain, source_scan: ImageScan, test_scan: ImageScan
) -> None:
    """Verify that no test image also occurs in the source, exactly or re-encoded. Blank images are exempt.

    Args:
        source: The source domain.
        target: The target domain.
        source_scan: The source images that the run uses.
        test_scan: The target images that it evaluates on.

    Raises:
        BadInput: If one does. The message names the duplicates.
    """
    source_scan, test_scan = _drop_blank_images(source_scan), _drop_blank_images(test_scan)
    _, source_positions, test_positions = np.intersect1d(source_scan.ids, test_scan.ids, return_indices=True)
    matches = [np.stack([test_positions, source_positions])]
    # The frames of two drives on one road can look alike without being duplicates.
    if len(source_scan.indices) > 1 and len(test_scan.indices) and not target.is_video:
        matches.append(_match_lossy_copies(test_scan.thumbnails, source_scan.thumbnails))
    test_positions, source_positions = np.hstack(matches)
    source_names = source.get_names(source_scan.indices[source_positions])
    test_names = target.get_names(test_scan.indices[test_positions])
    duplicates = sorted({" = ".join(names) for names in zip(source_names, test_names, strict=True)})
    if duplicates:
        raise BadInput(
            f"images of the source {source.name} are also in the test split of {target.name}, which would "
            f"inflate every result; remove them from one side: {format_list(duplicates)}"
        )


def _drop_blank_images(scan: ImageScan) -> ImageScan:
    return scan.select(np.ptp(scan.thumbnails, axis=1) > 0)


def _match_lossy_copies(queries: Pixels, originals: Pixels) -> Edges:
    neighbors, distances = _find_neighbors(queries.astype(np.float32), originals.astype(np.float32))
    nearest_distances = distances.min(axis=1)
    is_close = nearest_distances < MAX_REENCODING_ERROR * queries.shape[1] ** 0.5
    is_unique = nearest_distances < UNIQUE_MATCH_RATIO * distances.max(axis=1)
    matched = np.flatnonzero(is_close & is_unique)
    return np.stack([matched, neighbors[matched, distances[matched].argmin(axis=1)]])


def _link_equal_keys(keys: NDArray[np.str_]) -> Edges:
    """Link each element that has a key to the first element with that key."""
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    keyed = np.flatnonzero(keys != "")
    return np.stack([keyed, first_indices[inverse[keyed]]])


def _standardize_thumbnails(thumbnails: Pixels) -> Vectors:
    """Remove each thumbnail's mean color and contrast, which a change of exposure would alter."""
    pixels = thumbnails.reshape(len(thumbnails), -1, 3).astype(np.float32)
    vectors = (pixels - pixels.mean(axis=1, keepdims=True)).reshape(len(thumbnails), -1)
    return vectors / vectors.std(axis=1, keepdims=True).clip(MIN_CONTRAST)


def _link_near_duplicates(vectors: Vectors) -> Edges:
    count = len(vectors)
    if count < 2:
        return np.empty((2, 0), np.int64)
    radius = NEAR_DUPLICATE_RADIUS * float(np.median(pdist(vectors[:STATISTICS_SAMPLE_SIZE])))
    neighbors, distances = _find_neighbors(vectors, vectors, radius)
    edges = np.stack([np.arange(count).repeat(neighbors.shape[1]), neighbors.ravel()])
    radii = np.full(count, radius)
    max_cluster_size = max(MAX_SMALL_CLUSTER_SIZE, MAX_CLUSTER_FRACTION * count)
    while True:
        short_edges = edges[:, distances.ravel() < radii[edges[0]]]
        clusters = _label_components(count, short_edges)
        is_too_large = np.bincount(clusters)[clusters] > max_cluster_size
        if not is_too_large.any():
            return short_edges
        radii[is_too_large] /= 2


def _find_neighbors(queries: Vectors, vectors: Vectors, radius: float = np.inf) -> tuple[Indices, Vectors]:
    """Return each query's nearest `vectors` and their distances, which are infinite beyond `radius`."""
    # Searching the leading principal components keeps the time far below quadratic.
    sample = vectors[:STATISTICS_SAMPLE_SIZE]
    components = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False).Vh[:SEARCH_DIMENSIONS].T
    ranks = range(1, min(NEIGHBOR_COUNT, len(vectors)) + 1)
    tree = KDTree(vectors @ components)
    _, neighbors = tree.query(queries @ components, ranks, eps=0.5, distance_upper_bound=1.5 * radius)
    is_found = neighbors < len(vectors)
    distances = np.full(neighbors.shape, np.inf, np.float32)
    for rank, has_neighbor in enumerate(is_found.T):
        differences = queries[has_neighbor] - vectors[neighbors[has_neighbor, rank]]
        distances[has_neighbor, rank] = np.linalg.norm(differences, axis=1)
    return np.where(is_found, neighbors, 0), distances


def _label_components(node_count: int, edges: Edges) -> Indices:
    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(node_count, node_count))
    return connected_components(graph, directed=False)[1].astype(np.int64)
