"""Topics that absorb their words and appear in no output."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from dask_gpulda import TopicModel
from dask_gpulda.errors import InputError
from dask_gpulda.model.export import gensim_model
from dask_gpulda.model.inference import Inference

# Topic 1 knows the junk word a little, so it would take all of it if the junk topic were gone.
COUNTS = sparse.csr_matrix([[900, 0, 0], [0, 900, 0], [0, 9, 900]])
WHOLE = TopicModel(COUNTS, np.full(3, 0.1), 0.01, ["tide", "oven", "footer"], COUNTS * 1.5)


def test_dropping_and_with_dropped_undo_each_other():
    model = pickle.loads(pickle.dumps(WHOLE.dropping(1)))
    assert (model.n_topics, model.n_dropped, model.names) == (2, 1, ["tide", "oven, footer"])
    assert (model.with_dropped.counts != COUNTS).nnz == 0
    assert (model.for_scoring().with_dropped.counts != WHOLE.average).nnz == 0


def test_a_dropped_topic_absorbs_its_words(device):
    inference = Inference(WHOLE.dropping(1), device)
    documents = sparse.csr_matrix([[10, 0, 30], [0, 0, 30]])
    shares = inference.shares(documents)
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-6)
    assert shares[0, 0] > 0.98
    assert (shares[1] == inference.prior_shares).all()
    assert inference.top_shares(documents, 2).getnnz(axis=1).tolist() == [2, 0]
    np.testing.assert_allclose(inference.shares(documents, False)[0], [10.1, 0.1], atol=0.1)


def test_topics_go_by_number_or_by_name():
    model = WHOLE.renamed({"tide": "Sea", 1: "2024"})
    assert [model.topic_number(t) for t in (2, "2", np.int64(1), " Sea", "2024")] == [2, 2, 1, 0, 1]
    for wrong in (3, -1, True, 1.5, None, "Land"):
        with pytest.raises(InputError, match="0 to 2, named 0 'Sea', 1 '2024', 2 'footer'"):
            model.topic_number(wrong)
    with pytest.raises(InputError, match=r"topics \[0, 1\] are all named 'Sea'"):
        model.renamed({1: "Sea"}).topic_number("Sea")


def test_junk_words_do_not_spill_in_gensim():
    pytest.importorskip("gensim")
    theirs = gensim_model(WHOLE.dropping(1))
    document = theirs.id2word.doc2bow(["tide"] * 10 + ["footer"] * 30)
    assert (theirs.num_topics, theirs.num_terms) == (2, 3)
    assert dict(theirs[document])[0] > 0.98
