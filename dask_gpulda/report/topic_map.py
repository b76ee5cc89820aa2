"""The topic map: which topics are alike, and where their circles go."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy.sparse
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from dask_gpulda.base.devices import Sparse
from dask_gpulda.report.words import largest_in_rows

#: Topics are compared by their commonest words, of which all topics together have this many.
_PROFILE_COUNTS = 400_000
_LEAST_PROFILE_WORDS = 20
#: Topics whose overlaps with all others are held at once.
_TOPICS_PER_SLICE = 64
#: t-SNE places this many of the largest topics. Each of the others joins the one most like it.
_LANDMARKS = 300
#: The part of the map that circles cover before they are pushed apart. Many need more room to part.
_COVER_OF_FEW, _COVER_OF_MANY = 0.8, 0.65
#: No circle has less area than this part of the mean, so that each can be seen and hit.
_LEAST_AREA = 0.1
_SEARCHES, _PUSHES_PER_SEARCH = 30, 10


def profiles(topic_word: Sparse) -> Sparse:
    """Each topic's commonest words, scaled so that a product is a Bhattacharyya coefficient."""
    n_words = max(_PROFILE_COUNTS // topic_word.shape[0], _LEAST_PROFILE_WORDS)
    kept = largest_in_rows(topic_word, n_words).astype(np.float32)
    kept.data /= np.repeat(np.asarray(kept.sum(axis=1)).ravel(), np.diff(kept.indptr))
    return kept.sqrt()


def _overlaps(profile: Sparse, others: Sparse) -> Iterator[tuple[int, np.ndarray]]:
    """The first row of each slice of `profile`, and the slice's overlaps with `others`."""
    others = others.tocsc()
    for first in range(0, profile.shape[0], _TOPICS_PER_SLICE):
        # Most pairs of topics share a word, so a sparse result would only be slower.
        own = profile[first : first + _TOPICS_PER_SLICE]
        words = np.flatnonzero(own.getnnz(axis=0))
        yield first, np.ascontiguousarray((others[:, words] @ own[:, words].T.toarray()).T)


def similar_topics(profile: Sparse, n: int) -> list[list[tuple[int, float]]]:
    """For each topic, up to `n` others that share words with it and their overlaps, best first."""
    similar: list[list[tuple[int, float]]] = [[] for _ in range(profile.shape[0])]
    for first, overlaps in _overlaps(profile, profile):
        rows = np.arange(len(overlaps))
        overlaps[rows, first + rows] = 0
        for _ in range(n):
            best = overlaps.argmax(axis=1)
            for row in np.flatnonzero(overlaps[rows, best]):
                similar[first + row].append((int(best[row]), float(overlaps[row, best[row]])))
            overlaps[rows, best] = 0
    return similar


def circles(points: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Topics x (x, y, radius) in the unit square: area follows share, and place the `points`."""
    area = np.maximum(shares, _LEAST_AREA / len(shares))
    if len(points) <= _LANDMARKS:
        # Ranks keep the order along each axis, and stop one outlier from squeezing the rest.
        points = (points.argsort(axis=0, kind="stable").argsort(axis=0) + 0.5) / len(points)
        cover = _COVER_OF_FEW
    else:
        points, cover = _spread(points, area), _COVER_OF_MANY
    radii = np.sqrt(cover * area / area.sum() / np.pi)
    centres = _push_apart(points, radii)
    low, high = (centres - radii[:, None]).min(axis=0), (centres + radii[:, None]).max(axis=0)
    scale = 1 / (high - low).max()
    return np.column_stack([(centres - (low + high) / 2) * scale + 0.5, radii * scale])


def embedded(profile: Sparse, shares: np.ndarray) -> np.ndarray:
    """A point for each topic, by t-SNE. Several topics may have the same one."""
    from sklearn.manifold import TSNE  # It is slow to import, and only the map needs it.

    if len(shares) < 4:
        return np.array([[0, 1], [1, 0], [2, 2]])[: len(shares)]
    largest = np.argsort(-shares, kind="stable")[:_LANDMARKS]
    overlaps = np.concatenate([part for _, part in _overlaps(profile, profile[largest])])
    distances = np.maximum(1 - overlaps[largest], 0)
    embedding = TSNE(
        perplexity=min(10, (len(largest) - 1) / 3),
        metric="precomputed",
        init="random",
        max_iter=500,
        angle=0.7,
        random_state=0,
    )
    # Its steps are so short that on a busy machine threads would mostly wait for each other.
    with threadpool_limits(1):
        landmarks = embedding.set_output(transform="default").fit_transform(distances)
    points = landmarks[overlaps.argmax(axis=1)]
    points[largest] = landmarks
    return points


def _spread(points: np.ndarray, area: np.ndarray) -> np.ndarray:
    """The points in the same arrangement, but filling the unit square evenly by `area`.

    The square is halved again and again, as in a treemap. That parts some neighbours, but
    leaves so little overlap that a few pushes end it, however many circles there are.
    """
    centres = np.empty((len(points), 2))
    boxes = [(np.arange(len(points)), np.zeros(2), np.ones(2))]
    while boxes:
        members, low, high = boxes.pop()
        if len(members) == 1:
            centres[members] = (low + high) / 2
            continue
        axis = (high - low).argmax()
        members = members[np.argsort(points[members, axis], kind="stable")]
        running = area[members].cumsum()
        last = np.abs(running[:-1] - running[-1] / 2).argmin()
        first_high, second_low = high.copy(), low.copy()
        cut = low[axis] + (high[axis] - low[axis]) * running[last] / running[-1]
        first_high[axis] = second_low[axis] = cut
        boxes += [(members[: last + 1], low, first_high), (members[last + 1 :], second_low, high)]
    return centres


def _near_pairs(centres: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The larger and the smaller of each two circles of radius `reach` that overlap."""
    # Such a pair lies within twice its larger radius, so that circle finds it.
    near = KDTree(centres).query_ball_point(centres, 2 * reach)
    large = np.repeat(np.arange(len(near)), [len(found) for found in near])
    small = np.concatenate(near)
    once = (reach[large] > reach[small]) | ((reach[large] == reach[small]) & (large < small))
    touch = np.hypot(*(centres[small] - centres[large]).T) < reach[large] + reach[small]
    return large[once & touch], small[once & touch]


def _push_apart(centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Move overlapping circles away from each other, the smaller one further."""
    centres, padded = centres.copy(), radii + 0.08 * radii.mean()
    for _ in range(_SEARCHES):
        large, small = _near_pairs(centres, padded + 0.3 * radii.mean())
        if (np.hypot(*(centres[small] - centres[large]).T) >= radii[large] + radii[small]).all():
            break
        # This matrix takes each pair's push to the moves of its two circles.
        give = radii[large] ** 2 / (radii[large] ** 2 + radii[small] ** 2)
        places = np.concatenate([small, large]), np.tile(np.arange(len(give)), 2)
        shape = len(centres), len(give)
        moves = scipy.sparse.csr_matrix((np.concatenate([give, give - 1]), places), shape)
        for _ in range(_PUSHES_PER_SEARCH):
            offset = centres.take(small, axis=0) - centres.take(large, axis=0)
            distance = np.maximum(np.sqrt(np.einsum("ij,ij->i", offset, offset)), 1e-9)
            overlap = np.maximum(padded[large] + padded[small] - distance, 0)
            centres += moves @ (offset * (overlap / distance)[:, None])
    return centres
