"""A model counts no document twice in silence."""

import numpy as np
import pytest
from scipy import sparse

from dask_gpulda import LDA, LatentDirichletAllocation
from dask_gpulda.backend import twin
from dask_gpulda.base import sketch
from dask_gpulda.base.cells import as_cells
from dask_gpulda.errors import InputError

COUNTS = sparse.csr_matrix(np.random.default_rng(0).poisson(0.3, (400, 60)))
WORDS = [f"w{column}" for column in range(60)]


@pytest.fixture
def lda(device):
    return LDA(2, max_iter=2, device=device).fit(COUNTS[:100], vocabulary=WORDS)


@pytest.mark.parametrize(
    ("rows", "share"),
    [(np.r_[99:-1:-1], "100%"), (np.r_[80:110], "67%"), (np.r_[:400], "25%")],
    ids=["reordered", "mostly old", "compacted with many new"],
)
def test_old_documents_are_refused_with_their_share(lda, rows, share, tmp_path):
    lda.save(tmp_path)
    lda, before = LDA.load(tmp_path), COUNTS[:100].sum()
    with pytest.raises(InputError, match=f"already counted about {share}.*count_again"):
        lda.partial_fit(COUNTS[rows].astype(np.float32))
    assert lda.word_topic_.sum() == before
    lda.partial_fit(COUNTS[rows], count_again=True)
    assert lda.word_topic_.sum() == before + COUNTS[rows].sum()


def test_some_old_documents_draw_a_warning_and_new_ones_none(lda, recwarn):
    lda.partial_fit(COUNTS[100:200])
    assert not [one for one in recwarn if "counted" in str(one.message)]
    with pytest.warns(UserWarning, match="already counted about 20%"):
        lda.partial_fit(COUNTS[180:280])
    with pytest.raises(InputError, match="about 100%"):
        lda.partial_fit(COUNTS[50:250])
    with pytest.warns(UserWarning, match="about 50% of the new documents repeat"):
        lda.partial_fit(COUNTS[np.r_[300:400, 300:400]])


def test_documents_are_known_again_when_they_bring_new_words(lda):
    wider = sparse.hstack([np.ones((100, 1)), COUNTS[:100]])
    with pytest.raises(InputError, match="about 100%"):
        lda.partial_fit(wider, vocabulary=["new", *WORDS], grow_vocabulary=True)


def test_short_documents_one_repeat_and_scikit_learns_epochs_pass(lda):
    short = sparse.eye(60, format="csr")
    lda.partial_fit(short).partial_fit(short)
    with pytest.warns(UserWarning, match="about 100%"):
        lda.partial_fit(COUNTS[:1])
    drop_in = LatentDirichletAllocation(2, max_iter=1).partial_fit(COUNTS).partial_fit(COUNTS)
    assert drop_in.word_topic_.sum() == 2 * COUNTS.sum()


def test_a_documents_hash_is_fixed_by_the_format(device):
    counts = sparse.csr_matrix([[1, 2, 0, 3, 4, 9], [1, 2, 0, 3, 0, 9], [0, 0, 0, 0, 0, 0]])
    assert twin(device).scan.add_up(as_cells(counts), 6, 5).hashes.tolist() == [
        13427544071793066371,
        0,
        0,
    ]


def test_a_large_model_knows_a_small_batch_and_estimates_a_large_overlap():
    hashes = np.random.default_rng(0).integers(1, 2**64, 1_200_000, np.uint64)
    large, small, fresh = np.split(hashes, [1_000_000, 1_000_020])
    known = sketch.Sketches(n_words=1)
    for batch in (large, small):
        known = known.with_batch(sketch.smallest([batch]))
    assert known.hashes.nbytes == 2**17
    assert known.overlap(sketch.smallest([fresh])) == (0, 0, False)
    again = known.overlap(sketch.smallest([small, fresh[:60]]))
    assert (again.share, again.repeats_a_batch) == (0.25, True)
    mixed = known.overlap(sketch.smallest([large[:300_000], fresh]))
    assert (mixed.share, mixed.repeats_a_batch) == (pytest.approx(0.6, abs=0.02), False)
