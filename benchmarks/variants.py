"""`LabeledLDA` and `CovariateLDA` beside tomotopy's `PLDAModel` and `DMRModel`, and beside `LDA`.

Run as ``python -m benchmarks.variants [PART ...]``.
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from benchmarks import corpora, heldout
from benchmarks.timing import Watcher, header, row
from dask_gpulda import LDA, CovariateLDA, LabeledLDA

SWEEPS = 500
#: tomotopy's threads, where only the quality is compared.
THREADS = 4


def _labelled(name):
    """Counts and labels to train on, and those of the tenth that `heldout.split` sets aside."""
    posts = pd.read_parquet(corpora.corpus_file(f"{name}.parquet"))
    counts, labels = corpora.count_texts(posts["text"])[0], posts["group"].to_numpy(object)
    order = np.random.default_rng(0).permutation(len(labels))
    test, train = np.split(order, [min(len(labels) // 10, 2000)])
    return heldout.split(counts), labels[train], labels[test]


def _documents(counts):
    names = np.arange(counts.shape[1]).astype(str).astype(object)
    return [np.repeat(names[document.indices], document.data).tolist() for document in counts]


def _peer(kind, counts, labels, **options):
    """tomotopy's model with its own defaults, ready to train."""
    import tomotopy

    model = getattr(tomotopy, kind)(seed=0, **options)
    for words, label in zip(_documents(counts), labels, strict=True):
        if words:
            model.add_doc(words, [label] if kind == "PLDAModel" else label)
    model.train(0, workers=1)
    return model


def _peer_accuracy(model, counts, labels):
    names = np.array(list(model.topic_label_dict))
    shares = model.infer(list(map(model.make_doc, _documents(counts))), workers=THREADS)[0]
    owned = np.array(shares)[:, : len(names) * model.topics_per_label]
    by_label = owned.reshape(len(labels), len(names), -1).sum(axis=2)
    return np.mean(names[by_label.argmax(axis=1)] == labels)


def accuracy(names=("banking77", "20newsgroups"), shapes=((1, 0), (1, 5), (3, 5))):
    """On held-out documents with a known word."""
    header("corpus", "topics a label", "free topics", "LabeledLDA", "PLDAModel")
    for name in names:
        split, labels, truth = _labelled(name)
        test = split.observed + split.hidden
        test, truth = test[test.getnnz(axis=1) > 0], truth[test.getnnz(axis=1) > 0]
        for each, n_free in shapes:
            ours = LabeledLDA(each, n_free, random_state=0).fit(split.train, labels)
            options = {"topics_per_label": each, "latent_topics": n_free}
            peer = _peer("PLDAModel", split.train, labels, **options)
            peer.train(SWEEPS, workers=THREADS)
            theirs = _peer_accuracy(peer, test, truth)
            row(name, each, n_free, f"{ours.score(test, truth):.1%}", f"{theirs:.1%}")


def _perplexity(split, groups, topics, prior_of):
    total = 0.0
    for group in set(groups):
        own = heldout.Split(
            split.train, split.observed[groups == group], split.hidden[groups == group]
        )
        total += np.log(own.perplexity(topics, prior_of(group))) * own.hidden.sum()
    return np.exp(total / split.hidden.sum())


def _our_perplexity(split, groups, varied):
    def prior_of(group):
        terms = varied.coef_.index.isin(["Intercept", f"group[T.{group}]"])
        return np.exp(varied.coef_[terms].sum().to_numpy())

    return _perplexity(split, groups, varied, prior_of)


def _peer_perplexity(split, groups, peer):
    topics = np.full((peer.k, split.train.shape[1]), peer.eta)
    known = [int(word) for word in peer.used_vocabs]
    topics[:, known] = [peer.get_topic_word_dist(k, normalize=False) for k in range(peer.k)]
    return _perplexity(split, groups, topics, lambda group: peer.get_topic_prior(group))


def perplexity(topic_numbers=(50, 128)):
    """On 20 Newsgroups with its groups. Each program's topics and priors are scored alike."""
    header("topics", "CovariateLDA", "LDA", "DMRModel")
    split, labels, groups = _labelled("20newsgroups")
    for n_topics in topic_numbers:
        varied = CovariateLDA(n_topics, "group", random_state=0)
        varied.fit(split.train, covariates={"group": labels})
        plain = LDA(n_topics, random_state=0).fit(split.train)
        peer = _peer("DMRModel", split.train, labels, k=n_topics)
        peer.train(SWEEPS, workers=THREADS)
        found = [
            _our_perplexity(split, groups, varied),
            split.perplexity(plain, plain.doc_topic_prior_),
            _peer_perplexity(split, groups, peer),
        ]
        row(n_topics, *(f"{value:,.0f}" for value in found))


def planted(n_docs=5000, n_topics=20, n_words=2000):
    """Documents are drawn from the model itself, with a category of four levels and two numbers."""
    header("tokens a document", "correlation", "slope")
    for length in (20, 100):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(
            {"kind": rng.choice(list("abcd"), n_docs), "x": rng.normal(size=n_docs)}
        )
        frame["z"] = rng.uniform(-2, 2, n_docs)
        design = np.column_stack([*(frame["kind"] == kind for kind in "bcd"), frame[["x", "z"]]])
        truth, topics = rng.normal(0, 0.5, (5, n_topics)), rng.dirichlet([0.05] * n_words, n_topics)
        shares = rng.gamma(np.exp(design @ truth - 2)) + 1e-12
        counts = rng.multinomial(length, shares / shares.sum(axis=1, keepdims=True) @ topics)
        varied = CovariateLDA(n_topics, "kind + x + z", random_state=0)
        varied.fit(sparse.csr_matrix(counts), covariates=frame)
        order = linear_sum_assignment(-np.sqrt(topics) @ np.sqrt(varied.components_).T)[1]
        found = varied.coef_.to_numpy()[1:, order].ravel()
        slope = np.polyfit(truth.ravel(), found, 1)[0]
        row(length, f"{np.corrcoef(truth.ravel(), found)[0, 1]:.3f}", f"{slope:.2f}")


def _timed(lda, counts, **given):
    """Tokens a second: over one chain's sweeps and learning, and over the whole fit's CPU time."""
    reports, sweeps = [], lda.max_iter
    lda.set_params(random_state=0, **{"n_init": 1} if "n_init" in lda.get_params() else {})
    few = {name: value[:300] for name, value in given.items()}
    lda.set_params(max_iter=166).fit(counts[:300], **few)  # compiles
    began = time.process_time()
    lda.set_params(max_iter=sweeps).set_callbacks(Watcher(reports.append)).fit(counts, **given)
    n_sampled = lda.n_tokens_ * lda.n_iter_
    return n_sampled / reports[-1].seconds, n_sampled / (time.process_time() - began)


def gpu_speed(counts=None):
    """On the NYT-shaped corpus, with covariates and labels that are drawn at random."""
    counts, rng = corpora.nyt_shaped() if counts is None else counts, np.random.default_rng(0)
    n_docs, options = counts.shape[0], {"max_iter": SWEEPS, "device": "cuda"}
    frame = pd.DataFrame({"desk": rng.integers(20, size=n_docs), "day": rng.random(n_docs)})

    def show(name, lda, **given):
        speed = _timed(lda, counts, **given)[0]
        row(name, lda.n_components, f"{speed / 1e9:.1f}", f"{speed / plain:.0%}")

    def tags(n_labels):
        return pd.Series(rng.integers(n_labels, size=(n_docs, 3)).tolist())

    header("model", "topics", "G tokens/s", "of LDA's")
    plain = _timed(LDA(128, **options), counts)[0]
    row("LDA", 128, f"{plain / 1e9:.1f}", "")
    for formula in ("C(desk) + bs(day, df=8)", "C(desk)"):
        show(formula, CovariateLDA(128, formula, **options), covariates=frame)
    for n_labels in (120, 10_000):
        show(f"3 of {n_labels:,} labels", LabeledLDA(1, 8, **options), y=tags(n_labels))


def cpu_speed(shapes=(None, (6, 8), (1, 4)), sweeps=200, peer_sweeps=30):
    """One thread's CPU time, on 20 Newsgroups: our whole fit, and tomotopy's sweeps alone.

    A shape is the topics of a label and the free ones, or None for covariates.
    """
    header("model", "topics", "M tokens/s", "tomotopy's", "ratio")
    split, labels, _ = _labelled("20newsgroups")
    options = {"max_iter": sweeps, "device": "cpu", "n_jobs": 1}
    for shape in shapes:
        if shape is None:
            lda, peer = CovariateLDA(128, "group", **options), {"kind": "DMRModel", "k": 128}
            ours = _timed(lda, split.train, covariates=pd.DataFrame({"group": labels}))[1]
        else:
            lda = LabeledLDA(*shape, **options)
            peer = {"kind": "PLDAModel", "topics_per_label": shape[0], "latent_topics": shape[1]}
            ours = _timed(lda, split.train, y=labels)[1]
        model, began = _peer(counts=split.train, labels=labels, **peer), time.process_time()
        model.train(peer_sweeps, workers=1)
        theirs = lda.n_tokens_ * peer_sweeps / (time.process_time() - began)
        speeds = f"{ours / 1e6:.1f}", f"{theirs / 1e6:.1f}", f"{ours / theirs:.1f}"
        row(type(lda).__name__, model.k, *speeds)


PARTS = {part.__name__: part for part in (accuracy, perplexity, planted, cpu_speed, gpu_speed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    for chosen in parser.parse_args().parts:
        PARTS[chosen]()
