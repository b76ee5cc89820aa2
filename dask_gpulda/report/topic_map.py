"""The topic map: which topics are alike, and where their circles go."""

from __future__ import annotations

import numpy as np
import scipy.sparse
from scipy.spatial import KDTree
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from dask_gpulda.base.devices import Sparse

#: Topics are compared by this many of their commonest words.
_PROFILE_WORDS = 200
#: The part of the map that circles cover before they are pushed apart.
_COVER = 0.8
#: No circle has less area than this part of the mean, so that each can be seen and hit.
_LEAST_AREA = 0.1
_PUSHES = 300


def profiles(topic_word: Sparse) -> Sparse:
    """Square roots of each topic's largest counts: their cosine is the Bhattacharyya overlap."""
    kept = scipy.sparse.csr_matrix(topic_word, dtype=np.float32, copy=True)
    for start, stop in zip(kept.indptr[:-1], kept.indptr[1:], strict=True):
        counts = kept.data[start:stop]
        counts[np.argsort(-counts, kind="stable")[_PROFILE_WORDS:]] = 0
    kept.eliminate_zeros()
    return kept.sqrt()


def similar_topics(profile: Sparse, n: int) -> list[list[int]]:
    """For each topic, up to `n` others that share words with it, the most alike first."""
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=min(n + 1, profile.shape[0]), metric="cosine")
    distances, others = search.fit(profile).kneighbors(profile)
    return [
        row[(row != topic) & (distance < 1)][:n].tolist()
        for topic, (distance, row) in enumerate(zip(distances, others, strict=True))
    ]


def circles(profile: Sparse, shares: np.ndarray) -> np.ndarray:
    """Topics x (x, y, radius) in the unit square: area follows share, and alike topics are near."""
    area = np.maximum(shares, _LEAST_AREA / len(shares))
    radii = np.sqrt(_COVER * area / area.sum() / np.pi)
    centres = _push_apart(_embed(profile), radii)
    low, high = (centres - radii[:, None]).min(axis=0), (centres + radii[:, None]).max(axis=0)
    scale = 1 / (high - low).max()
    return np.column_stack([(centres - (low + high) / 2) * scale + 0.5, radii * scale])


def _embed(profile: Sparse) -> np.ndarray:
    """Points in the unit square, by t-SNE."""
    from sklearn.manifold import TSNE  # slow to import, and only the map needs it

    n_topics = profile.shape[0]
    if n_topics < 4:
        angles = 2 * np.pi * np.arange(n_topics) / n_topics
        return 0.5 + 0.25 * np.column_stack([-np.cos(angles), np.sin(angles)])
    embedding = TSNE(
        perplexity=min(15, (n_topics - 1) / 3),
        metric="cosine",
        init="random",
        max_iter=500,
        angle=0.7,
        random_state=0,
    )
    # Its steps are so short that on a busy machine threads would mostly wait for each other.
    with threadpool_limits(1):
        points = embedding.fit_transform(profile)
    # Ranks keep the order along each axis, and stop one outlier from squeezing the rest together.
    return rankdata(points, method="ordinal", axis=0) / n_topics


def _push_apart(centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Move overlapping circles away from each other, the smaller one further."""
    centres, padded = centres.copy(), radii + 0.08 * radii.mean()
    for _ in range(_PUSHES):
        # A pair that overlaps lies within twice its larger radius, so that circle finds it.
        near = KDTree(centres).query_ball_point(centres, 2 * padded)
        large = np.repeat(np.arange(len(near)), [len(found) for found in near])
        small = np.concatenate(near)
        once = (radii[large] > radii[small]) | ((radii[large] == radii[small]) & (large < small))
        large, small = large[once], small[once]
        offset = centres[small] - centres[large]
        distance = np.maximum(np.hypot(*offset.T), 1e-9)
        if (distance >= radii[large] + radii[small]).all():
            break
        overlap = np.maximum(padded[large] + padded[small] - distance, 0)
        push = offset * (overlap / distance / (radii[large] ** 2 + radii[small] ** 2))[:, None]
        np.add.at(centres, small, push * radii[large, None] ** 2)
        np.add.at(centres, large, -push * radii[small, None] ** 2)
    return centres
