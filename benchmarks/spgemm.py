"""Every accumulator beside CuPy's own product: `python -m benchmarks.spgemm [CASE ...]`.

Prints milliseconds and peak device memory, result included, and fails if a result differs from
CuPy's or "auto" misses a target. Needs a GPU with about 20 GB.
"""

import argparse
import functools
import statistics
import time

import cupy
import numpy as np
import scipy.sparse
from cupyx.scipy import sparse

from benchmarks import corpora
from dask_gpulda.spgemm import ACCUMULATORS, count_pairs, spgemm


class PeakMemory(cupy.cuda.MemoryHook):
    """The most bytes that were held at once, beyond those held on entry."""

    held = peak = 0

    def malloc_postprocess(self, mem_size, **_):
        self.held += mem_size
        self.peak = max(self.peak, self.held)

    def free_postprocess(self, mem_size, **_):
        self.held -= mem_size


def milliseconds(runs):
    """Each function's median time, over up to 15 runs or 150 ms. Taking turns evens out noise."""
    times = {label: [] for label in runs}
    for _ in range(15):
        for label, run in runs.items():
            if sum(times[label]) < 150:
                cupy.cuda.Device().synchronize()
                start = time.perf_counter()
                run()
                cupy.cuda.Device().synchronize()
                times[label].append(1000 * (time.perf_counter() - start))
    return {label: statistics.median(taken) for label, taken in times.items()}


def canonical(columns, indptr, shape):
    """A 0/1 matrix. CuPy would take longer to check its order than to multiply it."""
    parts = cupy.ones(len(columns), np.float32), columns.astype(np.int32), indptr.astype(np.int32)
    matrix = sparse.csr_matrix(parts, shape=shape)
    matrix.has_canonical_format = True
    return matrix


@functools.cache
def tokens():
    """The document and the word of each of 100M tokens, in document order."""
    counts = corpora.nyt_shaped()
    ends = cupy.cumsum(cupy.asarray(counts.data, np.int64))
    cells = cupy.searchsorted(ends, cupy.arange(int(ends[-1])), side="right")
    docs = cupy.searchsorted(cupy.asarray(counts.indptr, np.int64), cells, side="right") - 1
    return docs.astype(np.int32), cupy.asarray(counts.indices, np.int32)[cells]


def random_topics(n_topics):
    """As at the start of a fit, when the counts are densest."""
    topics = cupy.random.default_rng(0).integers(0, n_topics, len(tokens()[0]), dtype=np.int32)
    return topics.astype(np.uint8 if n_topics <= 256 else np.uint16)


def word_topic(n_topics):
    words, n_words = tokens()[1], corpora.NYT_WORDS
    indptr = cupy.pad(cupy.bincount(words, minlength=n_words).cumsum(), (1, 0))
    n = len(words)
    w_transposed = canonical(cupy.argsort(words), indptr, (n_words, n))
    return w_transposed, canonical(random_topics(n_topics), cupy.arange(n + 1), (n, n_topics))


def pattern(matrix):
    matrix = matrix.tocsr()
    matrix.sum_duplicates()
    return canonical(cupy.asarray(matrix.indices), cupy.asarray(matrix.indptr), matrix.shape)


def cooccurrence():
    counts = corpora.newsgroups_counts()
    return pattern(counts.T), pattern(counts)


def power_law(n_nodes=2**17, n_edges=2**19):
    """An undirected Chung-Lu graph whose degrees have the exponent 2.5."""
    rng = np.random.default_rng(0)
    ends = rng.permutation(n_nodes)[(n_nodes * rng.random((2, n_edges)) ** 3).astype(int)]
    edges = scipy.sparse.coo_matrix((np.ones(n_edges), tuple(ends)), (n_nodes, n_nodes))
    graph = pattern(edges + edges.T)
    return graph, graph


def stencil(side=80):
    """The 27-point Laplacian of a cube."""
    line = scipy.sparse.diags([1.0, 1.0, 1.0], [-1, 0, 1], shape=(side, side))
    cube = scipy.sparse.kron(scipy.sparse.kron(line, line, "coo"), line, "csr")
    laplacian = pattern(cube)
    laplacian.data[:] = -1
    rows = np.repeat(np.arange(side**3), np.diff(cube.indptr))
    laplacian.data[cupy.asarray(cube.indices == rows)] = 26
    return laplacian, laplacian


#: Each case's operands, and the least speed-up and the largest share of memory against CuPy.
CASES = {
    "WZ-128": (lambda: word_topic(128), 2, 0.25),
    "WZ-1024": (lambda: word_topic(1024), 2, 0.25),
    "cooccurrence": (cooccurrence, 1, np.inf),
    "power-law": (power_law, 1, np.inf),
    "stencil": (stencil, 1, np.inf),
}
NAMES = [*CASES, "pairs"]


def peak_bytes(label, run, expected):
    """Taken from the first run, which also compiles, and whose result is checked."""
    with PeakMemory() as memory:
        result = run()
    for part in ("indptr", "indices", "data") if expected is not None else ():
        if not cupy.array_equal(getattr(result, part), getattr(expected, part)):
            raise SystemExit(f"{label}: {part} differs from CuPy's")
    return memory.peak


def measure(runs, expected=None):
    peaks = {label: peak_bytes(label, run, expected) for label, run in runs.items()}
    times = milliseconds(runs)
    for label in runs:
        print(f"  {label:<16}{times[label]:10.2f} ms{peaks[label] / 1e6:9.0f} MB", flush=True)
    return times, peaks


def compare(name):
    """Runs one case, and returns the targets that "auto" misses."""
    make, speed_up, memory_share = CASES[name]
    a, b = make()
    expected = a @ b
    products = int(cupy.diff(b.indptr)[a.indices].sum(dtype=np.int64))
    print(f"{name}: {expected.shape}, {products:,} products, {expected.nnz:,} entries", flush=True)
    runs = {choice: functools.partial(spgemm, a, b, choice) for choice in ACCUMULATORS}
    times, peaks = measure({**runs, "a @ b": lambda: a @ b}, expected)
    met = {
        "within 15% of the best": times["auto"] <= 1.15 * min(times.values()),
        f"{speed_up}x CuPy's speed": speed_up * times["auto"] <= times["a @ b"],
        f"{memory_share} of CuPy's memory": peaks["auto"] <= memory_share * peaks["a @ b"],
    }
    return [f"{name}: {target}" for target, reached in met.items() if not reached]


def time_counts():
    """The counts as a fit makes them, from arrays of tokens, with any transposition included."""
    docs, words = tokens()
    print(f"pairs: {len(words):,} tokens", flush=True)
    for n_topics in (128, 1024, 32768):
        count = functools.partial(count_pairs, columns=random_topics(n_topics))
        word_counts = functools.partial(count, words, shape=(corpora.NYT_WORDS, n_topics))
        doc_counts = functools.partial(count, docs, shape=(corpora.NYT_DOCUMENTS, n_topics))
        measure({f"W'Z, K = {n_topics}": word_counts, f"D'Z, K = {n_topics}": doc_counts})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(NAMES))
    options = parser.parse_args()
    if unknown := set(options.cases) - set(NAMES):
        parser.error(f"no such case: {', '.join(unknown)}")
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    missed = []
    for name in options.cases or NAMES:
        if name == "pairs":
            time_counts()
        else:
            missed += compare(name)
    if missed:
        raise SystemExit("auto missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
