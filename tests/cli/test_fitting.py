"""The flags of `fit` that run several fits, or start from another model."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pytest

import dask_gpulda
from dask_gpulda import LDA
from dask_gpulda.base import cuda
from dask_gpulda.base.client import default_threads
from dask_gpulda.cli import rehearsal
from dask_gpulda.cli.watch import Watcher
from dask_gpulda.estimator.fitting import make_job
from tests.cli.conftest import QUICK, command, contents, documents, write_table
from tests.corpora import same_model


def test_chains_give_pythons_model_and_its_stability(table, tmp_path):
    options = ("--topics=2", "--chains=2", "--average", "--transport=peer", "--log-format=json")
    log = command("fit", table, "--out", tmp_path, *options, *QUICK).stderr
    expected = LDA(2, n_init=2, average=True, max_iter=30, random_state=0, device="cpu")
    saved = LDA.load(tmp_path)
    np.testing.assert_array_equal(saved.components_, expected.fit(documents(40)).components_)
    assert (saved.transport, saved.model_.average is None) == ("peer", False)
    header, first, _ = (line.split() for line in command("topics", tmp_path).stdout.splitlines())
    assert first[header.index("stability")] == "100%"

    steps = [line for line in map(json.loads, log.splitlines()) if line["event"] == "step"]
    assert {"reading and tokenising", "sampling"} <= {line["step"] for line in steps}
    assert [line["seconds"] for line in steps] == sorted(line["seconds"] for line in steps)


def test_a_fit_in_place_keeps_numbers_and_names_and_is_done_once(model, tmp_path):
    model = shutil.copytree(model, tmp_path / "model")
    command("name", model, "--set=0=Space")
    corpus = write_table(tmp_path / "next.csv", count=20, seed=1)
    fit = ("fit", corpus, "--start-from", model, "--out", model, *QUICK)
    assert "other text settings" not in command(*fit).stderr
    lda, before = LDA.load(model), contents(model)
    assert (lda.n_components, lda.n_tokens_, lda.topic_names_[0]) == (2, 200, "Space")
    assert "rocket" in lda.top_words(6)[0]
    assert "Nothing to do" in command(*fit).stderr
    assert contents(model) == before
    assert "other text settings: min_df, phrases" in command(*fit, "--phrases", "--min-df=2").stderr
    assert "other text" not in command(*fit, "--seed=1", "--phrases").stderr
    assert LDA.load(model).vectorizer_.min_df == 2
    command(*fit, "--no-phrases", "--ngrams=2")
    rules = LDA.load(model).vectorizer_
    assert (rules.min_df, rules.phrases, rules.ngram_range) == (2, False, (1, 2))


def test_threads_bound_the_sampler_and_change_no_result(table, tmp_path, monkeypatch):
    seen, fit = [], LDA.fit

    def watched(lda, *arguments, **options):
        seen.append((lda.n_jobs, default_threads(), pyarrow.cpu_count()))
        return fit(lda, *arguments, **options)

    monkeypatch.setattr(LDA, "fit", watched)
    for threads in (1, 3):
        command("fit", table, "--out", tmp_path / str(threads), "--threads", threads, *QUICK)
    assert seen == [(1, 1, 1), (3, 3, 3)]
    assert same_model(LDA.load(tmp_path / "1"), LDA.load(tmp_path / "3"))


def test_the_number_of_topics_is_chosen_once_and_the_scores_are_kept(table, tmp_path):
    scores = tmp_path / "scores.csv"
    fit = ("fit", table, "--out", tmp_path / "model", "--topics=auto", "--scores", scores, *QUICK)
    command(*fit, "--candidates=1,2,6")
    assert LDA.load(tmp_path / "model").n_components == 2
    assert pd.read_csv(scores)["topics"].tolist() == [1, 2, 6]
    assert "Nothing to do" in command(*fit, "--candidates=6, 2, 1").stderr
    assert "--overwrite" in command(*fit, code=5).stderr


@pytest.mark.parametrize("several", ["--chains=2", "--candidates=2,3"])
def test_sigterm_as_one_of_several_fits_ends_saves_no_model(table, tmp_path, monkeypatch, several):
    hear, sent = Watcher.on_fit_task_end, []

    def hear_then_signal(watcher, estimator, context):
        stop = hear(watcher, estimator, context)
        if watcher.progress.sweep == watcher.progress.max_iter and not sent:
            sent.append(signal.raise_signal(signal.SIGTERM))
        return stop

    monkeypatch.setattr(Watcher, "on_fit_task_end", hear_then_signal)
    said = command("fit", table, "--out", tmp_path, several, *QUICK, code=143).stderr
    assert "stopped by SIGTERM at sweep" in said
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--topics=0", "--topics must be"),
        ("--topics=20,50", "--topics must be"),
        ("--candidates=few", "20,50,100"),
        ("--topics=3 --candidates=2,4", "--topics auto"),
        ("--scores=scores.csv", "--topics auto"),
        ("--topics=auto --start-from=model", "--start-from"),
    ],
)
def test_flags_that_do_not_go_together_are_named(table, tmp_path, options, cause):
    assert cause in command("fit", table, "--out", tmp_path, *options.split(), code=2).stderr


def test_a_rehearsal_reaches_the_late_steps_of_a_fit_and_writes_no_checkpoint(device, tmp_path):
    lda = LDA(7, device=device, n_init=3, checkpoint_dir=tmp_path / "checkpoints")
    toy = rehearsal.rehearse(make_job(lda))
    assert toy.average.shape == toy.word_topic.shape == (500, 7)
    assert len(set(toy.priors.doc_topic)) > 1
    assert not (tmp_path / "checkpoints").exists()
    assert rehearsal.rehearse_text(device).counts.shape == (30, 6)


@pytest.mark.gpu
@pytest.mark.parametrize("n_topics", [10, 100, 300])
def test_a_rehearsal_compiles_variants_that_exist(n_topics):
    for name, macros in rehearsal._variants(make_job(LDA(n_topics, device="cuda"))):
        listed = cuda.variants(Path(dask_gpulda.__file__).parent / name)
        assert {macro: str(value) for macro, value in macros.items()} in listed
