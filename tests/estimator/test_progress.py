"""What a verbose fit shows."""

import pytest

from dask_gpulda import LDA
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
