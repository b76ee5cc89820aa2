"""scikit-learn's conventions, and the configuration that a saved model holds."""

import inspect
import json
import pickle
import threading

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer as Reference
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from dask_gpulda.errors import InputError
from dask_gpulda.text import CountVectorizer, default_vectorizer, stop_words
from tests.text.support import AWKWARD, bags, dense


def on_commas(text):
    return text.split(",")


class Locked:
    """Like jieba, whose `lcut` is a method of an object that can be neither copied nor pickled."""

    def __init__(self):
        self.lock = threading.RLock()

    def cut(self, text):
        with self.lock:
            return text.split(",")


cut = Locked().cut


def travelled(value):
    """Dask pickles a task twice: to the scheduler, and from there to a worker."""
    return pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(value))))


def reloaded(vectorizer, **options):
    config = json.loads(json.dumps(vectorizer.to_config()))
    return CountVectorizer.from_config(config, vectorizer.get_feature_names_out(), **options)


def test_defaults_are_scikit_learns():
    ours = inspect.signature(CountVectorizer).parameters
    assert {name: ours[name].default for name in Reference().get_params()} == (
        Reference().get_params()
    )


def test_it_clones_and_works_in_a_pipeline():
    pipeline = clone(make_pipeline(default_vectorizer(device="cpu"), MultinomialNB()))
    pipeline.fit(["cats purr", "dogs bark"], ["cat", "dog"])
    assert pipeline.predict(["Bark!", "purr"]).tolist() == ["dog", "cat"]
    assert pipeline[0].inverse_transform(np.array([[1, 0, 1, 0]]))[0].tolist() == ["bark", "dogs"]


def test_an_unfitted_vectorizer_says_so_unless_it_was_given_words():
    assert not hasattr(CountVectorizer(), "vocabulary_")
    with pytest.raises(NotFittedError):
        CountVectorizer().transform(["ab"])
    assert dense(CountVectorizer(vocabulary=["cd", "ab"]).transform(["ab"])).tolist() == [[0, 1]]


def test_a_second_fit_forgets_the_first():
    vectorizer = CountVectorizer()
    assert vectorizer.fit(["ab"]).vocabulary_ == {"ab": 0}
    assert vectorizer.fit(["cd"]).vocabulary_ == {"cd": 0}


def test_a_pickle_holds_the_words_once_and_nothing_of_the_device(device):
    vectorizer = default_vectorizer(device=device).fit(AWKWARD)
    before = pickle.dumps(vectorizer)
    expected = dense(vectorizer.transform(AWKWARD))
    assert vectorizer.vocabulary_ and len(pickle.dumps(vectorizer)) == len(before)
    assert b"cupy" not in before and b"cudf" not in before
    assert np.array_equal(dense(pickle.loads(before).count_partition(AWKWARD, "cpu")), expected)


@pytest.mark.parametrize(
    "vectorizer",
    [
        default_vectorizer(extra_stop_words={"dog"}),
        default_vectorizer(stop_words={"fox"}, min_df=np.int64(1), max_df=1, dtype=np.int32),
        CountVectorizer(stop_words="english", ngram_range=(1, 2), strip_accents="ascii"),
        CountVectorizer(analyzer="char", binary=True, vocabulary=["t", "a"]),
    ],
)
def test_the_configuration_survives_json(vectorizer):
    expected = dense(vectorizer.fit_transform(AWKWARD))
    copy = reloaded(vectorizer)
    assert copy.to_config() == vectorizer.to_config()
    assert np.array_equal(dense(copy.transform(AWKWARD)), expected)


def test_a_saved_model_does_not_change_when_the_stop_lists_do(monkeypatch):
    vectorizer = default_vectorizer().fit(["the apple"])
    monkeypatch.setattr(stop_words, "stop_words", lambda *how: frozenset(["apple", "pear"]))
    copy = reloaded(vectorizer)
    assert bags(copy, copy.transform(["the apple"])) == [{"apple": 1}]
    assert copy.grown(["the pear"]).vocabulary_ == {"apple": 0, "pear": 1}


def test_a_tokenizer_is_recorded_by_name_and_must_be_supplied():
    vectorizer = CountVectorizer(tokenizer=on_commas).fit(["a b,c"])
    without = reloaded(vectorizer)
    assert without.vocabulary_ == {"a b": 0, "c": 1}
    assert without.to_config() == vectorizer.to_config()
    with pytest.raises(InputError, match=r"test_estimator\.on_commas.*load\(path, tokenizer=\)"):
        without.transform(["c"])
    assert dense(reloaded(vectorizer, tokenizer=on_commas).transform(["c"])).tolist() == [[0, 1]]


def test_a_modules_bound_method_can_be_cloned_and_sent_to_workers():
    vectorizer = clone(CountVectorizer(tokenizer=cut)).fit(["a b,c"]).grown(["d"])
    assert travelled(vectorizer).transform(["d,c"]).sum() == 2
    assert travelled(vectorizer._rules).tokens("A,b") == ["a", "b"]
    assert vectorizer.to_config()["parameters"]["tokenizer"]["function"].endswith("Locked.cut")


def test_a_tokenizer_that_the_model_never_had_is_refused():
    with pytest.raises(InputError, match="fitted without one"):
        reloaded(CountVectorizer().fit(["ab"]), tokenizer=on_commas)


def test_a_damaged_configuration_is_refused():
    config = CountVectorizer().to_config()
    config["parameters"]["from_a_later_release"] = 1
    with pytest.raises(InputError, match="from_a_later_release"):
        CountVectorizer.from_config(config, ["ab"])


def test_terms_in_order_are_the_analyzers(device):
    vectorizer = default_vectorizer(phrases=["lazy dog"], device="cpu").fit(AWKWARD[:1])
    starts, columns = vectorizer.sequence_partition(AWKWARD, device)
    analyzed = map(vectorizer.build_analyzer(), AWKWARD)
    expected = [[vectorizer.vocabulary_.get(term, -1) for term in terms] for terms in analyzed]
    assert [part.tolist() for part in np.split(columns, starts[1:-1])] == expected


def test_unknown_terms_are_neither_stop_words_nor_too_common(device):
    vectorizer = default_vectorizer(max_df=0.5, device="cpu").fit(["news oil", "news gas"])
    counts, unknown = vectorizer.count_with_unknown(["the oil news", "gold, gold"], device)
    assert dense(counts).tolist() == [[0, 1], [0, 0]]
    assert unknown.by_term.to_pylist() == [{"term": "gold", "tokens": 2}]


@pytest.mark.parametrize(
    "options",
    [{}, {"binary": True, "ngram_range": (1, 2)}, {"analyzer": "char"}, {"tokenizer": str.split}],
    ids=str,
)
def test_a_few_strings_are_counted_as_many_are(options):
    texts = [*AWKWARD, "lone \udc80 surrogate"]
    vectorizer = default_vectorizer(**options, device="cpu")
    expected, few = vectorizer.fit_transform(texts), vectorizer.transform(texts)
    assert few.dtype == expected.dtype and few.has_canonical_format and (few != expected).nnz == 0


def test_a_changed_parameter_takes_effect():
    vectorizer = CountVectorizer(device="cpu").fit(["ab"])
    assert vectorizer.transform(["AB"]).sum() == 1
    assert vectorizer.set_params(lowercase=False).transform(["AB"]).sum() == 0


def test_a_vectorizer_of_release_1_keeps_its_tokens(device):
    vectorizer = default_vectorizer(stop_words=["The"], extra_stop_words=["New York"])
    parameters = vectorizer.to_config()["parameters"]
    for name in ("clean", "phrases", "lemmatize"):
        del parameters[name]
    config = {"parameters": parameters, "stop_list": {"languages": [], "words": [], "patterns": []}}
    words = ["the", "new", "york", "br", "washtm", "كِتَاب"]
    old = CountVectorizer.from_config(config, words)
    text = "The New York <br> Wash™ كِتَاب"
    for copy in (old, reloaded(old), travelled(old), old.grown([text])):
        assert dense(copy.count_partition(np.array([text]), device)).tolist() == [[1] * 6]


def test_a_vectorizer_of_release_2_keeps_its_tokens(device):
    config = default_vectorizer(phrases=["kitchen parking"], ngram_range=(1, 2)).to_config()
    del config["parameters"]["keep_words"]
    words = ["inter national", "cid", "late_x000d_", "hòa", "kitchen parking", "end next"]
    old = CountVectorizer.from_config({**config, "version": 2}, words)
    text = "inter-\nnational (cid:3) late_x000D_ hòa kitchen</li>\n\n<li>parking end. Next"
    for copy in (old, reloaded(old), travelled(old)):
        assert dense(copy.count_partition(np.array([text]), device)).tolist() == [[1] * 6]
    assert [term.term for term in old.locate(text) if term.status == "known"] == words


def test_later_rules_are_refused():
    config = {**CountVectorizer().to_config(), "version": 4}
    with pytest.raises(InputError, match="version 4 of the rules"):
        CountVectorizer.from_config(config, ["ab"])
