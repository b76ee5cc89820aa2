"""Real text in several files, with phrases and lemmas, through each step of a job on a cluster."""

import numpy as np
import pandas as pd
import pytest
from distributed import Client

from dask_gpulda import LDA, default_vectorizer, read_corpus, write_shares
from tests.conftest import start_cluster

pytestmark = pytest.mark.gpu


def start_gpu_cluster():
    from dask_cuda import LocalCUDACluster

    return LocalCUDACluster(n_workers=1, host="127.0.0.1", dashboard_address=None, silence_logs=50)


def whole_job(folder, device):
    """The updated model, and the shares that it wrote."""
    first, later = (read_corpus(folder / name, partition_size="500kB") for name in ("old", "new"))
    assert first.documents.npartitions > 2
    vectorizer = default_vectorizer(phrases=True, lemmatize=True)
    lda = LDA(10, max_iter=60, vectorizer=vectorizer, device=device, random_state=0).fit(first)
    n_words = len(lda.vocabulary_)
    lda.partial_fit(later, grow_vocabulary=True).save(folder / f"model-{device}")
    lda = LDA.load(folder / f"model-{device}")
    assert len(lda.vocabulary_) > n_words
    write_shares(lda.transform(later), folder / f"shares-{device}")
    lda.report(folder / f"{device}.html", X=first)
    assert lda.topic_names_[0].split(",")[0] in (folder / f"{device}.html").read_text()
    return lda, pd.read_parquet(folder / f"shares-{device}").filter(like="topic_")


def test_cpu_workers_and_a_gpu_cluster_fit_update_transform_and_report(corpus_file, tmp_path):
    posts = pd.read_parquet(corpus_file("20newsgroups.parquet")).sample(3000, random_state=0)
    for number, name in enumerate(["old"] * 4 + ["new"] * 2):
        (tmp_path / name).mkdir(exist_ok=True)
        posts[["text"]][500 * number :][:500].to_parquet(tmp_path / name / f"{number}.parquet")
    results = {}
    for device, start in (("cpu", lambda: start_cluster(2)), ("cuda", start_gpu_cluster)):
        with start() as cluster, Client(cluster):
            results[device] = whole_job(tmp_path, device)

    alone = default_vectorizer(phrases=True, lemmatize=True, device="cpu").fit(posts["text"][:2000])
    alone = alone.grown(posts["text"][2000:])
    assert "united states" in alone.phrases_ and alone.lemmas_["children"] == "child"
    counts = alone.transform(posts["text"])
    for device, (lda, shares) in results.items():
        assert lda.vocabulary_ == alone.vocabulary_, device
        expected = lda.set_params(device="cpu").transform(counts[2000:])
        has_words = counts[2000:].getnnz(axis=1) > 0
        assert np.abs(shares.to_numpy()[has_words] - expected[has_words]).mean() < 1e-3, device
    assert np.array_equal(*(lda.model_.counts.sum(axis=1) for lda, _ in results.values()))
