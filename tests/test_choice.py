"""`choose_topics`."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.timing import Watcher
from dask_gpulda import LDA, CountVectorizer, choice, choose_topics
from dask_gpulda.errors import InputError
from tests.corpora import SUBJECTS, lazy, planted, same_model, texts

QUICK = {"max_iter": 40, "random_state": 0}


@pytest.mark.filterwarnings("error")
def test_the_search_finds_the_planted_number_and_fits_all_documents(device):
    counts = planted(150, n_topics=6)
    found = choose_topics(counts, device=device, random_state=0)
    assert found.table.index[found.table["chosen"]].tolist() == [6]
    assert found.range == (6, 6)
    assert found.table.loc[6, ["stability", "duplicates", "sound"]].tolist() == [1, 0, 6]
    assert 12 < found.table.loc[6, "perplexity"] < 18 < found.table.loc[2, "perplexity"]
    assert found.table.loc[6, "coherence"] > found.table.loc[2, "coherence"]
    assert same_model(found.best, LDA(6, device=device, random_state=0).fit(counts))


def test_text_is_counted_once_and_the_best_model_reads_text(monkeypatch):
    calls, count = [], CountVectorizer.fit_corpus
    monkeypatch.setattr(CountVectorizer, "fit_corpus", lambda *a: calls.append(1) or count(*a))
    heard = []
    found = choose_topics(texts(), [6, 2, 3], n_init=2, callbacks=[Watcher(heard.append)], **QUICK)
    assert (len(calls), found.table.index.tolist()) == (1, [2, 3, 6])
    assert sum(p.sweep == 1 and p.n_chains == 1 for p in heard) == 3 * 4
    topic = found.best.transform(["puck goalie"]).argmax()
    assert set(found.best.top_words(8)[topic]) == set(SUBJECTS["hockey"].split())
    assert found.best.stability_.shape == (3,)


@pytest.mark.filterwarnings("ignore:the choice")
def test_partitions_on_a_cluster_give_the_same_table(client):
    counts, options = planted(80), {"n_shards": 1, **QUICK}
    there = choose_topics(lazy(counts, [7, 7, 50]), [4], **options)
    pd.testing.assert_frame_equal(there.table, choose_topics(counts, [4], **options).table)


@pytest.mark.parametrize(("candidates", "side"), [([2, 4], "more"), ([4, 12], "fewer")])
def test_a_choice_at_the_edge_is_warned_of(candidates, side):
    with pytest.warns(UserWarning, match=f"4 topics is at the edge.*{side} may be better"):
        choose_topics(planted(), candidates, **QUICK)


def test_noise_and_copies_are_warned_of():
    with pytest.warns(UserWarning) as caught:
        choose_topics(np.random.default_rng(0).poisson(0.03, (60, 1000)), [4, 8], **QUICK)
    assert "means little" in str(caught[0].message)
    with pytest.warns(UserWarning) as caught:
        choose_topics(np.tile([3, 1, 2], (30, 1)), [1, 2], **QUICK)
    assert "too few distinct documents" in str(caught[0].message)


@pytest.mark.parametrize("planted_number", [3, 12, 40, 150, 900])
def test_the_search_is_not_misled_by_a_few_broad_topics(planted_number):
    def score(n_topics):
        found = min(n_topics, planted_number)
        sound = n_topics if n_topics <= 2 else found * found / planted_number
        if planted_number > 500 and n_topics <= 2:
            sound = 0
        return choice._Scores(1 / found, 0, 0, 0, sound)

    scores = choice._searched(score, 2)
    assert choice._chosen(scores) == pytest.approx(planted_number, rel=0.15)
    assert len(scores) < 20


def test_where_the_evidence_is_flat_noise_moves_the_choice_little_and_the_range_is_wide():
    """As on real text, the share of sound topics falls slowly, and perplexity never rises."""
    rng, chosen = np.random.default_rng(0), []

    def score(n_topics):
        share = 0.5 + 0.5 / (1 + n_topics / 16) + rng.normal(scale=0.15 / n_topics**0.5)
        return choice._Scores(n_topics**-0.2, 0, 0, 0, min(share, 1) * n_topics)

    for _ in range(20):
        scores = choice._searched(score, 2)
        chosen.append(choice._chosen(scores))
        assert choice._range_end(scores, chosen[-1]) >= 64
    assert np.mean(np.abs(np.array(chosen) / 32 - 1) <= 0.3) >= 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"candidates": []}, "candidates must be"),
        ({"candidates": 20}, "candidates must be"),
        ({"candidates": [4, 0]}, "a candidate must be"),
        ({"n_components": 4}, "as candidates"),
        ({"max_iter": -1}, "max_iter"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        choose_topics(planted(), **arguments)
