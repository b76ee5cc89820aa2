"""What a verbose fit shows."""

import pytest

from dask_gpulda import LDA
from dask_gpulda.cluster.job import Progress
from dask_gpulda.estimator.progress import reporting
from tests.corpora import texts

STEPS = ["reading and tokenising", "choosing words", "compiling and setting up", "gathering the"]


@pytest.mark.parametrize("terminal", ["0", "1"])
def test_every_step_is_shown_in_order_in_a_log_and_on_a_terminal(terminal, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    monkeypatch.setenv("TERM", "xterm")
    LDA(2, max_iter=3, device="cpu", verbose=1).fit(texts())
    shown = capsys.readouterr().err
    places = [shown.index(step) for step in STEPS]
    assert places == sorted(places)
    assert ("\x1b[" in shown) == (terminal == "1")


def test_the_time_left_counts_the_sweeps_of_the_chains_to_come(capsys):
    now = Progress(100, 200, 50, 1.0, 10.0, 0, "cpu", 1, None, chain=1, n_chains=3, sweeps_left=600)
    with reporting(LDA(verbose=1)) as report:
        report(now)
    assert "chain 2 of 3: 10 tokens/s, 3000 s left" in capsys.readouterr().err
